"""Running the meanflow program."""

import subprocess
import time
from pathlib import Path


def meanflow(*words: str | Path) -> str:
    """What it prints."""
    done = subprocess.run(["meanflow", *words], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def peak_mib(status: Path) -> float:
    try:
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):  # it has just ended
        return 0


def finish(process: "subprocess.Popen[str]") -> float:
    """Waits for it to succeed, and gives its peak MiB."""
    # The peak that wait4 reports would count this process's memory too.
    status, peak = Path(f"/proc/{process.pid}/status"), 0.0
    while process.poll() is None:
        peak = max(peak, peak_mib(status))
        time.sleep(0.05)
    if process.returncode != 0:
        raise SystemExit(f"{process.args!r} failed")
    return peak


def train(*words: str | Path) -> tuple[float, float]:
    """The seconds and the peak MiB that the whole command took."""
    began = time.monotonic()
    command = ["meanflow", "train", *map(str, words), "--quiet", "--overwrite"]
    with subprocess.Popen(command, text=True) as trainer:
        peak = finish(trainer)
    return time.monotonic() - began, peak

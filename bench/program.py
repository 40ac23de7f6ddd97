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


def train(*words: str | Path) -> tuple[float, float]:
    """The seconds and the peak MiB that the whole command took."""
    began = time.monotonic()
    with subprocess.Popen(["meanflow", "train", *words, "--quiet", "--overwrite"]) as trainer:
        # The peak that wait4 reports would count this process's memory too.
        status = Path(f"/proc/{trainer.pid}/status")
        peak = 0.0
        while trainer.poll() is None:
            peak = max(peak, peak_mib(status))
            time.sleep(0.05)
    if trainer.returncode != 0:
        raise SystemExit("training failed")
    return time.monotonic() - began, peak

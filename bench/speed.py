"""Times a training step for us, JAX and PyTorch, in turns, and prints Markdown tables."""

import argparse
import functools
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workloads import WORKLOADS, Contender, Workload

HERE = Path(__file__).parent
PEERS = {
    "JAX": ("jax", "jax_peer.py", []),
    "PyTorch": ("torch", "torch_peer.py", []),
    "PyTorch compiled": ("torch", "torch_peer.py", ["compiled"]),
    "PyTorch bf16": ("torch", "torch_peer.py", ["bf16"]),
    "PyTorch compiled bf16": ("torch", "torch_peer.py", ["compiled", "bf16"]),
}
TORCH_F32 = ("PyTorch", "PyTorch compiled")
OURS = {  # in the order of their turns, with those that are compared side by side
    "one thread": ["threads=1"],
    "bf16": ["precision=bf16"],
    "dualtape": [],
    "muon": ["optimiser=muon"],
    "lagrangian": ["method=lagrangian"],
    "defaults": ["method=lagrangian", "optimiser=muon"],
    "fm": ["method=fm"],
    "meanflow-mt": ["method=meanflow-mt"],
}


@dataclass
class Timing:
    rounds: list[float]  # the median step of each, in milliseconds
    megabytes: float
    startup_seconds: float

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def over(self, other: "Timing") -> float:
        """Round by round, so that a machine's changing speed cancels."""
        return statistics.median(a / b for a, b in zip(self.rounds, other.rounds, strict=True))

    def __str__(self) -> str:
        digits = max(0, 2 - math.floor(math.log10(self.median)))
        return f"{self.median:.{digits}f} ± {(max(self.rounds) - min(self.rounds)) / 2:.{digits}f}"


@functools.cache
def installed_peers(python: str, wanted: str) -> list[str]:
    def has(module: str) -> bool:
        test = f"import {module}, safetensors"
        return (
            subprocess.run([python, "-c", test], capture_output=True, check=False).returncode == 0
        )

    asked = [name for name in PEERS if name in wanted.split(",")]
    absent = [name for name in asked if not has(PEERS[name][0])]
    if absent:
        print(
            f"leaving out {', '.join(absent)}: {python} lacks it, or safetensors", file=sys.stderr
        )
    return [name for name in asked if name not in absent]


def start_peers(name: str, options: argparse.Namespace, ours: list[str]) -> dict[str, Contender]:
    """Each must reproduce our loss from our weights and batch."""
    peers = {}
    with tempfile.TemporaryDirectory() as trace:
        tracer = Contender(ours)
        (expected,) = tracer.ask(f"trace {trace} 1")
        tracer.close()
        for peer in installed_peers(options.python, options.peers):
            _, script, extra = PEERS[peer]
            print(f"{name}: starting {peer}", file=sys.stderr)
            if "compiled" in extra and WORKLOADS[name].model == "unet":
                continue  # PyTorch cannot compile the JVP of its group norm
            peers[peer] = Contender([options.python, str(HERE / script), name, trace, *extra])
            (loss,) = peers[peer].greeting
            if not math.isclose(loss, expected, rel_tol=2e-2 if "bf16" in extra else 1e-4):
                sys.exit(f"{peer} has the loss {loss}, and we have {expected}")
    return peers


def race(contenders: dict[str, Contender], rounds: int, seconds: float) -> dict[str, Timing]:
    medians: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            contender.ask(f"time {seconds / 4}")  # so that its threads find their processors
            medians[name].append(1000 * statistics.median(contender.ask(f"time {seconds}")))
    return {  # the first round warms up
        name: Timing(medians[name][1:], c.peak_megabytes(), c.startup_seconds)
        for name, c in contenders.items()
    }


def slowdown_when_shared(first: Contender, command: list[str], seconds: float) -> float:
    """Two trainers at once, each with a thread for every processor, in turns with one alone."""
    pair = (first, Contender(command))
    ratios = []
    for _ in range(5):
        alone = statistics.mean(first.ask(f"time {seconds}"))
        for contender in pair:
            contender.send(f"time {2 * seconds}")
        ratios.append(max(statistics.mean(contender.read()) for contender in pair) / alone)
    pair[1].close()
    return statistics.median(ratios)


def first_step_seconds(command: list[str]) -> float:
    def launch() -> float:
        contender = Contender(command)
        contender.close()
        return contender.startup_seconds

    return statistics.median(launch() for _ in range(5))


def peak_megabytes(command: list[str]) -> float:
    contender = Contender(command)
    for _ in range(3):
        contender.ask("time 0.1")
    peak = contender.peak_megabytes()
    contender.close()
    return peak


def sampling(ours: Contender, workload: Workload) -> dict[str, str]:
    draws = 2000 if workload.model == "mlp" else 200
    ours.ask("sample 1 10")
    seconds = sorted(ours.ask(f"sample 1 {draws}"))
    rate = workload.batch / min(ours.ask(f"sample {workload.batch} 3"))
    return {
        "One sample, median µs": f"{1e6 * statistics.median(seconds):.0f}",
        "One sample, 99th percentile µs": f"{1e6 * seconds[draws * 99 // 100]:.0f}",
        "Samples a second, one thread": f"{rate:.0f}",
    }


def against_peers(timings: dict[str, Timing]) -> dict[str, str]:
    ours = timings["dualtape"]
    peers = {name: timing for name, timing in timings.items() if name not in OURS}
    if not peers:
        return {}
    figures = {f"{name}, ms": str(timing) for name, timing in peers.items()}
    ratios = {
        "float32 over the fastest float32 peer": (ours, [p for p in peers if "bf16" not in p]),
        "bfloat16 over the fastest peer": (timings["bf16"], list(peers)),
        "float32 over PyTorch's fastest float32": (ours, [p for p in peers if p in TORCH_F32]),
    }
    for title, (timing, rivals) in ratios.items():
        if rivals:
            figures[f"**{title}**"] = f"**{min(peers[p].over(timing) for p in rivals):.2f}**"
    figures["Leanest peer's peak memory, MiB"] = f"{min(t.megabytes for t in peers.values()):.0f}"
    figures["Quickest peer's first step, s"] = (
        f"{min(t.startup_seconds for t in peers.values()):.1f}"
    )
    return figures


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, str], float]:
    """The table's column, and our FLOP/s."""
    workload = WORKLOADS[name]
    command = [options.workload, *workload.arguments()]
    contenders = start_peers(name, options, command)
    variants = ["bf16", "dualtape"] if options.brief else list(OURS)
    contenders |= {variant: Contender(command + OURS[variant]) for variant in variants}
    timings = race(contenders, options.rounds, options.seconds)
    ours = timings["dualtape"]
    figures = {
        "**dualtape, ms**": f"**{ours}**",
        "**dualtape bf16, ms**": f"**{timings['bf16']}**",
        **against_peers(timings),
        "Our peak memory, MiB": f"{ours.megabytes:.0f}",
        "The same without our moving average": f"{peak_megabytes([*command, 'ema=0']):.0f}",
        "Our first step, s from launch": f"{first_step_seconds(command):.3f}",
    }
    if not options.brief:
        shared = slowdown_when_shared(contenders["dualtape"], command, max(0.5, ours.median / 400))
        figures |= {
            "lagrangian under Muon, ms": str(timings["defaults"]),
            "Muon / AdamW": f"{timings['muon'].over(ours):.2f}",
            "lagrangian / meanflow": f"{timings['lagrangian'].over(ours):.2f}",
            "meanflow / fm": f"{ours.over(timings['fm']):.2f}",
            "meanflow-mt / fm": f"{timings['meanflow-mt'].over(timings['fm']):.2f}",
            "One thread / all": f"{timings['one thread'].over(ours):.2f}",
            "Two runs at once / one": f"{shared:.2f}",
            **sampling(contenders["dualtape"], workload),
        }
    for contender in contenders.values():
        contender.close()
    return figures, 1000 * workload.flops() / ours.median


def muon_at_default_sizes(options: argparse.Namespace) -> None:
    for name, words in {
        "table": "sphere 0 f32",
        "image": "28x28x1 10 f32 images matching=0",
    }.items():
        command = [options.workload, *words.split(), "threads=0"]
        pair = {kind: Contender([*command, f"optimiser={kind}"]) for kind in ("adamw", "muon")}
        adamw, muon = race(pair, options.rounds, options.seconds).values()
        print(f"The default {name} step: {muon} ms, or {muon.over(adamw):.2f} times AdamW's.")
        for contender in pair.values():
            contender.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="our `workload` program")
    usual = "mlp-small,mlp-mid,mlp-wide,dit-tiny,dit-s4,unet"
    parser.add_argument("--only", default=usual, help=f"workloads, of {','.join(WORKLOADS)}")
    parser.add_argument("--brief", action="store_true", help="only our plain step and the peers")
    parser.add_argument("--peers", default=",".join(PEERS), help="peers, with commas")
    parser.add_argument("--python", default=os.environ.get("PEER_PYTHON", sys.executable))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each contender's turn")
    options = parser.parse_args()

    limit = Contender([options.workload, *WORKLOADS["mlp-small"].arguments()])
    columns, rates, sgemm = {}, {}, 0.0
    for name in options.only.split(","):
        columns[name], rates[name] = measure(name, options)
        print(columns[name], file=sys.stderr)
        sgemm = max(sgemm, *limit.ask("sgemm"))  # a limit is the best that the machine ever does
    limit.close()
    for name, column in columns.items():
        if rates[name]:
            column["Share of the sgemm limit"] = f"{rates[name] / sgemm:.0%}"

    print("| |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns.values()), "|")
    print(f"\nA large sgemm: {sgemm / 1e9:.0f} GFLOP/s.")
    if not options.brief:
        muon_at_default_sizes(options)


if __name__ == "__main__":
    main()

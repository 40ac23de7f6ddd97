"""Times each family of ops on one tape, beside JAX and PyTorch, and prints a Markdown table."""

import argparse
import math
import os
import random
import statistics
import sys
from pathlib import Path

from op_cases import CASES
from workloads import Contender

MODES = ("gradient", "tangent")
TURN = 0.08  # seconds; an untimed one comes first, in which the threads find their processors


def command_for(name: str, size: str, mode: str, seed: int) -> str:
    case, draws = CASES[name], random.Random(f"{seed} {name} {size}")
    sides = [round(side * draws.uniform(0.8, 1.25)) for side in getattr(case, size)]
    shapes = ("x".join(map(str, shape)) for shape in case.shapes(*sides))
    return f"case {name} {mode} {case.dtype} {' '.join(shapes)}"


def race(contenders: dict[str, Contender], command: str, rounds: int) -> dict[str, float]:
    """The median seconds of each one's best turn. They must agree on their results."""
    results = {who: contender.ask(command) for who, contender in contenders.items()}
    scale = 1e-3 * results["ours"][1]
    for who, figures in results.items():
        pairs = list(zip(figures, results["ours"], strict=True))[
            : CASES[command.split()[1]].checked
        ]
        if not all(math.isclose(a, b, rel_tol=1e-2, abs_tol=10 * scale) for a, b in pairs):
            sys.exit(f"{command}: {who} gives {figures}, and we give {results['ours']}")
    turns: dict[str, list[float]] = {who: [] for who in contenders}
    for _ in range(rounds):
        for who, contender in contenders.items():
            contender.ask(f"time {TURN}")
            turns[who].append(statistics.median(contender.ask(f"time {TURN}")))
    return {who: min(seconds) for who, seconds in turns.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="our `op_workload` program")
    parser.add_argument("--only", default=",".join(CASES), help="cases, with commas")
    parser.add_argument("--sizes", default="small,large")
    parser.add_argument("--peers", default="jax,torch", help="and `compiled`, which takes long")
    parser.add_argument("--python", default=os.environ.get("PEER_PYTHON", sys.executable))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the shapes")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()

    contenders = {"ours": Contender([options.workload])}
    for peer in options.peers.split(","):
        contenders[peer] = Contender(
            [options.python, str(Path(__file__).parent / "op_peer.py"), peer]
        )
    columns = [(size, mode) for size in options.sizes.split(",") for mode in MODES]
    ratios: dict[tuple[str, str], list[float]] = {column: [] for column in columns}
    print(
        f"Seed {options.seed}. A cell is the fastest peer's time over ours, and then ours in ms.\n"
    )
    print("| |", " | ".join(map(", ".join, columns)), "|\n|---|" + "---|" * len(columns))
    for name in options.only.split(","):
        cells = []
        for column in columns:
            seconds = race(contenders, command_for(name, *column, options.seed), options.rounds)
            ours = seconds.pop("ours")
            fastest = min(seconds, key=seconds.__getitem__)
            ratios[column].append(seconds[fastest] / ours)
            cells.append(f"{ratios[column][-1]:.2f} {fastest} ({1000 * ours:.3g})")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Lowest", min)):
        print(f"| **{title}** |", " | ".join(f"{summary(r):.2f}" for r in ratios.values()), "|")
    everything = [ratio for column in ratios.values() for ratio in column]
    print(f"\nAll {len(everything)}: {statistics.geometric_mean(everything):.2f},", end=" ")
    print(f"with {sum(ratio < 0.9 for ratio in everything)} under 0.9.")
    for contender in contenders.values():
        contender.close()


if __name__ == "__main__":
    main()

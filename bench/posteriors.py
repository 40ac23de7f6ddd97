"""Posteriors of two simulators (Lueckmann et al., 2021), learned from simulations by default.

The score is their C2ST: an MLP's accuracy at telling samples from the reference posterior's, as the
mean over ten observations. The accuracy of 25 neighbours stands beside it.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.utils.parallel import Parallel, delayed

from judges import accuracy
from program import meanflow, train
from real_sets import Array


def two_moons(count: int, random: np.random.Generator) -> tuple[Array, Array]:
    p = random.uniform(-1, 1, (count, 2))
    angle, radius = random.uniform(-np.pi / 2, np.pi / 2, count), random.normal(0.1, 0.01, count)
    x = radius * np.cos(angle) + 0.25 - np.abs(p[:, 0] + p[:, 1]) / np.sqrt(2)
    return p, np.stack([x, radius * np.sin(angle) + (p[:, 1] - p[:, 0]) / np.sqrt(2)], 1)


def slcp(count: int, random: np.random.Generator) -> tuple[Array, Array]:
    p = random.uniform(-3, 3, (count, 5))
    a, b = random.normal(size=(2, 4, count))
    correlation = np.tanh(p[:, 4])
    x = p[:, 0] + p[:, 2] ** 2 * a
    y = p[:, 1] + p[:, 3] ** 2 * (correlation * a + np.sqrt(1 - correlation**2) * b)
    return p, np.stack([x.T, y.T], axis=2).reshape(count, 8)


SIMULATORS = {"two_moons": (two_moons, 1), "slcp": (slcp, 3)}


def c2st(real: Array, fake: Array) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    real, fake = ((x - real.mean(axis=0)) / real.std(axis=0) for x in (real, fake))
    mlp = MLPClassifier((10 * real.shape[1],) * 2, max_iter=10000, random_state=1)
    return accuracy(mlp, real, fake), accuracy(KNeighborsClassifier(25), real, fake)


def report(name: str, count: int, options: argparse.Namespace, scratch: Path) -> None:
    simulate, limit = SIMULATORS[name]
    folder = options.data / "posteriors" / name
    reference = pd.read_csv(folder / "reference_posterior.csv")
    observations = pd.read_csv(folder / "observations.csv")[: options.observations]
    unknown, given = list(reference.columns[1:]), list(observations.filter(like="data_"))
    pairs = np.hstack(simulate(count, np.random.default_rng(options.seed)))
    pd.DataFrame(pairs, columns=unknown + given).to_csv(scratch / "pairs.csv", index=False)
    observations[["observation", *given]].to_csv(scratch / "given.csv", index=False)

    run = scratch / "run"
    seconds, peak = train(scratch / "pairs.csv", "--given", ",".join(given), "--out", run)
    meanflow(
        "sample", run, "-n", "10000", "--given", scratch / "given.csv", "-o", scratch / "s.csv"
    )
    samples = pd.read_csv(scratch / "s.csv")
    by_mlp, by_neighbours = np.mean(
        Parallel(-1)(
            delayed(c2st)(
                *(t[t.observation == i][unknown].to_numpy() for t in (reference, samples))
            )
            for i in observations.observation
        ),
        axis=0,
    )
    outside = (samples[unknown].abs() > limit).any(axis=1).mean()
    print(
        f"| {name} | {count:,} | {by_mlp:.3f} | {by_neighbours:.3f} | {outside:.2%} "
        f"| {seconds:.0f} | {peak:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/data.md describes")
    parser.add_argument("--only", choices=SIMULATORS)
    parser.add_argument("--observations", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Simulator | Simulations | C2ST | By neighbours | Outside the prior | Seconds | MiB |")
    print("|---|---|---|---|---|---|---|")
    for name in [options.only] if options.only else SIMULATORS:
        for count in (10**4, 10**5):
            with tempfile.TemporaryDirectory() as scratch:
                report(name, count, options, Path(scratch))


if __name__ == "__main__":
    main()

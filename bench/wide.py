"""Default training on wide tables: do samples keep the columns' deviations and correlations?"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from program import meanflow, train

Table = NDArray[np.float64]
ROWS = 5000


def correlated_normal(columns: int) -> Table:
    """Each column is correlated 0.9 with the one before."""
    table = np.random.default_rng(columns).normal(size=(ROWS, columns))
    for j in range(1, columns):
        table[:, j] = 0.9 * table[:, j - 1] + np.sqrt(0.19) * table[:, j]
    return table


def action_chunks(path: Path) -> Table:
    """Every 16 successive actions within an episode of Push-T."""
    steps = np.genfromtxt(path, delimiter=",", names=True)
    actions = np.stack([steps["action_x"], steps["action_y"]], axis=1)
    starts = np.flatnonzero(steps["episode"][:-15] == steps["episode"][15:])
    return np.stack([actions[i : i + 16].ravel() for i in starts])


def train_and_sample(table: Table) -> tuple[Table, float, float]:
    """Samples, and the seconds and peak MiB of training."""
    with tempfile.TemporaryDirectory() as name:
        data, run, samples = (f"{name}/{file}" for file in ("data.npy", "run", "samples.npy"))
        np.save(data, table.astype(np.float32))
        seconds, peak = train(data, "--out", run)
        meanflow("sample", run, "-n", "10000", "-o", samples)
        return np.load(samples), seconds, peak


def report(name: str, table: Table) -> None:
    samples, seconds, peak = train_and_sample(table)
    ratios = samples.std(axis=0) / table.std(axis=0)
    ours, real = np.asarray(np.corrcoef(samples.T)), np.asarray(np.corrcoef(table.T))
    errors = np.abs(ours - real)
    independent = np.abs(real - np.eye(len(real))).mean()
    print(
        f"| {name} | {ratios.mean():.3f} ({ratios.min():.2f} to {ratios.max():.2f}) "
        f"| {errors.mean():.3f} ({independent:.3f}) | {np.diag(errors, 1).mean():.3f} "
        f"| {seconds:.0f} | {peak:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of data, with robots/pusht.csv")
    parser.add_argument("--columns", default="16,32,100,500,4096")
    arguments = parser.parse_args()
    print(
        "| Table | Deviation / the data's | Error of a correlation (of independent columns) "
        "| The same for neighbours | Seconds | MiB |\n|---|---|---|---|---|---|"
    )
    if arguments.folder:
        report("Push-T, 16 actions", action_chunks(arguments.folder / "robots/pusht.csv"))
    for columns in map(int, arguments.columns.split(",")):
        report(f"{columns:,} columns", correlated_normal(columns))


if __name__ == "__main__":
    main()

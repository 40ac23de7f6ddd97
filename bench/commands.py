"""Times each command with the default settings, on tables and images drawn from a seed."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from program import meanflow

Figures = dict[str, float]


def seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.monotonic()
    action(*arguments, **options)
    return time.monotonic() - began


def mixed_table(draws: np.random.Generator, rows: int) -> pd.DataFrame:
    """Numbers, counts and categories, which all depend on three hidden causes."""
    causes = draws.normal(size=(rows, 3))

    def effect() -> NDArray[np.float64]:
        return np.tanh(causes @ draws.normal(size=3)) + 0.1 * draws.normal(size=rows)

    columns = {f"amount_{i}": np.exp(2 * effect()).round(4) for i in range(draws.integers(5, 9))}
    columns |= {f"count_{i}": draws.poisson(np.exp(1 + effect())) for i in range(2)}
    names = np.array(["north", "east", "south", "west", "abroad"])
    columns |= {f"kind_{i}": names[np.digitize(effect(), [-0.8, -0.2, 0.3, 0.9])] for i in range(3)}
    return pd.DataFrame(columns)


def blobs(draws: np.random.Generator, count: int, side: int) -> NDArray[np.uint8]:
    down, across = np.mgrid[:side, :side] / side
    y, x, radius = draws.uniform(0.2, 0.8, size=(3, count, 1, 1))
    return (255 * np.exp(-((down - y) ** 2 + (across - x) ** 2) * 20 / radius)).astype(np.uint8)


def embedded(run: Path) -> Figures:
    printed = subprocess.check_output(["generator", run, "1"], text=True)
    median, worst = (1e6 * float(word) for word in printed.split())
    return {"One embedded draw, median µs": median, "Its 99th percentile, µs": worst}


def on_table(folder: Path, table: pd.DataFrame) -> Figures:
    data, run, samples = folder / "data.csv", folder / "run", folder / "samples.csv"
    table.to_csv(data, index=False)
    count = str(len(table))
    return {
        "`inspect`, which reads the file, s": seconds(meanflow, "inspect", data),
        "pandas' `read_csv`, s": seconds(pd.read_csv, data),
        "`train`, s": seconds(meanflow, "train", data, "--out", run),
        "`sample` of as many rows, s": seconds(meanflow, "sample", run, "-n", count, "-o", samples),
        "pandas' `to_csv` of those, s": seconds(pd.read_csv(samples).to_csv, samples, index=False),
        "`eval`, s": seconds(meanflow, "eval", run),
        "`score` of every row, s": seconds(meanflow, "score", run, data),
        **embedded(run),
    }


def on_images(folder: Path, images: NDArray[np.uint8]) -> Figures:
    data, run, samples = folder / "data.npy", folder / "run", folder / "samples.npy"
    np.save(data, images)
    count = str(len(images))
    return {
        "`inspect`, which reads the file, s": seconds(meanflow, "inspect", data),
        "`train --steps 300`, s": seconds(meanflow, "train", data, "--out", run, "--steps", "300"),
        "`sample` of as many rows, s": seconds(meanflow, "sample", run, "-n", count, "-o", samples),
        **embedded(run),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", default="3000,500000", help="of the tables")
    parser.add_argument("--images", default="10000", help="their numbers; empty for none")
    options = parser.parse_args()
    draws = np.random.default_rng(options.seed)
    columns = {}
    for rows in map(int, filter(None, options.rows.split(","))):
        with tempfile.TemporaryDirectory() as folder:
            table = mixed_table(draws, rows)
            columns[f"{rows:,} rows of {table.shape[1]}"] = on_table(Path(folder), table)
    for count in map(int, filter(None, options.images.split(","))):
        with tempfile.TemporaryDirectory() as folder:
            columns[f"{count:,} images of 20 x 20"] = on_images(
                Path(folder), blobs(draws, count, 20)
            )

    print("| |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        cells = (f"{column[row]:.3g}" if row in column else "" for column in columns.values())
        print(f"| {row} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

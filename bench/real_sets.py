"""The real data sets, split into training and test rows, and flat coordinates for them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
POSE = ["x", "y", "z", "qw", "qx", "qy", "qz"]


@dataclass
class Set:
    space: str  # "sphere", "torus", "so3", "se3" or "table"
    train: pd.DataFrame
    test: pd.DataFrame
    categories: tuple[str, ...] = ()
    target: str = ""

    def features(self, rows: pd.DataFrame) -> Array:
        """Coordinates in which near rows are alike. They owe nothing to dualtape."""
        if self.space == "table":
            return self.one_hot(rows, list(rows.columns))
        if self.space == "sphere":
            lat, lon = np.radians(rows.to_numpy()).T
            return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
        if self.space == "torus":
            angles = np.radians(rows.to_numpy())
            return np.hstack([np.cos(angles), np.sin(angles)])
        turns = Rotation.from_quat(rows[["qx", "qy", "qz", "qw"]]).as_matrix().reshape(-1, 9)
        if self.space == "so3":
            return np.asarray(turns)
        place = self.train[["x", "y", "z"]]
        spread = np.sqrt(self.train_turn_variance() / place.var().sum())
        return np.hstack([turns, spread * rows[["x", "y", "z"]].to_numpy()])

    def columns(self, rows: pd.DataFrame) -> Array:
        """A curved space's own columns, in which trees may find edges that the features hide."""
        if self.space == "table":
            return np.empty((len(rows), 0))
        if self.space in ("sphere", "torus"):
            return np.asarray((rows.to_numpy() + 180) % 360)
        return np.asarray(
            Rotation.from_quat(rows[["qx", "qy", "qz", "qw"]]).as_quat(canonical=True)
        )

    def train_turn_variance(self) -> float:
        turns = Rotation.from_quat(self.train[["qx", "qy", "qz", "qw"]]).as_matrix()
        return float(turns.var(axis=0).sum())

    def one_hot(self, rows: pd.DataFrame, columns: list[str]) -> Array:
        parts = []
        for name in columns:
            known, own = self.train[name], rows[name].to_numpy()[:, None]
            if name in self.categories:
                parts.append(own == np.asarray(known.unique()))
            else:
                parts.append((own - known.mean()) / known.std())
        return np.hstack(parts).astype(float)


def split(space: str, rows: pd.DataFrame, seed: int) -> Set:
    rows = rows.dropna().sample(frac=1, random_state=seed).reset_index(drop=True)
    held = min(len(rows) // 5, 5000)
    return Set(space, rows[held:], rows[:held])


def numbers(path: Path, columns: list[int], names: list[str], separator: str) -> pd.DataFrame:
    """A header, if there is one, becomes a row of NaN."""
    rows = pd.read_csv(path, sep=separator, comment="#", header=None, usecols=columns, dtype=str)
    return rows.apply(pd.to_numeric, errors="coerce").set_axis(names, axis=1)


def earth(name: str) -> Callable[[Path, int], Set]:
    return lambda data, seed: split(
        "sphere", numbers(data / f"earth/{name}.csv", [0, 1], ["lat", "lon"], ","), seed
    )


def torsions(file: str, columns: list[int], separator: str) -> Callable[[Path, int], Set]:
    names = [f"angle_{i}" for i in columns]
    return lambda data, seed: split(
        "torus", numbers(data / "torsions" / file, columns, names, separator), seed
    )


def foldflow(data: Path, seed: int) -> Set:
    turns = Rotation.from_matrix(np.load(data / "rotations/foldflow.npy")).as_quat(canonical=True)
    return split("so3", pd.DataFrame(turns, columns=["qx", "qy", "qz", "qw"]), seed)


def grasps(name: str) -> Callable[[Path, int], Set]:
    return lambda data, seed: split("se3", pd.read_csv(data / f"poses/grasps_{name}.csv"), seed)


def trajectory(data: Path, seed: int) -> Set:
    names = ["x", "y", "z", "qx", "qy", "qz", "qw"]
    rows = numbers(data / "poses/tum_trajectory.txt", list(range(1, 8)), names, " ")
    return split("se3", rows[POSE], seed)


def road(_: Path, seed: int) -> Set:
    """Places along a winding road of about 1,500 km, scattered by about 100 m."""
    random = np.random.default_rng(seed)
    along = random.uniform(size=10000)
    lat = 45 + 4 * along + 0.8 * np.sin(11 * along) + 0.1 * np.sin(70 * along)
    lon = 5 + 12 * along + 0.6 * np.cos(17 * along)
    noise = 0.001 * random.normal(size=(2, len(along)))
    return split("sphere", pd.DataFrame({"lat": lat + noise[0], "lon": lon + noise[1]}), seed)


def mixed(name: str) -> Callable[[Path, int], Set]:
    def load(data: Path, _: int) -> Set:
        kinds = pd.read_csv(data / "mixed/columns.csv").query(
            "set == @name", local_dict={"name": name}
        )
        categories = tuple(kinds.column[kinds.kind != "numeric"])
        train, test = (
            pd.read_csv(data / f"mixed/{name}_{part}.csv", dtype=dict.fromkeys(categories, str))
            for part in ("train", "test")
        )
        return Set("table", train, test, categories, kinds.column[kinds.target == 1].item())

    return load


def few_rows(count: int) -> Callable[[Path, int], Set]:
    """As many test rows as training rows, as the measure of copying wants."""

    def load(data: Path, seed: int) -> Set:
        whole = mixed("magic")(data, seed)
        rows = whole.train.sample(2 * count, random_state=seed)
        return Set("table", rows[:count], rows[count:], whole.categories)

    return load


SETS = {
    **{name: earth(name) for name in ("volcano", "earthquake", "flood", "fire")},
    "rna": torsions("rna.tsv", list(range(2, 9)), "\t"),
    "top500": torsions("protein_top500_general.csv", [0, 1], ","),
    "top100": torsions("protein_top100.tsv", [1, 2], "\t"),
    "foldflow": foldflow,
    "mug": grasps("mug"),
    "shelves": grasps("shelves"),
    "tum": trajectory,
    "road": road,
    **{name: mixed(name) for name in ("adult", "shoppers", "magic")},
    **{f"magic-{count}": few_rows(count) for count in (50, 200, 1000)},
}

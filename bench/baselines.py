"""Plain generative models from scikit-learn. Each fits a set's training rows and draws rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KernelDensity

from real_sets import Array, Set

Baseline = Callable[[Set, int, int], pd.DataFrame]
MOST_ROWS = 20000  # that a baseline is fitted to
QUATERNION = ["qw", "qx", "qy", "qz"]


def emptiest_angles(data: Set) -> Array:
    """Where to cut each circle open, in degrees."""
    counts = [np.histogram(data.train[name] % 360, 36, (0, 360))[0] for name in data.train]
    return np.asarray(10 * np.argmin(counts, axis=1) + 5, dtype=float)


def flatten(data: Set) -> Array:
    """The flat coordinates in which a baseline does best."""
    rows = data.train[:MOST_ROWS]
    if data.space in ("sphere", "table"):
        return data.features(rows)
    if data.space == "torus":
        return np.asarray(np.radians((rows.to_numpy() - emptiest_angles(data)) % 360))
    turns = rows[QUATERNION].to_numpy()
    main_axis = np.linalg.svd(turns, full_matrices=False)[2][0]
    turns = turns * np.where(turns @ main_axis < 0, -1, 1)[:, None]
    return np.hstack([turns, rows.drop(columns=QUATERNION).to_numpy() / place_unit(data)])


def place_unit(data: Set) -> float:
    return 2 * float(np.sqrt(data.train[["x", "y", "z"]].var().sum())) if data.space == "se3" else 1


def unflatten(data: Set, x: Array) -> pd.DataFrame:
    if data.space == "sphere":
        lat, lon = np.arctan2(x[:, 2], np.hypot(x[:, 0], x[:, 1])), np.arctan2(x[:, 1], x[:, 0])
        return pd.DataFrame({"lat": np.degrees(lat), "lon": np.degrees(lon)})
    if data.space == "torus":
        angles = (np.degrees(x) + emptiest_angles(data) + 180) % 360 - 180
        return pd.DataFrame(angles, columns=data.train.columns)
    if data.space == "table":
        return unflatten_table(data, x)
    turns = x[:, :4] / np.linalg.norm(x[:, :4], axis=1, keepdims=True)
    names = QUATERNION + [name for name in data.train if name not in QUATERNION]
    rows = pd.DataFrame(np.hstack([turns, x[:, 4:] * place_unit(data)]), columns=names)
    return rows[data.train.columns]


def unflatten_table(data: Set, x: Array) -> pd.DataFrame:
    """Numbers are kept within their range, and whole ones are rounded."""
    columns = {}
    for name, known in data.train.items():
        if name in data.categories:
            names = np.asarray(known.unique())
            columns[name], x = names[x[:, : len(names)].argmax(axis=1)], x[:, len(names) :]
        else:
            values = np.clip(known.mean() + known.std() * x[:, 0], known.min(), known.max())
            columns[name], x = values.round() if (known % 1 == 0).all() else values, x[:, 1:]
    return pd.DataFrame(columns)


def mixture(components: int) -> Baseline:
    def draw(data: Set, count: int, seed: int) -> pd.DataFrame:
        x = flatten(data)
        steps = 100 if x.shape[1] < 20 else 10
        model = GaussianMixture(min(components, len(x) // 2), max_iter=steps, random_state=seed)
        samples = model.fit(x).sample(count)[0]
        return unflatten(data, np.random.default_rng(seed).permutation(samples))

    return draw


def kernel_density(data: Set, count: int, seed: int) -> pd.DataFrame:
    """Its bandwidth is the one that gives held-out rows the highest density."""
    x = flatten(data)
    held_out = ShuffleSplit(1, test_size=min(200, len(x) // 5), random_state=seed)
    widths = {"bandwidth": np.logspace(-3, 0, 13)}
    model = GridSearchCV(KernelDensity(), widths, cv=held_out).fit(x).best_estimator_
    return unflatten(data, model.sample(count, random_state=seed))


def copula(data: Set, count: int, seed: int) -> pd.DataFrame:
    """Each column keeps its own values, and their normal scores keep their correlations."""
    rows = data.train
    scores = stats.norm.ppf((rows.rank().to_numpy() - 0.5) / len(rows))
    normal = np.random.default_rng(seed).multivariate_normal(
        np.zeros(rows.shape[1]), np.corrcoef(scores.T), count
    )
    places = np.minimum(stats.norm.cdf(normal) * len(rows), len(rows) - 1).astype(int)
    drawn = pd.DataFrame({c: np.sort(rows[c].to_numpy())[places[:, i]] for i, c in enumerate(rows)})
    if data.space in ("so3", "se3"):
        drawn[QUATERNION] /= np.linalg.norm(drawn[QUATERNION], axis=1, keepdims=True)
    return drawn


BASELINES: dict[str, Baseline] = {
    **{f"{count} Gaussians": mixture(count) for count in (20, 50, 200)},
    "kernel density": kernel_density,
    "copula": copula,
}

"""Scores of samples, from scikit-learn alone."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from real_sets import Array, Set

MOST_ROWS = 5000  # on each side of a comparison


def accuracy(model: ClassifierMixin, real: Array, fake: Array) -> float:
    count = min(len(real), len(fake))
    x, y = np.vstack([real[:count], fake[:count]]), np.repeat([0, 1], count)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(model, x, y, cv=folds).mean())


def classifier(data: Set, samples: pd.DataFrame) -> float:
    """The better of boosted trees and 25 neighbours."""
    real, fake = data.features(data.test[:MOST_ROWS]), data.features(samples[:MOST_ROWS])
    trees = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    real_columns, fake_columns = (data.columns(rows[:MOST_ROWS]) for rows in (data.test, samples))
    by_trees = accuracy(trees, np.hstack([real, real_columns]), np.hstack([fake, fake_columns]))
    return max(by_trees, accuracy(KNeighborsClassifier(25), real, fake))


def distances(data: Set, rows: pd.DataFrame, among: pd.DataFrame) -> Array:
    search = NearestNeighbors(n_neighbors=1).fit(data.features(among))
    return np.asarray(search.kneighbors(data.features(rows[:MOST_ROWS]))[0][:, 0])


def strays(data: Set, samples: pd.DataFrame) -> float:
    usual = np.quantile(distances(data, data.test, data.train), 0.99)
    return float(np.mean(distances(data, samples, data.train) > usual))


def copying(data: Set, samples: pd.DataFrame) -> float:
    """The share of samples nearer to the training rows than to as many test rows."""
    lead = distances(data, samples, data.test) - distances(
        data, samples, data.train[: len(data.test)]
    )
    return float(np.mean((lead > 0) + (lead == 0) / 2))


def shape_error(data: Set, samples: pd.DataFrame) -> float:
    def error(name: str) -> float:
        real, fake = data.train[name], samples[name]
        if name not in data.categories:
            return float(stats.ks_2samp(real, fake, method="asymp").statistic)
        gaps = real.value_counts(normalize=True).sub(
            fake.value_counts(normalize=True), fill_value=0
        )
        return float(gaps.abs().sum() / 2)

    return float(np.mean([error(name) for name in data.train]))


def auc(data: Set, samples: pd.DataFrame) -> float:
    """On the test rows, of boosted trees that learned the target from the samples."""
    inputs = [name for name in data.train if name != data.target]
    one = data.train[data.target].iloc[0]
    trees = HistGradientBoostingClassifier(random_state=0)
    trees.fit(data.one_hot(samples, inputs), samples[data.target] == one)
    predicted = trees.predict_proba(data.one_hot(data.test, inputs))[:, 1]
    return float(roc_auc_score(data.test[data.target] == one, predicted))


def scores(data: Set, samples: pd.DataFrame) -> dict[str, float]:
    found = {
        "classifier": classifier(data, samples),
        "strays": strays(data, samples),
        "copying": copying(data, samples),
    }
    if data.target:
        found |= {"shape error": shape_error(data, samples), "AUC": auc(data, samples)}
    return found

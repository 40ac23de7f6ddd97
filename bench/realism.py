"""Default samples beside plain baselines, all judged by scikit-learn.

Every model gets the same file of training rows, of which meanflow holds its usual fifth out.
Results are kept under results/realism, so that a run can be resumed.
"""

import argparse
import json
import re
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

import judges
from baselines import BASELINES
from program import meanflow, train
from real_sets import SETS, Set

Scores = dict[str, dict[str, float]]
OUT = Path("results/realism")


def sample_count(data: Set) -> int:
    return len(data.train) if data.target else judges.MOST_ROWS


def score_ours(data: Set, seed: int, folder: Path) -> Scores:
    rows, test, run, samples = (folder / name for name in ("train.csv", "test.csv", "run", "s.csv"))
    data.train.to_csv(rows, index=False)
    data.test.to_csv(test, index=False)
    space = [] if data.space == "table" else ["--manifold", data.space]
    seconds, peak = train(rows, *space, "--seed", str(seed), "--out", run)
    found = {}
    for name, options in (("dualtape", []), ("without the jump", ["--sampler", "none"])):
        meanflow("sample", run, "-n", str(sample_count(data)), "-o", samples, *options)
        drawn = pd.read_csv(samples, dtype=dict.fromkeys(data.categories, str))
        found[name] = judges.scores(data, drawn)

    nll = ["--nll"] if data.space != "table" else []
    report = json.loads(meanflow("eval", run, "--data", test, "--draws", "10", "--json", *nll))
    own = {result["metric"]: result["value"] for result in report["results"]}
    began = time.monotonic()
    meanflow("sample", run, "-n", "1000000", "-o", folder / "many.npy")
    found["dualtape"] |= {
        "by eval": own["classifier"],
        "copying by eval": own["copying"],
        "NLL": own.get("negative log-likelihood", float("nan")),
        "seconds": seconds,
        "MiB": peak,
        "µs a row": time.monotonic() - began,
    }
    return found


def score_baselines(data: Set, seed: int, _: Path) -> Scores:
    drawn = {name: draw(data, sample_count(data), seed) for name, draw in BASELINES.items()}
    drawn["training rows"] = data.train.sample(frac=1, random_state=seed)
    return {name: judges.scores(data, samples) for name, samples in drawn.items()}


def measure(name: str, folder: Path, seed: int) -> Scores:
    found: Scores = {}
    for score in (score_ours, score_baselines):
        # These sets have one split, and their baselines are slow and far behind.
        own_seed = (
            0 if score is score_baselines and name in ("adult", "shoppers", "magic") else seed
        )
        record = OUT / f"{name}.{own_seed}.{score.__name__.removeprefix('score_')}.json"
        if not record.exists():
            with tempfile.TemporaryDirectory() as scratch:
                record.write_text(
                    json.dumps(score(SETS[name](folder, own_seed), own_seed, Path(scratch)))
                )
        found |= json.loads(record.read_text())
    return found


def print_table(title: str, table: pd.DataFrame, form: str) -> None:
    print(f"\n| {title} | " + " | ".join(table.columns) + " |\n|---|" + "---|" * table.shape[1])
    for name, row in table.dropna(how="all").iterrows():
        cells = ["" if pd.isna(value) else format(value, form) for value in row]
        print(f"| {name} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/data.md describes")
    parser.add_argument("--only", default="", help="a regular expression for the sets' names")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # mixtures that have not converged
    OUT.mkdir(parents=True, exist_ok=True)
    records = pd.DataFrame(
        {"set": name, "model": model, **scores}
        for name in SETS
        if re.search(options.only, name)
        for seed in range(options.seeds)
        for model, scores in measure(name, options.data, seed).items()
    )
    forms = {
        "classifier": ".3f",
        "strays": ".1%",
        "copying": ".0%",
        "shape error": ".2%",
        "AUC": ".3f",
    }
    for metric in (metric for metric in forms if metric in records):
        print_table(metric, records.pivot_table(metric, "set", "model", sort=False), forms[metric])
    ours = records[records.model == "dualtape"].groupby("set", sort=False).mean(numeric_only=True)
    print_table("dualtape", ours.drop(columns=forms, errors="ignore"), ".3g")


if __name__ == "__main__":
    main()

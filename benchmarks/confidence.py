"""Fit the weights of a model's confidence to outcomes that accuracy.py has kept.

Every stage of an outcome counts as a fit of its own, so the outcomes of `preset=thorough` also
calibrate `method=embed` and `preset=quick`. Copy the printed weights into the model's model.json,
under `calibration`.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import tyro
from harness import Row, stored
from sklearn.linear_model import LogisticRegression
from tallies import RIGHT, ranked

import rulevec
from rulevec.ttt.confidence import FEATURES, features


def examples(rows: Iterable[Row]) -> Iterator[tuple[list[float], bool]]:
    """Yield the features of both attempts after each stage, and whether the attempt is right."""
    for row in rows:
        stages, views = [], 0
        for name, stage in row["stages"].items():
            stages.append(name)
            views += stage["views"]
            for ranking in ranked(row, stages, None):
                for each in ranking[:2]:
                    yield [*features(each, views, stage["loss ratio"]).values()], each.grid == RIGHT


def fit(rows: Iterable[Row]) -> dict[str, float]:
    inputs, right = zip(*examples(rows), strict=True)
    regression = LogisticRegression(C=100, fit_intercept=False, max_iter=1000).fit(inputs, right)
    return dict(zip(FEATURES, regression.coef_[0].round(2).tolist(), strict=True))


def main(files: list[Path], /) -> None:
    """Print the weights. Give it only outcomes of tasks that may be tuned on."""
    if missing := [file for file in files if not file.is_file()]:
        raise SystemExit(f"no such file: {missing[0]}")
    held_out = set(rulevec.load_tasks("arc1/eval").ids[1::2])
    rows = [row for file in files for id, row in stored(file).items() if id not in held_out]
    print(json.dumps({"confidence": fit(row for row in rows if "tests" in row)}))


if __name__ == "__main__":
    tyro.cli(main)

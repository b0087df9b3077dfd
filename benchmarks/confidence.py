"""Fit the weights of rulevec/ttt/confidence.py, to outcomes that accuracy.py has kept.

The weights of a frozen backbone are from `method=embed`, and those of turned views from
`preset=quick`, `method=auto` and `preset=thorough` together. With `turned_views=0,voters=last` it
fits those of a trained backbone, and with `backbone_stop=0.1` as well those of a stopped one.
"""

from pathlib import Path

import numpy as np
import tyro
from harness import stored
from sklearn.linear_model import LogisticRegression

import rulevec
from rulevec.ttt.confidence import WEIGHTS


def main(files: list[Path], /) -> None:
    """Print the weights for each state of the backbone. Held-out tasks are passed over."""
    mini = rulevec.load_tasks("mini-arc").ids if any("mini-arc" in x.name for x in files) else ()
    spared = {*rulevec.load_tasks("arc1/eval").ids[1::2], *mini[1::3], *mini[2::3]}
    if missing := [file for file in files if not file.is_file()]:
        raise SystemExit(f"no such file: {missing[0]}")
    rows = [row for file in files for id, row in stored(file).items() if id not in spared]
    for state in sorted({row["state"] for row in rows}):
        tests = (test for row in rows if row["state"] == state for test in row["answers"])
        answers = np.array([answer for test in tests for answer in test])
        terms = len(WEIGHTS[state]) - 1
        fitted = LogisticRegression().fit(answers[:, :terms], answers[:, -1])
        print(state, np.append(fitted.intercept_, fitted.coef_).round(2).tolist())


if __name__ == "__main__":
    tyro.cli(main)

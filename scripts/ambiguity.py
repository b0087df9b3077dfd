"""The figures of docs/explain.md: how often a second rule is found, and how often falsely.

python scripts/ambiguity.py [--tuning] [--tasks N] [--seed S] [--model M]
"""

import argparse
from itertools import islice

import numpy as np
from two_rules import HELD_OUT, TUNING, cases

import rulevec
from rulevec import Grid
from rulevec.analysis.scores import wilson
from rulevec.api.explaining import procedure_to_explain
from rulevec.ttt.rivals import find_rivals


def examined(model: rulevec.Model, task: rulevec.Task) -> tuple[list[Grid], set[Grid]]:
    """The first answer, and the rivals of `explain` without the time for its other evidence."""
    procedure, grid = procedure_to_explain(model, "quick", {"order": "given"}), task.test[0].input
    (fit,) = procedure.fit(model, [task])
    rivals = find_rivals(fit, {0: grid}, procedure.loop([task]))
    return [c.grid for c in fit.predict(grid)[:1]], {rival.grid for rival in rivals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--tasks", type=int, default=6)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model")
    given = parser.parse_args()
    model, rows = rulevec.load_model(given.model), []
    print("family: found, with both intended answers, false alarms, plain tasks solved")
    for name, family in (TUNING if given.tuning else HELD_OUT).items():
        for number, case in enumerate(islice(cases(family, given.seed), given.tasks)):
            (_, found), (first, alarms) = (
                examined(model, case.ambiguous),
                examined(model, case.plain),
            )
            solved = case.answers[number % 2] in first
            rows.append([bool(found), found >= set(case.answers), bool(alarms), solved])
        print(f"{name}: {np.sum(rows[-given.tasks :], axis=0)} of {given.tasks}", flush=True)
    for share in np.mean(rows, axis=0):
        e = wilson(share, len(rows))
        print(f"{e.value:.1f} ({e.low:.1f}-{e.high:.1f}) of {len(rows)}")


if __name__ == "__main__":
    main()

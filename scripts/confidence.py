"""Fit the weights of rulevec/ttt/confidence.py, on the even half of ARC-AGI-1 evaluation.

Those of a frozen backbone are from `method=embed`, those of a trained one from
`voters=last --tasks 0:4`, and those of a stopped one from the same with `backbone_stop=0.1`.
"""

from collections.abc import Iterator

import numpy as np
import tyro
from harness import RUNS, TOGETHER, Outcomes, Row, chosen, file_for, keywords, outcomes
from sklearn.linear_model import LogisticRegression

import rulevec
from rulevec import TaskSet
from rulevec.ttt.confidence import evidence, state_of


def main(
    choice: str, /, source: str = "arc1/eval", tasks: str = "0:2", outcomes_in: Outcomes = RUNS
) -> None:
    model = rulevec.load_model()

    def measure(group: TaskSet) -> Iterator[Row]:
        run = rulevec.solve(model, group, **keywords(choice))
        for result in run.results.values():
            answers = [
                [*evidence(each, result.losses, run.views(result))[1:], each.grid == pair.output]
                for pair, ranked in zip(result.task.test, result.ranked(), strict=True)
                for each in ranked
            ]
            yield {"state": state_of(result.stages), "answers": answers}

    path = file_for(outcomes_in, "confidence", source, choice)
    rows = outcomes(path, chosen(source, tasks), measure, TOGETHER)
    for state in sorted({row["state"] for row in rows}):
        answers = np.array(
            [each for row in rows if row["state"] == state for each in row["answers"]]
        )
        fitted = LogisticRegression().fit(answers[:, :-1], answers[:, -1])
        print(state, np.append(fitted.intercept_, fitted.coef_).round(2).tolist())


if __name__ == "__main__":
    tyro.cli(main)

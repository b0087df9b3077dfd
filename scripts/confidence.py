"""Fit the confidence on the even half of ARC-AGI-1 evaluation, and test it on the odd half.

    python scripts/confidence.py fit RUN
    python scripts/confidence.py ceiling RUN --embed RUN
    python scripts/confidence.py test RUN [--embed RUN]

The runs are those of `accuracy.py arc1/eval`. The weights come from `embed` for a frozen backbone,
`two-step --tasks 0:4 --voters last` for a trained one, and the same with `--backbone-stop 0.1` for
a stopped one. With `--embed`, it also prints what `auto` would answer at each threshold, which
follows exactly from the two runs.
"""

import argparse
import json
import math
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulevec
from rulevec import Result
from rulevec.analysis.scores import solved
from rulevec.results.confidence import evidence, state_of

VIEWS, SUREST = 8, 0.85


def weights(results: list[Result]) -> list[float]:
    rows = [
        (evidence(candidate, result.losses, VIEWS)[1:], candidate.grid == pair.output)
        for result in results
        for pair, ranked in zip(result.task.test, result.candidates, strict=True)
        for candidate in ranked
    ]
    fitted = LogisticRegression().fit(*zip(*rows, strict=True))
    return np.append(fitted.intercept_, fitted.coef_).round(2).tolist()


def ceiling(results: list[Result]) -> dict[str, float]:
    """Of the answers that it is surest of, the share that is right, by Laplace's rule."""
    right = [
        ranked[0].grid == pair.output
        for result in results
        for pair, ranked in zip(result.task.test, result.candidates, strict=True)
        if ranked and ranked[0].confidence >= SUREST
    ]
    share = (sum(right) + 1) / (len(right) + 2)
    return {"answers": len(right), "right": sum(right), "ceiling": round(share, 2)}


def quality(results: list[Result]) -> dict[str, object]:
    """How well the chance that two attempts get every test input right predicts that they do."""
    chance = np.array(
        [math.prod(sum(c.confidence for c in two[:2]) for two in r.candidates) for r in results]
    )
    right = np.array(list(map(solved, results)))
    draws = np.random.default_rng(0).integers(len(right), size=(1000, len(right)))
    spread = [roc_auc_score(right[draw], chance[draw]) for draw in draws]
    bands = np.digitize(chance, [0.1, 0.5])
    return {
        "tasks": len(right),
        "auroc": round(roc_auc_score(right, chance), 3),
        "interval": np.percentile(spread, [2.5, 97.5]).round(3).tolist(),
        "tasks, expected and solved, by band": [
            (int(sum(bands == n)), round(chance[bands == n].sum(), 1), int(right[bands == n].sum()))
            for n in range(3)
        ],
    }


def auto(first: dict[str, Result], second: list[Result], sure: float) -> dict[str, float]:
    def spared(id: str) -> bool:
        best = (max((c.confidence for c in ranked), default=0) for ranked in first[id].candidates)
        return min(best) >= sure

    chosen = [first[r.task.id] if spared(r.task.id) else r for r in second]
    return {
        "sure": sure,
        "pass@2": round(100 * fmean(map(solved, chosen)), 1),
        "backbone stages": sum("backbone" in result.losses for result in chosen),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["fit", "ceiling", "test"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--embed", type=Path, help="a run of embed with the same tasks")
    given, ids = parser.parse_args(), rulevec.load_tasks("arc1/eval").ids
    half, run = ids[given.action == "test" :: 2], rulevec.load_run(given.run)
    results = [run.results[id] for id in half if id in run.results]
    if given.action == "ceiling":
        frozen = rulevec.load_run(given.embed).results if given.embed else {}
        print(json.dumps(ceiling(results + [frozen[id] for id in half if id in frozen])))
        return
    if given.action == "fit":
        states = {state_of(result.stages) for result in results}
        state = "stopped" if "stopped" in states else states.pop()
        chosen = [result for result in results if state_of(result.stages) == state]
        print(json.dumps({state: weights(chosen), "tasks": len(chosen)}))
        return
    print(json.dumps(quality(results)))
    if given.embed:
        first = dict(rulevec.load_run(given.embed).results)
        for sure in (0, 0.01, 0.1, 0.5, 1):
            print(json.dumps(auto(first, results, sure)))


if __name__ == "__main__":
    main()

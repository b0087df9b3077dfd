"""How often is a task's rule said in words, and after how many tries? See docs/words.md."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median

import tyro
from harness import RUNS, TOGETHER, Outcomes, Row, file_for, mismatched, outcomes, percent

import rulevec
from rulevec import Embeddings, Family, Model, Task, TaskSet
from rulevec.family.proposals import Proposer
from rulevec.family.search import MAX_TRIES, Checker, describe
from rulevec.model.embeddings import Vectors
from rulevec.tasks.task import Labels

FAMILY = Family()
PARTS = {"one-part": 1, "two-parts": 2}
ORDERS = ("embedding", "commonest first")
TRIES = (1, 10, 100, 500, MAX_TRIES)


def searched(task: Task, proposer: Proposer, offset: Vectors) -> Row:
    start = time.process_time()
    found = describe(task, proposer, offset)
    row = vars(found) | {"seconds": round(time.process_time() - start, 3)}
    if found.words:
        checker, rule = Checker(task), FAMILY.parse(found.words)
        next(checker.fitting(proposer.rules(offset, MAX_TRIES)))
        row |= {"tries": checker.tries, "right": all(rule(p.input) == p.output for p in task.test)}
    return row


def measure(
    model: Model, fitted: Embeddings | None, rules: Labels, tasks: TaskSet
) -> Iterator[Row]:
    embeddings = fitted or rulevec.embed(model, tasks).embeddings
    embeddings.check_backbone(model.embeddings.backbone)
    guided, blind = Proposer(FAMILY, model.words), Proposer(FAMILY, {})
    for task in tasks:
        offset = embeddings[task.id].vector - model.embeddings.centre
        row: Row = {
            "embedding": searched(task, guided, offset),
            "commonest first": searched(task, blind, offset),
        }
        if rules:
            answers = rulevec.apply(model, str(rules[task.id]), task.test[0].input)
            row["carried out"] = [each.grid for each in answers[:1]] == [task.test[0].output]
        elif len({pair.output for pair in task.train}) > 1:
            ruleless = Task(task.id, mismatched(task), task.test)
            row["mismatched"] = describe(ruleless, guided, offset).words
        yield row


def summary(rows: list[Row]) -> Iterator[str]:
    for order in ORDERS:
        every = [row[order] for row in rows]
        named, seconds = [x for x in every if x["words"]], [x["seconds"] for x in every]
        agreed = [x for x in named if not x["other_words"]]
        within = {n: sum(x["tries"] <= n for x in named) for n in TRIES}
        yield f"  {order}: get words {percent([bool(x['words']) for x in every])}"
        yield f"    the test answer is right: {percent([x['right'] for x in named])}"
        yield f"    and where no other sentence disagrees: {percent([x['right'] for x in agreed])}"
        yield f"    tasks named within so many tries: {within}"
        yield f"    median tries of those named: {median([x['tries'] for x in named] or [0])}"
        yield f"    seconds: mean {fmean(seconds):.2f}, most {max(seconds):.2f}"
    for name in ("carried out", "mismatched"):
        if hits := [bool(row[name]) for row in rows if name in row]:
            yield f"  {name}: {percent(hits)}"


def main(
    sets: tuple[str, ...] = (*PARTS, "mini-arc", "conceptarc"),
    model: str = "taught-10m",
    count: int = 200,
    seed: int = 1,
    fitted: Path | None = None,
    outcomes_in: Outcomes = RUNS,
) -> None:
    """`count` and `seed` choose the family's tasks. `fitted` has one set's exported embeddings."""
    loaded = rulevec.load_model(model)
    embeddings = rulevec.read_embeddings(fitted) if fitted else None
    for name in sets:
        if name in PARTS:
            tasks = FAMILY.tasks(count, parts=PARTS[name], seed=seed)
            path = file_for(outcomes_in, "words", name, "seed", seed)
        else:
            tasks, path = rulevec.load_tasks(name), file_for(outcomes_in, "words", Path(name).stem)
        of_group = partial(measure, loaded, embeddings, tasks.labels if name in PARTS else {})
        print(name, *summary(outcomes(path, tasks, of_group, TOGETHER)), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)

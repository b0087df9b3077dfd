"""Transfer (section 4.3, Table 2): the ARC model on other sets, and the two wider searches."""

from collections.abc import Iterator
from typing import Any

from rulevec import Run
from rulevec.experiments.context import Context, smallest
from rulevec.experiments.scales import Size
from rulevec.experiments.table import Measure, gain, share, solved
from rulevec.ttt.settings import Method

# pass@1 and pass@2, where the paper's text gives them.
Published = tuple[float | None, float | None]
UNKNOWN = (None, None)
PAPER_EMBED = {
    "arc1/eval": (13.0, 17.0),
    "arc2/eval": UNKNOWN,
    "conceptarc": (8.0, 14.0),
    "mini-arc": (22.0, 34.0),
    "lucd/test": (56.0, 67.3),
    "moves/test": (11.6, 19.8),
}
GENERATED = ("lucd/test", "moves/test")
SEARCHES: dict[str, tuple[dict[str, Any], Published, float]] = {
    "breadth": ({"starts": 8}, (14.8, 18.5), 1.5),
    "depth": ({"depth": 2}, (17.3, 20.3), 3.3),
}
METHODS: tuple[Method, ...] = ("embed", "full", "two-step")

SIZES = {"paper": Size(), "cpu": Size(searched=100), "toy": Size(searched=1)}


def run(context: Context) -> Iterator[Measure]:
    for source, paper in PAPER_EMBED.items():
        sample, name = context.arc_tasks(source, sample=True), source
        if len(sample) < len(context.arc_tasks(source)):
            yield from _scores(source, context.arc_run(source, "embed"), paper)
            name = f"{source} sample"
        runs = {method: context.arc_run(source, method, sample) for method in METHODS}
        for method, done in runs.items():
            trained = (100.0, 100.0) if source in GENERATED else UNKNOWN
            published = paper if method == "embed" else trained
            yield from _scores(name, done, published)
        yield gain(f"{name} pass@2 over full", "two-step", runs["two-step"], runs["full"])
    tasks = smallest(context.arc_tasks("arc1/eval"), context.size.searched)
    one = context.arc_run("arc1/eval", "embed", tasks)
    yield from _scores("search one", one, PAPER_EMBED["arc1/eval"])
    for search, (settings, paper, points) in SEARCHES.items():
        wider = context.arc_run("arc1/eval", "embed", tasks, **settings)
        yield from _scores(f"search {search}", wider, paper)
        yield gain(f"search {search} pass@2 over one", "embed", wider, one, points)


def _scores(name: str, run: Run, paper: Published) -> Iterator[Measure]:
    """Yields the score by task, for which every test input must be right."""
    method = run.settings["method"]
    for k, published in enumerate(paper, 1):
        yield from share(f"{name} pass@{k}", method, solved(run, k).values(), published)

"""Transfer (section 4.3, Table 2): the ARC model on other sets, and the two wider searches."""

from collections.abc import Iterator

from rulevec import Run
from rulevec.config.settings import Method
from rulevec.experiments.context import Context, Measure, pairs_right, share, smallest
from rulevec.experiments.scales import Size

# pass@1 and pass@2, where the paper's text gives them.
Published = tuple[float | None, float | None]
UNKNOWN = (None, None)
PAPER_EMBED = {
    "arc1/eval": (13.0, 17.0),
    "conceptarc": (8.0, 14.0),
    "mini-arc": (22.0, 34.0),
    "lucd/test": (56.0, 67.3),
    "moves/test": (11.6, 19.8),
}
GENERATED = ("lucd/test", "moves/test")
SEARCHES = {
    "one": ({}, (13.0, 17.0)),
    "breadth": ({"starts": 8}, (14.8, 18.5)),
    "depth": ({"depth": 2}, (17.3, 20.3)),
}
METHODS: tuple[Method, ...] = ("embed", "full", "two-step")

SIZES = {"paper": Size(), "cpu": Size(searched=16), "toy": Size(searched=1)}


def run(context: Context) -> Iterator[Measure]:
    for source, paper in PAPER_EMBED.items():
        sample, name = context.arc_tasks(source, sample=True), source
        if len(sample) < len(context.arc_tasks(source)):
            yield from _scores(source, context.arc_run(source, "embed"), paper)
            name = f"{source} sample"
        for method in METHODS:
            trained = (100.0, 100.0) if source in GENERATED else UNKNOWN
            published = paper if method == "embed" else trained
            yield from _scores(name, context.arc_run(source, method, sample), published)
    tasks = smallest(context.arc_tasks("arc1/eval"), context.size.searched)
    for search, (settings, paper) in SEARCHES.items():
        yield from _scores(
            f"search {search}", context.arc_run("arc1/eval", "embed", tasks, **settings), paper
        )


def _scores(name: str, run: Run, paper: Published) -> Iterator[Measure]:
    """The task score: every test input must be right."""
    for k, published in enumerate(paper, 1):
        hits = [right == 1 for right in pairs_right(run, k).values()]
        yield from share(f"{name} pass@{k}", run.settings["method"], hits, published)

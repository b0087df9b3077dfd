"""What the terminal and a notebook both say about results."""

from collections import Counter
from collections.abc import Sequence

from rulevec.analysis.comparisons import Comparison
from rulevec.analysis.scores import Estimate, Scores, solved
from rulevec.analysis.verdicts import Explanation, Rival
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Result
from rulevec.results.votes import Candidate
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Task

# Each with its colour.
VERDICTS = {
    "known": ("known rule: the frozen backbone carries it out", "green"),
    "recognised": ("recognised, but beyond the frozen backbone: try --method two-step", "yellow"),
    "unfamiliar": ("unfamiliar: neither carried out nor near known rules", "red"),
}
_OUTCOMES = {
    True: ("solved", "green"),
    False: ("not solved", "red"),
    None: ("not scored (no answers)", "dim"),
}
SCORE_HEADINGS = ("", "task", "fractional", "pair")
LABEL_HEADINGS = ("label", "tasks", "pass@1", "pass@2")


def outcome(result: Result) -> tuple[str, str]:
    return (f"failed: {result.error}", "red") if result.error else _OUTCOMES[solved(result)]


def support(candidate: Candidate, views: int) -> str:
    return f"{candidate.votes} of {views} votes" if candidate.votes else "by a rival rule"


def confidences(result: Result) -> str:
    """Of the first attempt at each test input."""
    return ", ".join(f"{r[0].confidence or 0:.2f}" if r else "0" for r in result.candidates)


def listed(found: Sequence[Neighbour]) -> str:
    def one(n: Neighbour) -> str:
        mark = f", {n.relation}" if n.relation in ("copy", "related") else ""
        return f"{n.id} ({n.similarity:.2f}{mark})"

    return f"{all_distant(found)}: " * bool(all_distant(found)) + "  ".join(map(one, found))


def about(neighbour: Neighbour) -> list[str]:
    """The lines under its id."""
    lines = [f"similarity {neighbour.similarity:.2f}", neighbour.relation, neighbour.set]
    return [line for line in lines if line]


def all_distant(found: Sequence[Neighbour]) -> str:
    return "nothing is close" if {n.relation for n in found} == {"distant"} else ""


def smallest_pair(task: Task) -> list[Grid]:
    pairs = map(list, Demonstrations.of(task).pairs)
    return min(pairs, key=lambda grids: sum(len(grid.cells) for grid in grids))


def score_rows(scores: Scores) -> list[list[str]]:
    passes = {"pass@1": scores.pass_at_1, "pass@2": scores.pass_at_2}
    return [[name, *map(percent, (k.task, k.fractional, k.pair))] for name, k in passes.items()]


def label_rows(scores: Scores) -> list[list[str]]:
    return [
        [name, str(each.tasks), percent(each.pass_at_1.task), percent(each.pass_at_2.task)]
        for name, each in scores.by_label.items()
    ]


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1f}% ({estimate.low:.1f}-{estimate.high:.1f})"


def score_notes(scores: Scores) -> str:
    notes = [f"Tasks scored: {scores.tasks}, with 95% intervals."]
    if scores.not_attempted is not None:
        notes.append(f"Only attempted tasks count; left out: {len(scores.not_attempted)}.")
    if scores.missing:
        notes.append(f"Missing or failed, and counted as wrong: {len(scores.missing)}.")
    if scores.not_scored:
        notes.append(f"Not scored, for lack of answers: {len(scores.not_scored)}.")
    return " ".join(notes)


def comparison_note(found: Comparison) -> str:
    apart = f"Tried by only one of the two: {len(found.not_shared)}."
    if found.attempted:
        return f"Only tasks that both tried count. {apart}"
    return f"A missing task counts as wrong. {apart}"


def seen(ids: Sequence[str]) -> str:
    some = ", ".join([*ids[:5], *["…"] * (len(ids) > 5)])
    return f"The model was trained on {len(ids)} of these: {some}" if ids else ""


def evidence(found: Explanation) -> list[tuple[str, str]]:
    def tally(rights: Sequence[bool]) -> str:
        return f"{sum(rights)} of {len(rights)}" if rights else "not tried, as there is only one"

    agreement = f"{found.agreement:.2f}; {found.usual_agreement:.2f} for a known rule"
    return [
        ("demonstrations reproduced", tally(found.demonstrations)),
        ("predicted when left out", tally(found.held_out)),
        ("similarity between starts", agreement),
        ("nearest known rule", f"{found.nearest.id}, similarity {found.nearest.similarity:.2f}"),
        ("its distance", f"percentile {found.percentile:.0f} among known rules; 100 is farthest"),
        ("similarity to the mix below", f"{found.parts_similarity:.2f}"),
        ("ambiguous", "yes, see the rivals below" if found.ambiguous else "no rival was found"),
        *(("suspect cells", str(suspect)) for suspect in found.suspects),
    ]


def rival(rival: Rival) -> str:
    return f"test {rival.test}, by a rule like {rival.nearest.id} ({rival.nearest.similarity:.2f})"


def open_tests(found: Explanation) -> str:
    counts = Counter(rival.test for rival in found.rivals)
    each = ", ".join(f"test[{test}] has {count} answers" for test, count in counts.items())
    return f"{each} that fit the demonstrations; `rulevec explain` draws them"

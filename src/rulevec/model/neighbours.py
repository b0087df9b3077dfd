"""The known rules that are near to a task's, and how they are shown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from rulevec.display import PICTURED, Figure, Gallery, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import tasks_at_hand
from rulevec.tasks.task import TaskSet

By = Literal["rule", "embedding", "statistics"]
Relation = Literal["copy", "related", "distant"]
TasksOf = Callable[[str | None], TaskSet]
"""The tasks of a neighbour's set, as far as they are at hand."""

GOOD_SHARE = 0.5
"""A rule that explains this share of a task's outputs is related to the task."""
_MAX_DRAWN = 10  # More neighbours than this are listed without pictures.
_NONE_CLOSE = "no embedding is close"  # A rule that was not run may still explain the task.


@dataclass(frozen=True, kw_only=True)
class Match:
    """A known rule that the frozen backbone has run on a task's demonstrations."""

    rule: str
    """The id of a training task, or a sentence of the model's words."""
    disguise: str | None = None
    """How the task is turned and recoloured, compared with the rule."""
    explains: float
    """The share of the outputs' bits that it saves, over guesses that need no rule."""

    def __str__(self) -> str:
        return f"{self.rule} ({self.disguise})" if self.disguise else self.rule


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A known rule near a task. A plain table of embeddings gives only `id` and `similarity`."""

    id: str
    similarity: float
    set: str | None = None
    relation: Relation | None = None
    looks_alike: float | None = None
    """The similarity of the two tasks' grid statistics, which says little about their rules."""
    explains: float | None = None
    """The share of the task that this rule explains, if it was run and explains a good part."""
    disguise: str | None = None
    """How the task is then turned and recoloured, compared with the rule."""

    def facts(self) -> list[str]:
        looks = "" if self.looks_alike is None else f"looks alike {self.looks_alike:.2f}"
        run = ["" if self.explains is None else f"explains {self.explains:.0%}", self.disguise]
        facts = (*run, f"similarity {self.similarity:.2f}", self.relation, looks, self.set)
        return list(filter(None, facts))


class Neighbours(list[Neighbour], Displayed):
    def display(
        self, title: str = "Nearest rules", tasks_of: TasksOf = tasks_at_hand
    ) -> Iterator[Part]:
        yield Heading(title, Text(_NONE_CLOSE if self._all_distant() else "", "yellow"))
        if len(self) > _MAX_DRAWN:
            yield Table(("task", ""), [(n.id, ", ".join(n.facts())) for n in self])
            return
        figures = [
            Figure(
                [n.id, *(Text(line, "dim") for line in n.facts())],
                smallest_pair(n.id, tasks_of(n.set or "arc1/train")),
            )
            for n in self
        ]
        yield Gallery(figures, small=True)

    def in_a_line(self) -> str:
        def one(n: Neighbour) -> str:
            mark = f", {n.relation}" if n.relation in ("copy", "related") else ""
            if n.explains is not None and n.relation != "copy":
                mark = ", ".join(["", f"explains {n.explains:.0%}", *filter(None, [n.disguise])])
            return f"{n.id} ({n.similarity:.2f}{mark})"

        return (f"{_NONE_CLOSE}: " if self._all_distant() else "") + "  ".join(map(one, self))

    def _all_distant(self) -> bool:
        return {neighbour.relation for neighbour in self} == {"distant"}


class NeighboursByTask(dict[str, Neighbours], Displayed):
    def display(self) -> Iterator[Part]:
        if len(self) > PICTURED:
            yield self.table()
            return
        for id, found in self.items():
            yield from found.display(f"Nearest to {id}")

    def table(self) -> Table:
        return Table(("task", "nearest rules"), [(id, n.in_a_line()) for id, n in self.items()])


def smallest_pair(id: str, tasks: TaskSet) -> list[Grid]:
    """The demonstration that stands for a known rule, or no grids if its task is not at hand."""
    pairs = [pair.grids for pair in tasks[id].train] if id in tasks else [[]]
    return min(pairs, key=lambda grids: sum(len(grid.cells) for grid in grids))

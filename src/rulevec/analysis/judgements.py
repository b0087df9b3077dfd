"""What fits made of other solvers' attempts, and the file that keeps it while `rerank` works."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rulevec.config.settings import ADDED
from rulevec.results.folder import intact
from rulevec.storage.files import read_versioned, write_json
from rulevec.storage.folders import Behaviour, check_behaviour, check_same
from rulevec.tasks.grid import Grid

FORMAT, VERSION = "rulevec-reranking", 2

_REMEDY = "use the same ones, or delete it"


class Judgement(NamedTuple):
    """Of one test input."""

    likelihoods: Mapping[Grid, float]
    own: Mapping[Grid, float]
    """The fit's own answers, with its confidence."""


def began_with(path: Path | None) -> dict[str, Any]:
    """The order of the demonstrations, whose default has changed."""
    if path is None or not os.path.exists(path):
        return {}
    return {"order": (ADDED | read_versioned(path, FORMAT, VERSION))["order"]}


def write_partial(
    path: Path,
    identity: Mapping[str, Any],
    behaviour: Behaviour,
    done: Mapping[str, Sequence[Judgement]],
) -> None:
    def listed(judgement: Judgement) -> dict[str, Any]:
        parts = judgement._asdict().items()
        return {name: [[grid.tolist(), x] for grid, x in part.items()] for name, part in parts}

    content = {**identity, "behaviour": behaviour}
    content["done"] = {id: list(map(listed, judged)) for id, judged in done.items()}
    write_json(path, {"format": FORMAT, "version": VERSION, **content})


def read_partial(
    path: Path | None, identity: Mapping[str, Any], behaviour: Behaviour
) -> dict[str, list[Judgement]]:
    if path is None or not os.path.exists(path):
        return {}
    found = read_versioned(path, FORMAT, VERSION)
    check_same(path, ADDED | found, identity, {"token_budget"}, _REMEDY)
    check_behaviour(path, found.get("behaviour", {}), behaviour, "delete it")

    def judgement(entry: dict[str, Any]) -> Judgement:
        if found["version"] == 1:  # it kept only the two likeliest, in order
            return Judgement({Grid(entry["attempt_2"]): -1.0, Grid(entry["attempt_1"]): 0.0}, {})
        return Judgement(*({Grid(g): x for g, x in entry[name]} for name in Judgement._fields))

    with intact(path, "delete it"):
        return {id: list(map(judgement, entries)) for id, entries in found["done"].items()}

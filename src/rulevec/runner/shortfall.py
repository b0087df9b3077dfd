"""The tasks of a run that a time limit cut short, or that it never reached."""

from collections.abc import Collection

from rulevec.errors import counted
from rulevec.runner.results import Run

OUT_OF_TIME = "the time ran out"


def cut_short(run: Run | None) -> set[str]:
    return {id for id, result in run.results.items() if result.steps_left_out} if run else set()


def not_reached(run: Run | None) -> set[str]:
    if run is None:
        return set()
    return set(run.asked) - {id for id, each in run.results.items() if each.error != OUT_OF_TIME}


def shortfall_notes(cut: Collection[str], unreached: Collection[str] = ()) -> list[str]:
    notes = []
    if cut:
        notes.append(f"A time limit left out steps of {counted(len(cut), 'task')}.")
    if unreached:
        notes.append(f"The run did not reach {counted(len(unreached), 'task')}.")
    return notes

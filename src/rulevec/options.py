"""Dataclass fields with help and a range, so that one definition is a flag and a keyword alike."""

import difflib
import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from rulevec.arguments import bounded, checked
from rulevec.errors import RulevecError

Precision = Literal["auto", "float32", "bfloat16"]

ONLY_ROUNDING = {"precision", "token_budget"}
"""Settings that change only the rounding. They may differ when work resumes on another machine."""


def option(default: Any, help: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (low, high)})


@dataclass(frozen=True)
class Options:
    """Checked settings. Of a stage's `steps`, `epochs` and `tokens`, exactly one is above 0."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = self.check(each.name, getattr(self, each.name))
            object.__setattr__(self, each.name, value)
        for steps, *others in self._lengths():
            if sum(bool(getattr(self, name)) for name in (steps, *others)) != 1:
                raise RulevecError(
                    f"{steps} must be above 0, or else {' or '.join(others)}: exactly one of them"
                )

    @classmethod
    def check(cls, name: str, value: Any, called: str | None = None) -> Any:
        """Check `value` against the type and the range of the field `name`, and return it."""
        field = cls.__dataclass_fields__[name]
        if get_args(field.type):
            return checked(called or name, value, field.type)
        low, high = field.metadata["range"]
        return bounded(called or name, value, low, high, field.type)

    def but(self, /, **changes: Any) -> Self:
        """Return a changed copy. A new length in one unit replaces the old one in any unit."""
        known = self.__dataclass_fields__
        if unknown := changes.keys() - known.keys():
            (close,) = difflib.get_close_matches(min(unknown), known, n=1, cutoff=0)
            raise RulevecError(f"unknown setting {min(unknown)!r}; did you mean {close!r}?")
        for length in self._lengths():
            if any(map(changes.get, length)):
                changes = dict.fromkeys(length, 0) | changes
        return replace(self, **changes)

    def _lengths(self) -> list[list[str]]:
        names = [each.name for each in fields(self)]
        stems = [name.removesuffix("epochs") for name in names if name.endswith("epochs")]
        units = ("steps", "epochs", "tokens")
        return [[stem + unit for unit in units if stem + unit in names] for stem in stems]

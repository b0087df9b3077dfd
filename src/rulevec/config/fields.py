"""Dataclass fields with help and a range, so that one definition is a flag and a keyword alike."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import Field, field, fields
from numbers import Integral, Real
from typing import Any, get_args

from rulevec.errors import RulevecError


def option(default: Any, help: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (low, high)})


def validate(options: Any) -> None:
    """Check each field of a frozen dataclass against its type and range."""
    for each in fields(options):
        object.__setattr__(
            options, each.name, in_range(each.name, getattr(options, each.name), each)
        )


def in_range(name: str, value: Any, like: Field[Any]) -> Any:
    if get_args(like.type):
        return checked(name, value, like.type)
    low, high = like.metadata["range"]
    return bounded(name, value, low, high, like.type)


def bounded(name: str, value: Any, low: float, high: float = math.inf, kind: Any = int) -> Any:
    """`value` as a plain finite number from `low` to `high`."""
    value = checked(name, value, kind)
    if not low <= value <= high or value == math.inf:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise RulevecError(f"{name} must be {bounds}, not {value}")
    return value


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as a plain str, int or float, so that NumPy's numbers store and seed alike."""
    if choices := get_args(kind):
        if not isinstance(value, str) or value not in choices:
            raise RulevecError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value
    if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
        raise RulevecError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}")
    return kind(value)


def check_names(kind: Any, names: Iterable[str]) -> None:
    known = [each.name for each in fields(kind)]
    if unknown := set(names) - set(known):
        (close,) = difflib.get_close_matches(min(unknown), known, n=1, cutoff=0)
        raise RulevecError(f"unknown setting {min(unknown)!r}; did you mean {close!r}?")


def check_one_length(options: Any, prefix: str = "") -> None:
    """A length is given in steps or in epochs."""
    if bool(getattr(options, f"{prefix}steps")) == bool(getattr(options, f"{prefix}epochs")):
        raise RulevecError(
            f"{prefix}steps must be above 0, or else {prefix}epochs: exactly one of them"
        )


def cleared_lengths(overrides: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Giving a length in one unit drops the preset's in the other."""
    lengths = (f"{prefix}steps", f"{prefix}epochs")
    return dict.fromkeys(lengths, 0) if any(map(overrides.get, lengths)) else {}


def steps_in(steps: int, epochs: int, pairs: int, batch_size: int) -> int:
    return steps or math.ceil(epochs * pairs / batch_size)

"""Checks on the arguments of public functions, and the wrapper for a user's own functions."""

import inspect
import math
import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from numbers import Integral, Real
from types import UnionType
from typing import Any, Generic, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from rulevec.errors import ArgumentError, RulevecError

P = ParamSpec("P")
R = TypeVar("R")

_NUMBERS: dict[Any, Any] = {int: typing.SupportsIndex, float: typing.SupportsFloat}  # NumPy's too
_UNCHECKED = {"Task", "Grid", "bool", "Any", "_empty"}  # tasks and grids have their own readers


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Check the arguments against their annotations, and re-raise a `Callback`'s own error."""
    signature = inspect.signature(function)

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is not parameter.VAR_KEYWORD:
                for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
                    expect(name, each, parameter.annotation)
        try:
            return function(*args, **kwargs)
        except CallbackError as carrier:
            (error,) = carrier.args
        raise error  # outside the handler, so that the carrier is not in its traceback

    return wrapper


def expect(name: str, value: object, annotation: Any) -> None:
    """Raise an `ArgumentError` that names the argument, unless `value` fits `annotation`."""
    types = _accepted(annotation, isinstance(value, list | tuple | dict))
    if any(inspect.isclass(each) and isinstance(value, each) for each in types):
        return
    import typeguard  # slow to import, so it is kept for the cases that isinstance cannot settle

    every_item = typeguard.CollectionCheckStrategy.ALL_ITEMS
    try:
        typeguard.check_type(value, types, collection_check_strategy=every_item)
    except typeguard.TypeCheckError:
        wanted = re.sub(r"\w+\.", "", inspect.formatannotation(annotation)).replace(" | ", " or ")
        raise ArgumentError(f"{name} must be {wanted}, not {value!r:.40}") from None


@cache
def _accepted(annotation: Any, has_items: bool) -> tuple[Any, ...]:
    """Widen an annotation to the types that work in its place, such as an array for a list."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return tuple(each for part in parts for each in _accepted(part, has_items))
    if origin in (Iterable, Sequence, Mapping, tuple):
        item = parts[-1] if parts else None
        if not has_items or (item not in _NUMBERS and get_origin(item) is not Callable):
            return (Mapping,) if origin is Mapping else (Iterable,)
        item = _NUMBERS.get(item, item)
        return (Mapping[Any, item],) if origin is Mapping else (Sequence[item],)  # type: ignore[valid-type]
    if origin is Literal:
        return (str,)  # `checked` lists the choices in its message
    if origin is Callable:
        return (annotation,)
    if not inspect.isclass(origin) or origin.__name__ in _UNCHECKED:
        return (object,)
    return (_NUMBERS.get(origin, origin),)


class CallbackError(Exception):
    """Wraps an exception from a user's function, so that our own handlers do not catch it."""


@dataclass(frozen=True)
class Callback(Generic[P, R]):
    """A user's function. An exception that it raises reaches the user unchanged."""

    function: Callable[P, R]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            raise CallbackError(error) from error


def bounded(name: str, value: Any, low: float, high: float = math.inf, kind: Any = int) -> Any:
    """Return `value` as a plain number, if it is finite and lies from `low` to `high`."""
    value = checked(name, value, kind)
    if not low <= value <= high or value == math.inf:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise RulevecError(f"{name} must be {bounds}, not {value}")
    return value


def checked(name: str, value: Any, kind: Any) -> Any:
    """Return `value` as a plain str, int or float, so that NumPy's numbers are stored alike."""
    if choices := get_args(kind):
        if not isinstance(value, str) or value not in choices:
            raise RulevecError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value
    if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
        wanted = "a whole number" if kind is int else "a number"
        raise RulevecError(f"{name} must be {wanted}, not {value!r}")
    return kind(value)

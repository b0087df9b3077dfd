"""What users pass to public functions: values of the right type, and functions of their own."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    Any,
    Generic,
    Literal,
    ParamSpec,
    SupportsFloat,
    SupportsIndex,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from rulevec.errors import ArgumentError, RulevecError

P = ParamSpec("P")
R = TypeVar("R")


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse an argument whose type is not the annotated one, and let a `Callback`'s error out.

    Any iterable passes for a sequence. Tasks and grids come in many forms, which their own readers
    tell apart.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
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

    return checked


def expect(name: str, value: object, annotation: Any) -> None:
    kinds = _kinds(annotation)
    if not isinstance(value, kinds):
        wanted = " or ".join(dict.fromkeys(_NAMES.get(kind, kind.__name__) for kind in kinds))
        raise ArgumentError(f"{name} must be {wanted}, not {type(value).__name__}")
    for option in get_args(annotation) if get_origin(annotation) in _UNIONS else [annotation]:
        item = get_args(option)[-1] if get_origin(option) in _CONTAINERS else None
        if isinstance(value, list | tuple | dict) and (get_origin(item) or item) in _PLAIN:
            for each in value.values() if isinstance(value, dict) else value:
                expect(f"each of {name}", each, item)


_NAMES = {NoneType: "None", SupportsIndex: "int", SupportsFloat: "float", Callable: "a function"}
_CONTAINERS = (Iterable, Sequence, Mapping, tuple)
_UNIONS, _PLAIN = (Union, UnionType), (int, float, Callable)
_READ_LATER = {"Task", "Grid", "bool", "Any", "_empty"}


@cache
def _kinds(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation) or annotation
    if origin in _UNIONS:
        return tuple(kind for part in get_args(annotation) for kind in _kinds(part))
    if origin is Literal:
        return (str,)
    if not isinstance(origin, type) or origin.__name__ in _READ_LATER:
        return (object,)
    if origin is tuple:
        return (tuple, list)
    if origin.__module__ == "collections.abc" and issubclass(origin, Iterable):
        return (Mapping if issubclass(origin, Mapping) else Iterable,)
    return ({int: SupportsIndex, float: SupportsFloat}.get(origin, origin),)


class CallbackError(Exception):
    """Carries a user's exception past the handlers and generators that would change or keep it."""


@dataclass(frozen=True)
class Callback(Generic[P, R]):
    """A user's function. What it raises leaves the public function as it was raised."""

    function: Callable[P, R]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            raise CallbackError(error) from error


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
        wanted = "a whole number" if kind is int else "a number"
        raise RulevecError(f"{name} must be {wanted}, not {value!r}")
    return kind(value)

"""What users pass to public functions: values of the right type, and functions of their own."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial, wraps
from numbers import Real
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

from rulevec.errors import ArgumentError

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
        item = (
            get_args(option)[-1]
            if get_origin(option) in (Iterable, Sequence, Mapping, tuple)
            else None
        )
        if isinstance(value, list | tuple | dict) and (get_origin(item) or item) in _PLAIN:
            for each in value.values() if isinstance(value, dict) else value:
                expect(f"each of {name}", each, item)


_NAMES: dict[Any, str] = {
    NoneType: "None",
    SupportsIndex: "int",
    SupportsFloat: "float",
    Callable: "a function",
}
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


def describe(value: Any, depth: int = 3) -> str:
    """A user's function or object in words that stay the same from one process to the next.

    A function counts by its name, its code and the plain values that it closes over, so two
    lambdas differ. What it reads from globals or from other objects cannot be seen.
    """
    if isinstance(value, Callback):
        return describe(value.function, depth)
    if isinstance(value, Real | str | NoneType):
        return repr(value)
    name = getattr(value, "__qualname__", type(value).__qualname__)
    parts: dict[str, Any] = {}
    if inspect.isfunction(value):
        code = value.__code__
        plain = [v for v in inspect.getclosurevars(value).nonlocals.values() if isinstance(v, Real)]
        constants = [c for c in code.co_consts if isinstance(c, Real | str | tuple)]
        defaults = [describe(v, 0) for v in value.__defaults__ or ()]
        content = repr((code.co_code, code.co_names, constants, plain, defaults))
        return f"{name} {hashlib.sha256(content.encode()).hexdigest()[:8]}"
    if isinstance(value, partial):
        name = describe(value.func, depth)
        parts = {str(place): each for place, each in enumerate(value.args)} | value.keywords
    elif is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in fields(value)}
        parts = {f.name: parts[f.name] for f in fields(value) if parts[f.name] is not f.default}
    elif not isinstance(value, type):
        given = inspect.signature(type(value).__init__).parameters
        parts = {key: each for key, each in getattr(value, "__dict__", {}).items() if key in given}
    listed = (f"{key}={describe(each, depth - 1)}" for key, each in parts.items() if depth)
    return f"{name}({', '.join(listed)})"

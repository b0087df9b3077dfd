"""Recognising a user's own code, so that a folder never mixes the work of two versions of it.

A function is known by its source as Python compiled it, and by all that it refers to: defaults,
enclosed variables, globals, and so the user's other functions and classes. The compiled form is
what really runs, even if the file has been edited since, and it exists in a notebook too.
"""

import dis
import hashlib
import sys
import types
import uuid
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rulevec.arguments import Callback
from rulevec.errors import first_line, warn

# Work may resume under another version of these packages, so their code is known by name alone.
_KNOWN_BY_NAME = {"rulevec", "torch", "numpy", *sys.stdlib_module_names}
_MODULE_BOOKKEEPING = vars(nn.Module()).keys() - {"_parameters", "_buffers", "_modules"}


def identify_code(value: Any, *, without_weights: bool = False, warns: bool = True) -> str:
    """Return the name of a function or an object, followed by a hash of its code and its values.

    `without_weights` counts only the shapes of a module's stored weights. Code that cannot be
    compared gets a warning and a random hash, so that work which it began is never resumed.
    """
    weights = value.state_dict(keep_vars=True) if without_weights else {}
    try:
        digest = _Hasher({id(weight) for weight in weights.values()}).hash(value)
    except Exception as error:  # pickling an unknown object can raise anything
        if warns:
            warn(
                f"this work cannot be resumed, as {code_name(value)} cannot be compared with a "
                f"later version of itself ({first_line(error)}); let it refer only to values that "
                "can be pickled, and to modules that are imported at the top of its file"
            )
        digest = uuid.uuid4().hex
    return f"{code_name(value)} {digest[:16]}"


def code_name(value: object) -> str:
    if isinstance(value, Callback):
        return code_name(value.function)
    if isinstance(value, tuple):
        return ", ".join(map(code_name, value))
    return getattr(value, "__name__", type(value).__name__)


class _Hasher:
    def __init__(self, only_shapes: set[int]) -> None:
        self.only_shapes = only_shapes
        self.seen: dict[int, tuple[object, str]] = {}  # holding an object keeps its id unique

    def hash(self, value: Any) -> str:
        if type(value) in (type(None), bool, int, float, str, bytes):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "itself"
            parts = ascii([self.hash(part) for part in self.parts(value)])
            self.seen[id(value)] = value, hashlib.sha256(parts.encode()).hexdigest()
        return self.seen[id(value)][1]

    def parts(self, value: Any) -> Any:
        """List all that decides what `value` does."""
        if type(value) in (list, tuple):
            return value
        match value:
            case dict() | types.MappingProxyType():
                return [type(value), *value.items()]
            case set() | frozenset():
                return sorted(map(self.hash, value))
            case torch.Tensor() if id(value) in self.only_shapes:
                return value.shape
            case torch.Tensor():
                cells = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
                return [str(value.dtype), *value.shape, hashlib.sha256(cells.data).hexdigest()]
            case nn.Module():
                own = {k: v for k, v in vars(value).items() if k not in _MODULE_BOOKKEEPING}
                hooks = [*value._forward_pre_hooks.values(), *value._forward_hooks.values()]
                return [type(value), own, hooks]
            case types.FunctionType():
                return _function_parts(value)
            case types.CodeType():
                return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
            case types.ModuleType():
                return _installed(value.__name__) or _members(value)
            case type() if package := _installed(value.__module__):
                return [*package, value.__qualname__]
            case type():
                return [value.__bases__, *_members(value)]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case staticmethod() | classmethod():
                return [value.__func__]
            case types.MethodType():
                return [value.__func__, value.__self__]
        return _pickled_parts(value)


def _function_parts(function: types.FunctionType) -> list[Any]:
    """An installed function may enclose a user's, as a decorator does."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    if package := _installed(function.__globals__.get("__name__", "")):
        return [*package, function.__qualname__, enclosed]
    own = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
    return [*own, enclosed, *_referred_to(function.__code__, function.__globals__)]


def _referred_to(code: types.CodeType, variables: dict[str, Any]) -> Iterator[Any]:
    """Yield the globals that `code` reads, and the installed packages that it imports."""
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield variables.get(name)
        elif instruction.opname == "IMPORT_NAME":
            if not (package := _installed(name)):
                raise ValueError(f"{code.co_name} imports {name} as it runs")
            yield package
        elif isinstance(name, types.CodeType):
            yield from _referred_to(name, variables)


def _members(owner: type | types.ModuleType) -> list[tuple[str, Any]]:
    """List the attributes of a class or a module, without those that Python keeps for itself."""
    return [
        (name, member)
        for name, member in vars(owner).items()
        if isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _pickled_parts(value: Any) -> list[Any]:
    """List what pickle would rebuild `value` from, without what it has cached meanwhile."""
    reduced: Any = value.__reduce_ex__(4)
    if isinstance(reduced, str):  # a name, as of a built-in or of a function with a cache
        return [reduced, getattr(value, "__wrapped__", None)]
    make, arguments, state, items, entries = [*reduced, None, None, None][:5]
    if isinstance(state, dict):
        members = {name: getattr(type(value), name, None) for name in state}
        state = {k: v for k, v in state.items() if not isinstance(members[k], cached_property)}
    return [make, arguments, state, list(items or ()), list(entries or ())]


def _installed(module: str) -> list[str]:
    """Identify a module of an installed package. The list is empty for a user's own module."""
    package = module.partition(".")[0]
    if package in _KNOWN_BY_NAME:
        return [module]
    spec = PathFinder.find_spec(package)
    if spec and spec.origin and {"site-packages", "dist-packages"} & set(Path(spec.origin).parts):
        return [module, hash_source(Path(spec.origin))]
    return []


@cache
def hash_source(origin: Path) -> str:
    """Hash a module's file, or all Python files of the package whose `__init__.py` it is."""
    files = sorted(origin.parent.rglob("*.py")) if origin.stem == "__init__" else [origin]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

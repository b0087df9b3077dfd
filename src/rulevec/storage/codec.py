"""Dataclasses as JSON and back. The annotations of their fields say how each is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import cycle
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

_ARRAY = NDArray[np.float32]


def encode(value: Any) -> Any:
    """Turn `value` into what JSON can hold. An object with a `to_json` does that itself."""
    if isinstance(value, Mapping):
        return {str(key): encode(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(encode, value))
    if hasattr(value, "tolist"):  # a grid or an array
        return value.tolist()
    if hasattr(value, "to_json"):
        return value.to_json()
    if is_dataclass(value):
        return {each.name: encode(getattr(value, each.name)) for each in fields(value)}
    return value


def decode(kind: Any, data: Any) -> Any:
    """Rebuild a value of the type `kind`. A field that an older file lacks takes its default."""
    if type(data) is kind:  # most values, such as numbers, are stored as they are
        return data
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # the type, or else None
        return None if data is None else decode(parts[0], data)
    if origin in (tuple, Sequence):
        return tuple(map(decode, cycle(part for part in parts if part is not ...), data))
    if origin is dict:
        return {parts[0](key): decode(parts[1], each) for key, each in data.items()}
    if kind == _ARRAY:
        return np.array(data, np.float32)
    if not hasattr(kind, "__dataclass_fields__"):
        return data
    if isinstance(data, list):  # a grid
        return kind(data)
    return kind(**{f.name: decode(f.type, data[f.name]) for f in fields(kind) if f.name in data})

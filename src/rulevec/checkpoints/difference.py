"""Arrays stored as their rounded difference from those of another model, which is much smaller.

An array `name` is stored as `name.steps`, one step size for each row, and `name.codes`, the
compressed number of steps for each value. It is read back bit for bit the same on any machine.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

_LARGEST_CODE = 127


def encode(arrays: Arrays, base: Arrays, steps: Mapping[str, float]) -> dict[str, NDArray[Any]]:
    """Round the arrays that `steps` names, in steps of that share of a row's typical difference.

    An array that `base` lacks is rounded as it is. Arrays without a step stay exact.
    """
    stored = {name: array for name, array in arrays.items() if name not in steps}
    for name, share in steps.items():
        change = arrays[name].astype(np.float32) - base.get(name, np.float32(0))
        typical = np.sqrt(np.square(change).mean(-1, keepdims=True))
        step = np.maximum(share * typical, np.abs(change).max(-1, keepdims=True) / _LARGEST_CODE)
        codes = np.rint(change / np.where(step, step, 1)).astype(np.int8)
        compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)  # the codes never repeat
        packed = compressor.compress(codes.tobytes()) + compressor.flush()
        stored |= {f"{name}.steps": step, f"{name}.codes": np.frombuffer(packed, np.uint8)}
    return stored


def decode(stored: Arrays, base: Arrays) -> dict[str, NDArray[Any]]:
    arrays = {name: x for name, x in stored.items() if not name.endswith((".steps", ".codes"))}
    for name in (key.removesuffix(".codes") for key in stored if key.endswith(".codes")):
        step, packed = stored[f"{name}.steps"], stored[f"{name}.codes"].tobytes()
        codes = np.frombuffer(zlib.decompress(packed), np.int8).reshape(*step.shape[:-1], -1)
        arrays[name] = codes * step + base.get(name, np.float32(0))
    return arrays

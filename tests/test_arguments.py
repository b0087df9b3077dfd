import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pytest
import torch

from rulevec.arguments import expect
from rulevec.errors import ArgumentError


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (np.int64(3), int | None),
        ([np.int64(3), 4], tuple[int, int]),
        (np.arange(3), Sequence[int]),
        (iter([1]), Iterable[int]),
        ([1, np.float32(0.5)], Sequence[float]),
        ({"a": torch.tensor(0.5), "b": np.float32(1)}, Mapping[str, float]),
        (torch.optim.AdamW, Callable[[list], object]),
        (torch.nn.MSELoss(), Callable[[int, int], object]),
        ([].append, Callable[[int], object]),
        (print, Callable[[int], object] | None),
    ],
)
def test_what_works_in_place_of_the_annotated_type_passes(value, annotation):
    assert expect("x", value, annotation) is None


@pytest.mark.parametrize(
    ("value", "annotation", "message"),
    [
        ("3", int | None, "x must be int or None, not '3'"),
        ([1, 2.5], Iterable[int], "x must be Iterable[int], not [1, 2.5]"),
        ({"a": 1, "b": "2"}, Mapping[str, float], "x must be Mapping[str, float], not {'a': 1"),
        (lambda: 0, Callable[[int], object], "x must be Callable[[int], object], not <function"),
    ],
)
def test_a_refusal_names_the_argument_its_type_and_the_value(value, annotation, message):
    with pytest.raises(ArgumentError) as refusal:
        expect("x", value, annotation)
    assert str(refusal.value).startswith(message)


def test_loading_tasks_does_not_wait_for_typeguard():
    program = "import rulevec, sys; rulevec.load_tasks('arc1/train'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"rulevec.arguments" in done.stdout
    assert b"typeguard" not in done.stdout

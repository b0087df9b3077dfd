"""Makes torch report simulated cards, and can change them between scenarios."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
import torch._dynamo
from torch.optim import optimizer
from torch.utils import _foreach_utils

from simulated import kernels, tensors
from simulated.tensors import counts, state

CARDS = {"H100": (9, 0), "T4": (7, 5), "P100": (6, 0)}
machine = SimpleNamespace()


def configure(card="H100", count=1, triton=True, graphs=True, **faults):
    """`faults` maps `flash`, `efficient`, `compiler` or `everything` to a way to fail."""
    from rulevec.engine import compiled, devices, selfcheck

    vars(machine).update(card=card, count=count, triton=triton, graphs=graphs, faults=faults)
    kernels.faults.update(
        {"flash": faults.get("flash"), "memory-efficient": faults.get("efficient")}
    )
    state.bfloat16, state.current = CARDS[card] >= (8, 0), 0
    state.broken, state.capturing = "everything" in faults, False
    for cached in (selfcheck.check, devices._warn_once):
        cached.cache_clear()
    for table in (compiled.faults, compiled._passed, counts, kernels.shapes):
        table.clear()


def _compile(function, **_):
    def call(*arguments):
        if not machine.triton:
            raise RuntimeError("Cannot find a working triton installation.")
        counts["compiled"] += 1
        result, fault = function(*arguments), machine.faults.get("compiler")
        if not fault:
            return result
        first, *others = result
        if fault == "wrong":
            return -first, *others
        is_hit = bool(others) if fault == "no gradient of q" else not others and arguments[-1].p
        return first.detach() + 0 * first if is_hit else first, *others

    return call


class _Graph(tensors.Graph):
    def capture_end(self):
        """As on torch 2.11, a failure leaves the generator capturing. Trivial work never fails."""
        super().capture_end()
        state.capturing = not machine.graphs and len(self.operators) > 2
        if state.capturing:
            raise RuntimeError(
                "CUDA error: operation failed due to a previous error during capture"
            )


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return torch._C.Generator("cpu")


@contextmanager
def _device(device):
    before, state.current = state.current, tensors.with_index(device).index
    try:
        yield
    finally:
        state.current = before


def _properties(*_):
    major, minor = CARDS[machine.card]
    return SimpleNamespace(name=machine.card, major=major, minor=minor, total_memory=2**34)


def _pin(tensor):
    pinned = tensor.clone()
    pinned.pinned = True
    return pinned


def _nothing(*_, **__):
    return None


def install():
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    for module in (_foreach_utils, optimizer):
        module._foreach_supported_types.append(tensors.OnDevice)
    vars(torch.cuda).update(
        dict.fromkeys(("_lazy_init", "empty_cache", "reset_peak_memory_stats"), _nothing),
        graph_pool_handle=_nothing,
        is_available=lambda: True,
        is_bf16_supported=lambda *_, **__: state.bfloat16,
        is_current_stream_capturing=lambda: bool(state.recording),
        device_count=lambda: machine.count,
        current_device=lambda: state.current,
        set_device=lambda device: setattr(state, "current", torch.device(device).index),
        device=_device,
        get_device_capability=lambda *_: CARDS[machine.card],
        get_device_properties=_properties,
        get_rng_state=lambda *_: state.generator.get_state(),
        set_rng_state=lambda new, *_: state.generator.set_state(new),
        memory_allocated=lambda *_: 0,
        max_memory_allocated=lambda *_: 1,
        CUDAGraph=_Graph,
        Stream=SimpleNamespace,
        stream=nullcontext,
    )
    torch.accelerator.synchronize = lambda *_: tensors.wait()
    torch.Generator, torch.compile, torch.Tensor.pin_memory = _Generator, _compile, _pin
    torch.tensor = lambda data, device=None, **k: tensors.host_tensor(data, **k).to(device or "cpu")
    torch._dynamo.run = _compile
    machine.library = kernels.register()
    tensors.Dispatch().__enter__()
    configure()

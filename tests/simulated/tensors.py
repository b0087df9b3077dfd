"""Tensors that say they are on a GPU, the operators on them, and graphs of those operators."""

from collections import Counter
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
host_tensor = torch.tensor

counts = Counter()
"""Of `waits` for the device, `attention` calls, graph `replays` and more."""
state = SimpleNamespace(
    current=0,
    recording=None,
    generator=torch.Generator(),
    bfloat16=True,
    broken=False,
    capturing=False,
)

_READS_VALUES = {aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default}
_INDEXES = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default}
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}


def tensors_in(value):
    """Operators nest only lists and tuples, and torch's pytree costs more than most of them."""
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def map_tensors(function, value):
    if isinstance(value, list | tuple):
        return type(value)([map_tensors(function, part) for part in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def wait():
    if state.recording:
        raise RuntimeError("operation not permitted when stream is capturing")
    counts["waits"] += 1


def with_index(device):
    device = torch.device(device)
    return torch.device("cuda", state.current) if device == torch.device("cuda") else device


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values, device):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            None,
            values.dtype,
            device=device,
        )
        torch._C._set_conj(tensor, values.is_conj())
        tensor.held = values
        return tensor

    def __init__(self, *_):
        pass

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({tuple(self.shape)}, {self.dtype})"

    def __array__(self, *_, **__):
        raise TypeError("can't convert a CUDA tensor to numpy")

    def numpy(self, *, force=False):
        return self.detach().cpu().numpy() if force else self.__array__()

    def tolist(self):
        return self.detach().cpu().tolist()

    def new_tensor(self, data, dtype=None):
        return host_tensor(data, dtype=dtype or self.dtype).to(self.device)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_parameter = getattr(self, "_is_param", False)
        return torch.nn.Parameter(copy, self.requires_grad) if is_parameter else copy


class Dispatch(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})


def run(function, args, kwargs):
    tensors = tensors_in((*args, *kwargs.values()))
    there = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
    asked = kwargs.get("device") and with_index(kwargs["device"])
    if not there and not (asked and asked.type == "cuda"):
        return function(*args, **kwargs)
    if function.overloadpacket in (aten.to, aten.item, aten.is_nonzero):
        with Dispatch():
            return function.decompose(*args, **kwargs)
    if state.broken:
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    device = args[0].device if function is aten.copy_.default else asked or there[0].device
    _check(function, args, tensors, device, moves=bool(asked))

    held = map_tensors(_on_host, args)
    options = {name: map_tensors(_on_host, value) for name, value in kwargs.items()}
    options |= {"device": torch.device("cpu")} if asked else {}
    if state.recording and not function.is_view:
        result = state.recording.record(function, held, options)
    else:
        result = compute(function, held, options)
    if function._schema.is_mutable:
        return None if result is None else args[0]
    if device.type == "cpu":
        return result
    return map_tensors(lambda tensor: OnDevice(tensor, device), result)


def _on_host(tensor):
    return tensor.held if isinstance(tensor, OnDevice) else tensor


def _check(function, args, tensors, device, moves):
    """Count the waits, and refuse what a real device refuses."""
    if function is aten.copy_.default or moves:
        source = args[1] if function is aten.copy_.default else next(iter(tensors), None)
        crosses = function in (aten.copy_.default, aten._to_copy.default)
        pinned = getattr(source, "pinned", False) and args[2:] == (True,)
        if crosses and source.device.type != device.type and (state.recording or not pinned):
            wait()
        return
    for tensor in tensors:
        if tensor.device != device and (isinstance(tensor, OnDevice) or tensor.ndim):
            if function not in _INDEXES or tensor is args[0] or tensor.is_floating_point():
                raise RuntimeError(f"{function} got tensors on {tensor.device} and {device}")
            wait()
    masks = function in _INDEXES and any(i is not None and i.dtype == torch.bool for i in args[1])
    if masks or function in _READS_VALUES:
        wait()
    if function in _PRODUCTS:
        (dtype,) = {tensor.dtype for tensor in tensors}
        counts[f"products in {dtype}"] += 1


def compute(function, args, kwargs):
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Conjugate, False):
        if function in _PRODUCTS:  # faster than a CPU's own half precision
            return function(*(tensor.float() for tensor in args), **kwargs).to(args[0].dtype)
        if function in (aten._softmax.default, aten._log_softmax.default) and args[2]:
            return function(args[0].float(), args[1], False)
        if function is aten._softmax_backward_data.default:
            return function(*args[:3], args[0].dtype).to(args[3])
        if torch.Tag.nondeterministic_seeded not in function.tags or kwargs.get("generator"):
            return function(*args, **kwargs)
        if state.capturing and not state.recording:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        hosts = torch.get_rng_state()  # a device has a generator of its own
        torch.set_rng_state(state.generator.get_state())
        result = function(*args, **kwargs)
        state.generator.set_state(torch.get_rng_state())
        torch.set_rng_state(hosts)
        return result


class Graph:
    """Like a real one, it changes nothing while it records, and replays on the very same memory."""

    def capture_begin(self, *_, **__):
        self.operators, self.overwritten = [], []
        self.random, self.counted = state.generator.get_state(), counts.copy()
        state.recording = self

    def record(self, function, args, kwargs):
        for argument, value in zip(function._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tensors_in(value)]
        result = compute(function, args, kwargs)
        self.operators.append((function, args, kwargs, result))
        return result

    def capture_end(self):
        state.recording = None
        for tensor, before in reversed(self.overwritten):
            tensor.data.copy_(before)
        state.generator.set_state(self.random)
        for name in ("attention", "flash", "memory-efficient"):
            counts[name] = self.counted[name]
        counts["graphs"] += 1

    @torch.no_grad()
    def replay(self):
        counts["replays"] += 1
        with torch._C._DisableTorchDispatch(), torch._C._AutoDispatchBelowADInplaceOrView():
            for function, args, kwargs, recorded in self.operators:
                result = compute(function, args, kwargs)
                for old, new in zip(tensors_in(recorded), tensors_in(result), strict=True):
                    if old is not new and old.numel():
                        old.copy_(new)

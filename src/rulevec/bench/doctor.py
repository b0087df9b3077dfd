"""What rulevec finds on this machine, in a form that can go into a bug report."""

import platform
import time
from typing import Any

import torch

import rulevec
from rulevec.bench.bench import steady_rate
from rulevec.checkpoints.load import load_model
from rulevec.engine import compiled
from rulevec.engine.devices import find_device
from rulevec.engine.processor import backend_in
from rulevec.engine.selfcheck import check


def diagnose(device_name: str, seconds: float) -> dict[str, Any]:
    """Check and time the code that a long run uses. On CUDA it is compiled, which is slow."""
    device = find_device(device_name)
    start, found = time.perf_counter(), check(device)
    backend, took = found.backend, time.perf_counter() - start
    model = load_model(device=str(device) if backend else "cpu")
    rate = steady_rate(model, "embedding", seconds)
    not_compiled = {"compiled blocks": compiled.faults[device]} if device in compiled.faults else {}
    return {
        "rulevec": rulevec.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "system": platform.platform(),
        "device": str(device),
        "hardware": _hardware(device),
        "works": backend is not None,
        "precision": backend and backend_in("auto", backend).precision,
        "attention": backend and backend.attention,
        "graphs": bool(backend and backend.graphs),
        "blocks": "compiled" if compiled.is_used(model.device) else "eager",
        "check_error": found.error,
        "check_seconds": round(took, 2),
        "faults": found.faults | not_compiled,
        "rate_device": str(model.device),
        "embedding_samples_per_second": round(rate, 1),
    }


def _hardware(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{platform.machine()}, {torch.get_num_threads()} threads"
    card = torch.cuda.get_device_properties(device)
    return (
        f"{card.name}, compute capability {card.major}.{card.minor}, "
        f"{card.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"
    )

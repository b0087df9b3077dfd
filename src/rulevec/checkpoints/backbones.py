"""A user's own backbone, by the name of the function that makes it."""

import pkgutil
import runpy
import sys
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from rulevec.arguments import public
from rulevec.errors import RulevecError


@public
def import_backbone(name: str, seed: int = 0) -> torch.nn.Module:
    """Make a backbone by calling `MODULE:FUNCTION`. Its initial weights depend on `seed`.

    `MODULE` is the path of a `.py` file, or a module's name, which may be in the current folder.
    """
    module, _, function = name.rpartition(":")
    file = Path(module).expanduser().absolute()
    if file.suffix == ".py" and not file.is_file():
        raise RulevecError(f"backbone must be a MODULE:FUNCTION that exists (no file {file})")
    sys.path.insert(0, str(file.parent if file.suffix == ".py" else Path.cwd()))
    try:
        found = _run_file(file) if file.suffix == ".py" else pkgutil.resolve_name(f"{module}:")
        make = attrgetter(function)(found)
    except (ValueError, ImportError, AttributeError) as error:
        raise RulevecError(f"backbone must be a MODULE:FUNCTION that exists ({error})") from error
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone = make() if callable(make) else None
    if not isinstance(backbone, torch.nn.Module):
        raise RulevecError(f"backbone: {name} must be a function that returns a torch.nn.Module")
    return backbone


def _run_file(file: Path) -> Any:
    """Run a file afresh, as a module.

    Python keeps modules by name, and would hand out one folder's files for another's. So neither
    this file nor those that it imports from its folder are kept.
    """
    known = set(sys.modules)
    try:
        return SimpleNamespace(**runpy.run_path(str(file)))
    finally:
        for name in sys.modules.keys() - known:
            package = name.partition(".")[0]
            beside = (file.parent / package).is_dir() or (file.parent / f"{package}.py").is_file()
            if beside and package not in known:
                del sys.modules[name]

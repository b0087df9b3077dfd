"""A user's own backbone, by the name of the function that makes it."""

import pkgutil
import sys
from pathlib import Path

import torch

from rulevec.arguments import public
from rulevec.errors import RulevecError


@public
def import_backbone(name: str, seed: int = 0) -> torch.nn.Module:
    """Call `MODULE:FUNCTION`, whose first weights then follow from `seed`.

    The module is sought in the current folder too, or given as the path of its file.
    """
    module, _, function = name.rpartition(":")
    file = Path(module).expanduser()
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), module)
    sys.path.insert(0, str(folder.resolve()))
    try:
        make = pkgutil.resolve_name(f"{module}:{function}")
    except (ValueError, ImportError, AttributeError) as error:
        raise RulevecError(f"backbone must be a MODULE:FUNCTION that exists ({error})") from error
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone = make() if callable(make) else None
    if not isinstance(backbone, torch.nn.Module):
        raise RulevecError(f"backbone: {name} must be a function that returns a torch.nn.Module")
    return backbone

"""Choosing the command, and turning mistakes into one line and exit status 2."""

import difflib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, make_dataclass
from typing import Annotated, Any

import tyro

import rulevec
from rulevec.cli.audit import Audit, Explain, Overlap, Show
from rulevec.cli.bench import Bench, Doctor, Reproduce
from rulevec.cli.data import Data, Generate, Pack
from rulevec.cli.fitting import Fitting
from rulevec.cli.output import tell
from rulevec.cli.pretrain import Finetune, Pretrain
from rulevec.cli.probe import Export, Probe, Project, Retrieval
from rulevec.cli.score import Compare, Report, Rerank, Score
from rulevec.cli.similar import Library, Similar
from rulevec.cli.solve import Apply, Embed, Merge, Solve
from rulevec.errors import RulevecError, RulevecWarning

GROUPS: dict[str, list[type[Any]]] = {
    "Answer tasks": [Solve, Apply, Merge],
    "Find related rules": [Similar, Embed, Library],
    "Check tasks": [Show, Explain, Audit, Overlap],
    "Judge any solver's answers": [Score, Compare, Rerank, Report],
    "Study embeddings": [Probe, Retrieval, Project, Export, Reproduce],
    "Train a model": [Finetune, Pretrain],
    "Look after data and the machine": [Data, Pack, Generate, Doctor, Bench],
}
COMMANDS = {command.__name__.lower(): command for group in GROUPS.values() for command in group}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a character of an id
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:  # also after --help, which exits
            sys.stdout.flush()
    except BrokenPipeError:  # the reader left, as `head` does; keep the final flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name in ("--version", "--help", "-h"):
        print(f"rulevec {rulevec.__version__}" if name == "--version" else _overview())
        return 0
    if name not in COMMANDS:
        (close,) = difflib.get_close_matches(name, COMMANDS, n=1, cutoff=0)
        tell(f"error: there is no command {name!r}; did you mean {close}? See rulevec --help")
        return 2
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    flags = COMMANDS[name]
    if "--help-all" in rest:
        rest = ["--help"]
    elif {"--help", "-h"} & set(rest) and issubclass(flags, Fitting):
        flags = _without_settings(flags)
    command = tyro.cli(flags, prog=f"rulevec {name}", args=rest, config=config)
    try:
        with warnings.catch_warnings(action="default", category=RulevecWarning):
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            command.run()
    except RulevecError as error:
        tell(f"error: {_with_flag(str(error), command)}")
        return 2
    except KeyboardInterrupt:
        kept = getattr(command, "out", None)
        resumes = kept and os.path.isdir(kept)
        tell("interrupted" + (f"; the same command resumes the work in {kept}" if resumes else ""))
        return 130
    return 0


def _without_settings(command: type[Any]) -> type[Any]:
    """Make a command whose help has one line in place of the many fitting settings."""
    line = "The fitting settings, such as --seed and --embed-steps, are listed by --help-all."
    hidden = [("settings", Annotated[None, tyro.conf.Suppress], None)]
    about = {"__doc__": f"{command.__doc__}\n\n{line}"}
    return make_dataclass(command.__name__, hidden, bases=(command,), namespace=about, frozen=True)


def _overview() -> str:
    lines = ["Learn a vector for an ARC task's rule, answer the task, and find similar rules."]
    for title, commands in GROUPS.items():
        lines += ["", title, *(f"  {c.__name__.lower():10} {c.__doc__}" for c in commands)]
    lines += ["", "Try: rulevec solve arc1/eval:27f8ce4f", "Flags: rulevec COMMAND --help"]
    return "\n".join(lines)


def _with_flag(message: str, command: Any) -> str:
    """Reword an error about a keyword so that it names the flag that the user typed."""
    groups = [command, *filter(is_dataclass, vars(command).values())]
    name, must, rest = message.partition(" must be ")
    is_flag = must and any(name == each.name for group in groups for each in fields(group))
    return f"--{name.replace('_', '-')}{must}{rest}" if is_flag else message

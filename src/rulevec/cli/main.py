"""Choosing the command, and turning mistakes into one line and exit status 2."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import tyro

import rulevec
from rulevec.cli.analysing import Export, Probe, Project, Retrieval
from rulevec.cli.applying import Apply
from rulevec.cli.auditing import Audit
from rulevec.cli.benching import Bench
from rulevec.cli.comparing import Overlap
from rulevec.cli.data import Data, Pack
from rulevec.cli.doctor import Doctor
from rulevec.cli.explaining import Explain
from rulevec.cli.fitting import Embed, Solve
from rulevec.cli.judging import Compare, Merge, Rerank, Score
from rulevec.cli.output import tell
from rulevec.cli.reporting import Report
from rulevec.cli.reproducing import Reproduce
from rulevec.cli.searching import Library, Similar
from rulevec.cli.training import Finetune, Pretrain
from rulevec.cli.viewing import Show
from rulevec.errors import RulevecError, RulevecWarning

COMMANDS: dict[str, Callable[..., Any]] = {
    "solve": Solve,
    "embed": Embed,
    "similar": Similar,
    "explain": Explain,
    "audit": Audit,
    "apply": Apply,
    "report": Report,
    "score": Score,
    "compare": Compare,
    "rerank": Rerank,
    "merge": Merge,
    "show": Show,
    "overlap": Overlap,
    "pretrain": Pretrain,
    "finetune": Finetune,
    "data": Data,
    "library": Library,
    "pack": Pack,
    "probe": Probe,
    "retrieval": Retrieval,
    "project": Project,
    "export": Export,
    "reproduce": Reproduce,
    "bench": Bench,
    "doctor": Doctor,
}

DESCRIPTION = """Learn a vector for an ARC task's rule, answer the task, and find similar rules.

Try: rulevec solve arc1/eval:27f8ce4f"""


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
    if arguments == ["--version"]:
        print(f"rulevec {rulevec.__version__}")
        return 0
    command = tyro.extras.subcommand_cli_from_dict(
        COMMANDS,
        prog="rulevec",
        description=DESCRIPTION,
        args=arguments or ["--help"],
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
    )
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


def _with_flag(message: str, command: Any) -> str:
    """The library names a keyword, where the user typed a flag."""
    groups = [command, *filter(is_dataclass, vars(command).values())]
    name, must, rest = message.partition(" must be ")
    is_flag = must and any(name == each.name for group in groups for each in fields(group))
    return f"--{name.replace('_', '-')}{must}{rest}" if is_flag else message

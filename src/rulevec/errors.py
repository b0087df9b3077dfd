"""Mistakes that a user can mend, doubts that a user should know of, and the words for them."""

import inspect
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class RulevecError(Exception):
    """Bad input or settings. The message is one line: the place, the cause and the remedy."""


class ArgumentError(RulevecError, TypeError):
    """An argument of the wrong type."""


class UnusableTasksError(RulevecError):
    """Not one of the given tasks can run. The caller knows where they came from."""


class DivergedError(RulevecError):
    """A fit whose loss or weights are no longer numbers. It fails its task, and no other."""


class RulevecWarning(UserWarning):
    """Input that was read, or work that was done, in a way that the user should know about."""


def warn(message: str) -> None:
    """The warning names the user's line, which called the outermost function of rulevec."""
    frames = traceback.walk_stack(inspect.currentframe())
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    ours = [level for level, package in enumerate(packages, 1) if package == "rulevec"]
    warnings.warn(message, RulevecWarning, stacklevel=ours[-1] + 1)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], most: int = 5, joint: str = ", ") -> str:
    """The first few of a list that a message names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return joint.join(names[:most]) + more


def first_line(error: BaseException) -> str:
    """torch's messages run over many lines, of which the first names the cause."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def at(place: str, joint: str = ": ") -> Iterator[None]:
    """Put `place` in front of the message of any error inside."""
    try:
        yield
    except RulevecError as error:
        raise RulevecError(f"{place}{joint}{error}") from error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ImportError as error:
        raise RulevecError(
            f"{error.name or extra} is not installed; install rulevec with its [{extra}] extra"
        ) from error

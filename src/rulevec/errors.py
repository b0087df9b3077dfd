"""The package's errors and warnings, and helpers for wording their messages."""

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
    """None of the given tasks can run. The caller adds where they came from."""


class DivergedError(RulevecError):
    """A fit's loss or weights became NaN or infinite. Only that task fails."""


class RulevecWarning(UserWarning):
    """Input that was read, or work that was done, in a way that the user should know about."""


def warn(message: str) -> None:
    """Issue a warning that points at the user's line which called rulevec."""
    frames = traceback.walk_stack(inspect.currentframe())
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    ours = [level for level, package in enumerate(packages, 1) if package == "rulevec"]
    warnings.warn(message, RulevecWarning, stacklevel=ours[-1] + 1)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], most: int = 5, joint: str = ", ") -> str:
    """List the first few names for a message, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return joint.join(names[:most]) + more


def first_line(error: BaseException) -> str:
    """Shorten an error to its first line, which in torch's long messages names the cause."""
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
    """Turn the failed import of an optional package into advice on which extra to install."""
    try:
        yield
    except ImportError as error:
        raise RulevecError(
            f"{error.name or extra} is not installed; install rulevec with its [{extra}] extra"
        ) from error

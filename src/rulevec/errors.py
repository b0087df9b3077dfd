"""The one error type for mistakes that a user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class RulevecError(Exception):
    """Bad input or settings. The message is one line: the place, the cause and the remedy."""


class UnusableTasksError(RulevecError):
    """Not one of the given tasks can run. The caller knows where they came from."""


class RulevecWarning(UserWarning):
    """Input that was read in a way that the user should know about."""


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

"""The error that users can fix, and the pieces its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

MAX_QUOTE_LENGTH = 60


class InputError(Exception):
    """Bad input or usage. The message says where, what, and what to change."""


class GateFailure(Exception):
    """A run's model did not meet its recipe's gates. `result` is the record of the run."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


class Incomparable(Exception):
    """Two runs' models cannot be scored on the same rows. It holds the reason."""


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs the '{extra}' extra. In a clone of hinctl, run: pip install '.[{extra}]'")


def check_format(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} has format {version}, from a newer hinctl. Upgrade hinctl.")


def quoted(value: object) -> str:
    """A user's value as it appears in a message: short, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= MAX_QUOTE_LENGTH else text[:MAX_QUOTE_LENGTH] + "...")


def listed(values: Iterable[object], limit: int = 12) -> str:
    shown = [quoted(value) for value in values]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a wrong one, or else all of them."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {quoted(by_folded[nearest[0]])}?"
    return f"Choose from {listed(by_folded.values())}." if by_folded else "There are none here."

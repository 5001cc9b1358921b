"""Checks on the options that several verbs share."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from hinctl.errors import InputError, quoted

MAX_SEED = 2**31 - 1
SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600}


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"--seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}.")


def check_count(option: str, count: int, minimum: int) -> None:
    if not isinstance(count, Integral) or count < minimum:
        raise InputError(f"{option} must be a whole number of at least {minimum}, not {count!r}.")


def parse_seconds(option: str, given: float | str | None) -> float | None:
    if given is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) *([smh]?)", str(given).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"{option} {quoted(given)} is not a length of time above 0. Write it as 90, 90s, 10m or 2h.")
    return float(match[1]) * SECONDS_IN[match[2]]


def options_given(**options: Any) -> list[str]:
    """The words of a command line for the options that are set."""
    words = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            words += [word for key in sorted(value) for word in (f"--{name}", f"{key}={value[key]}")]
        elif value:
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return words

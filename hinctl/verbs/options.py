"""Checks on the options that several verbs share."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hinctl.errors import InputError
from hinctl.schema.strict import first_problem

Settings = TypeVar("Settings", bound=BaseModel)

LARGEST_SEED = 2**31 - 1


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or not 0 <= seed <= LARGEST_SEED:
        raise InputError(f"--seed must be a whole number from 0 to {LARGEST_SEED}, not {seed!r}.")


def options_given(**options: Any) -> list[str]:
    """The words of a command line for the options that are set."""
    words = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            words += [word for key in sorted(value) for word in (f"--{name}", f"{key}={value[key]}")]
        elif value:
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return words


def parse_settings(model: type[Settings], given: Mapping[str, Any] | None, option: str = "--set ") -> Settings:
    try:
        return model.model_validate(dict(given or {}))
    except ValidationError as error:
        location, message = first_problem(error)
        raise InputError(f"{option}{location[0]}: {message}") from error

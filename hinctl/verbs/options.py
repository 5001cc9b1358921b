"""Checks on the options that several verbs share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hinctl.errors import InputError
from hinctl.schema.strict import first_problem

Settings = TypeVar("Settings", bound=BaseModel)

LARGEST_SEED = 2**31 - 1


def check_seed(seed: int) -> None:
    if not 0 <= seed <= LARGEST_SEED:
        raise InputError(f"--seed must be from 0 to {LARGEST_SEED}, not {seed}.")


def parse_settings(model: type[Settings], given: Mapping[str, Any] | None, option: str = "--set ") -> Settings:
    try:
        return model.model_validate(dict(given or {}))
    except ValidationError as error:
        location, message = first_problem(error)
        raise InputError(f"{option}{location[0]}: {message}") from error

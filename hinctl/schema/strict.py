"""The base of every model that users fill in, and its errors as sentences."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from hinctl.errors import InputError, quoted, suggestion

Location = tuple[str | int, ...]
Settings = TypeVar("Settings", bound=BaseModel)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(as_list, Name | list[Name])]


def invalid(message: str, *below: str | int) -> PydanticCustomError:
    """An error for a validator to raise; `below` leads from the model to the entry at fault."""
    return PydanticCustomError("invalid", "{message}", {"message": message, "below": below})


class Strict(BaseModel):
    """Refuses unknown names, and offers the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if isinstance(given, dict):
            names = [field.alias or name for name, field in cls.model_fields.items()]
            for name in given:
                if name not in names:
                    raise invalid(f"unknown setting {quoted(name)}. {suggestion(str(name), names)}", name)
        return given


def first_problem(error: ValidationError) -> tuple[Location, str]:
    """Where the first failure is, and what is wrong there."""
    problem = error.errors()[0]
    location = (*problem["loc"], *problem.get("ctx", {}).get("below", ()))
    if problem["type"] == "invalid":
        return location, problem["msg"]
    if problem["type"] == "missing":
        return location, "this setting is required. Add it."
    if problem["type"] in ("model_type", "dict_type"):
        return location, f"expected entries of the form 'name: value', not {quoted(problem['input'])}."
    return location, f"{problem['msg'].replace('Input', 'the value')}, not {quoted(problem['input'])}."


def parse_settings(model: type[Settings], given: Mapping[str, Any] | None, option: str = "--set ") -> Settings:
    try:
        return model.model_validate(dict(given or {}))
    except ValidationError as error:
        location, message = first_problem(error)
        raise InputError(f"{option}{location[0]}: {message}") from error

"""YAML files: reading one into a model with the line of every fault, and writing values for one.

Scalars stay text until a model asks for another type, so `no`, `007` and `5e-5` each mean what their place requires.
"""

import json
import math
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from hinctl.errors import InputError, quoted
from hinctl.schema.strict import Location, first_problem

Model = TypeVar("Model", bound=BaseModel)

MAX_ENTRIES = 200_000
MAX_LEVELS = 32
NULL_TAG, MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def inline(value: Any) -> str:
    """A text, list or mapping as YAML on one line, quoted wherever it has to be."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(name)}: {inline(entry)}" for name, entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w./]*", value) and yaml.safe_load(value) == value
    if is_plain or not isinstance(value, str):
        return value if is_plain else json.dumps(value)
    return yaml.safe_dump(value, allow_unicode=True, width=math.inf, default_style='"').strip()


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        try:
            root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{path}, line {line}: not valid YAML ({error.problem}). Indent with spaces, and quote odd text."
            ) from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not YAML text. Save it as UTF-8.") from error
        self.content = {} if root is None else self._plain(root, ())

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.content)
        except ValidationError as error:
            raise self.error(*first_problem(error)) from error

    def error(self, location: Location, message: str) -> InputError:
        known = (location[:length] for length in range(len(location), 0, -1))
        line = next((self._lines[place] for place in known if place in self._lines), 1)
        names = ".".join(part for part in location if isinstance(part, str))
        return InputError(f"{self.path}, line {line}" + (f" ({names})" if names else "") + f": {message}")

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._lines) > MAX_ENTRIES or len(location) > MAX_LEVELS:
            raise InputError(f"{self.path} has over {MAX_ENTRIES:,} entries or {MAX_LEVELS} levels. Check its aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        return node.value

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(location, "a name must be plain text. Put it in quotes.")
            place = (*location, key.value)
            earlier = self._lines.get(place)
            self._lines[place] = key.start_mark.line + 1
            if key.value in entries:
                raise self.error(place, f"{quoted(key.value)} is already given on line {earlier}. Keep one.")
            if key.tag == MERGE_TAG and isinstance(value, yaml.MappingNode):
                inherited |= self._plain(value, place)
            else:
                entries[key.value] = None if value.tag == NULL_TAG else self._plain(value, place)
        return inherited | entries

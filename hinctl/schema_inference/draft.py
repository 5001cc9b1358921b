"""A schema in the making, with the reason for each choice."""

from dataclasses import dataclass, field
from typing import Any

from hinctl.data.staging import Staged
from hinctl.schema.models import Table
from hinctl.schema.yaml_file import inline
from hinctl.schema_inference.profile import Profile

MAX_ALIGNED_WIDTH = 64
LEAK = "LEAK: "


@dataclass
class Choice:
    # As the schema would spell it: a type's name, a mapping, or a list of those.
    reading: Any
    why: str
    # The column can be read in two ways, and will be refused until the user says which.
    unsettled: bool = False
    # Worth a message as well as a comment.
    is_notable: bool = False

    @property
    def is_ignored(self) -> bool:
        return self.reading == "ignore"

    def setting(self, name: str) -> Any:
        return self.reading.get(name) if isinstance(self.reading, dict) else None


@dataclass(eq=False)
class Draft:
    """One table."""

    staged: Staged
    # What was given: a user's whole description, or only the source.
    given: Table
    # Settings other than `columns` that inference has made.
    settings: dict[str, Choice] = field(default_factory=dict)
    columns: dict[str, Choice] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.staged.name
        # Looking each name up refuses one that two columns have.
        self.profiles = {cells.name: Profile(self.staged[cells.name]) for cells in self.staged.columns}

    @property
    def is_open(self) -> bool:
        """Whether its columns are for inference to choose."""
        return self.given.columns is None

    @property
    def key(self) -> list[str]:
        chosen = self.settings["key"].reading if "key" in self.settings else self.given.key
        return [self.staged[name].name for name in ([chosen] if isinstance(chosen, str) else chosen)]

    def set_key(self, columns: list[str], why: str) -> None:
        self.settings["key"] = Choice(columns[0] if len(columns) == 1 else columns, why)

    def parents(self) -> list[str]:
        return [reading.ref for _, reading in self.table().readings if reading.ref]

    def is_ignored(self, column: str) -> bool:
        return column in self.columns and self.columns[column].is_ignored

    def is_leak(self, column: str) -> bool:
        return self.is_ignored(column) and self.columns[column].why.startswith(LEAK)

    def ordered_columns(self) -> dict[str, Choice]:
        return {name: self.columns[name] for name in self.profiles if name in self.columns}

    def table(self, settled_only: bool = False) -> Table:
        if not self.is_open:
            return self.given
        columns = {
            name: choice.reading
            for name, choice in self.ordered_columns().items()
            if not (settled_only and choice.unsettled)
        }
        settings = {name: choice.reading for name, choice in self.settings.items()}
        return Table.model_validate({**self.given.model_dump(exclude_defaults=True), **settings, "columns": columns})

    def yaml_lines(self) -> list[str]:
        given = {name: Choice(value, "") for name, value in self.given.model_dump(exclude_defaults=True).items()}
        columns = commented(self.ordered_columns(), indent=6)
        return [
            f"  {inline(self.name)}:  # {self.staged.count:,} rows",
            *commented(given | self.settings, indent=4),
            "    columns:" if columns else "    columns: {}",
            *columns,
        ]


def commented(choices: dict[str, Choice], indent: int) -> list[str]:
    entries = [
        (f"{' ' * indent}{inline(name)}: {inline(choice.reading)}", choice.why) for name, choice in choices.items()
    ]
    width = max((len(entry) for entry, why in entries if why and len(entry) <= MAX_ALIGNED_WIDTH), default=0)
    return [f"{entry:<{width}}  # {one_line(why)}" if why else entry for entry, why in entries]


def one_line(comment: str) -> str:
    """A line break in a user's name must not end the comment."""
    return "".join(char if char.isprintable() else " " for char in comment)

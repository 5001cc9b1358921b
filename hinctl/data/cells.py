"""One column of a staged table, and its cells as text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hinctl.errors import InputError, quoted

if TYPE_CHECKING:
    from hinctl.data.staging import Staged

# If this many cells contradict training's spelling, the whole file is taken to have another.
CELLS_TO_OUTVOTE = 10


@dataclass(frozen=True)
class Cells:
    table: "Staged"
    # As the source spells it.
    name: str
    sql: str
    dtype: str

    @property
    def is_list(self) -> bool:
        return self.dtype.endswith("]")

    @property
    def is_text(self) -> bool:
        return self.dtype == "VARCHAR"

    @property
    def text(self) -> str:
        return as_text(self.sql, self.dtype)

    def summary(self, aggregates: str, where: str = "true") -> tuple[Any, ...]:
        """Aggregates over the cells that are not empty and meet `where`."""
        rows = f"FROM {self.table.sql} WHERE {self.sql} IS NOT NULL AND ({where})"
        return self.table.workspace.row(f"SELECT {aggregates} {rows}")

    def any(self, condition: str) -> bool:
        """Whether a cell that is not empty meets `condition`. The scan stops at the first."""
        rows = f"FROM {self.table.sql} WHERE {self.sql} IS NOT NULL AND ({condition})"
        return bool(self.table.workspace.rows(f"SELECT 1 {rows} LIMIT 1"))

    def keeps_to_training(self, contradicts: str, is_ambiguous: str, spelling: str) -> bool:
        """Whether no cell `contradicts` training's spelling. A few that do must not change what the others mean."""
        (count,) = self.summary("count(*)", contradicts)
        if 0 < count < CELLS_TO_OUTVOTE and self.any(is_ambiguous):
            self.refuse(
                contradicts, f"is not spelt as in training ({spelling}), but other cells may be. Spell all alike."
            )
        return not count

    def error(self, message: str) -> InputError:
        return InputError(f"{self.table.source.label}, column {quoted(self.name)}: {message}")

    def refuse(self, condition: str, problem: str) -> None:
        """Raise if a cell that is not empty meets `condition`, naming the first such cell."""
        count, row, value = self.summary(f"count(*), min(rowid) + 1, arg_min({self.sql}::VARCHAR, rowid)", condition)
        if count:
            others = f" and {count - 1:,} more" if count > 1 else ""
            raise self.error(f"{quoted(value)} (data row {row}{others}) {problem}")


def as_text(value: str, dtype: str) -> str:
    """Keys and categories compare as text. A whole number prints alike whether it was stored as 1 or as 1.0."""
    if dtype == "VARCHAR":
        return value
    if dtype in ("DOUBLE", "FLOAT") or dtype.startswith("DECIMAL"):
        whole = f"CASE WHEN {value} = trunc({value}) THEN try_cast({value} AS HUGEINT)::VARCHAR END"
        return f"CASE WHEN NOT isnan({value}) THEN coalesce({whole}, {value}::VARCHAR) END"
    return f"{value}::VARCHAR"

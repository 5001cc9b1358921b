"""Keys and foreign keys."""

from dataclasses import dataclass

from hinctl.compiler.sql import literal
from hinctl.compiler.staging import Cells, Staged
from hinctl.errors import InputError, listed, quoted
from hinctl.schema.models import Reading

ROW_NUMBER = "(rowid + 1)::VARCHAR"


def joined_text(columns: list[Cells]) -> str:
    """Several columns as one text, distinct for distinct values, and NULL if any is missing."""
    if len(columns) == 1:
        return columns[0].text
    return " || '|' || ".join(f"replace(replace({cells.text}, '\\', '\\\\'), '|', '\\|')" for cells in columns)


def key_of(staged: Staged) -> str:
    return joined_text([staged[name] for name in staged.table.key]) if staged.table.key else ROW_NUMBER


def check_key(staged: Staged) -> None:
    if not staged.table.key:
        return
    database, key = staged.database, key_of(staged)
    faults = database.rows(
        f"""SELECT {key} AS key, count(*) OVER () FROM {staged.sql} GROUP BY key
        HAVING count(*) > 1 OR key IS NULL ORDER BY key NULLS FIRST LIMIT 1"""
    )
    if not faults:
        return
    value, count = faults[0]
    rows = database.rows(
        f"""SELECT rowid + 1, COLUMNS(* EXCLUDE unseen)::VARCHAR FROM {staged.sql}
        WHERE ({key}) {"IS NULL" if value is None else "= " + literal(value)} ORDER BY rowid LIMIT 2"""
    )
    place = f"{staged.source.label}, key {listed(staged.table.key)}"
    shown = "".join(f"\n  data row {row[0]}: {listed((cell or '' for cell in row[1:]), most=8)}" for row in rows)
    if value is None:
        raise InputError(f"{place}: a row has no key. Fill it in, or remove the row.{shown}")
    others = f" ({count:,} keys repeat)" if count > 1 else ""
    remedy = "Remove the copies, or choose a key that is unique."
    raise InputError(f"{place}: {quoted(value)} is the key of more than one row{others}. {remedy}{shown}")


@dataclass(frozen=True)
class ForeignKey:
    child: Staged
    column: str
    reading: Reading
    parent: Staged

    @property
    def cells(self) -> Cells:
        return self.child[self.column]

    @property
    def value(self) -> str:
        return self.cells.text

    @property
    def orphans(self) -> str:
        """A query for the `key` and `unseen` of each child row whose parent does not exist."""
        return f"""FROM (SELECT {self.value} AS key, unseen FROM {self.child.sql} WHERE key IS NOT NULL)
            ANTI JOIN (SELECT {key_of(self.parent)} AS key FROM {self.parent.sql}) USING (key)"""

    def count_orphans(self) -> tuple[int, str]:
        """How many values match no parent row, and the same in words, with examples."""
        count, examples = self.child.database.row(f"SELECT count(*), min(DISTINCT key, 3) FROM ({self.orphans})")
        matches = "value matches" if count == 1 else "values match"
        return count, f"{count:,} {matches} no key of table {quoted(self.parent.name)} ({listed(examples or [])})"

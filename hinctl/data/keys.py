"""Keys and foreign keys."""

from dataclasses import dataclass

from hinctl.data.cells import Cells
from hinctl.data.sql import literal, literals
from hinctl.data.staging import Staged
from hinctl.errors import InputError, listed, quoted
from hinctl.schema.models import Reading

# In a foreign key these mean no parent, unless a parent has such a key.
NULL_WORDS = ("NULL", "null", "NA", "N/A", "NaN", "nan", "None", "<NA>")
# pandas saves whole numbers with gaps as 1.0, 2.0.
WHOLE_NUMBER = r"-?\d+\.0+"
ROW_NUMBER = "(rowid + 1)::VARCHAR"


def joined(texts: list[str]) -> str:
    """Several texts as one text, distinct for distinct values, and NULL if any is missing."""
    if len(texts) == 1:
        return texts[0]
    return " || '|' || ".join(f"replace(replace({text}, '\\', '\\\\'), '|', '\\|')" for text in texts)


def key_of(staged: Staged) -> str:
    return joined([staged[name].text for name in staged.table.key]) if staged.table.key else ROW_NUMBER


def is_unique(columns: list[Cells]) -> bool:
    """Whether every row has its own value in these columns."""
    staged = columns[0].table
    text = joined([cells.text for cells in columns])

    def count() -> bool:
        return staged.workspace.value(f"SELECT count(DISTINCT {text}) FROM {staged.sql}") == staged.count

    return staged.remember(("unique", text), count)


def referring_text(cells: Cells, key: Cells | None) -> str:
    """A foreign key's text, as the parent's `key` would spell it."""
    return cells.table.remember(("referring", cells.sql, key), lambda: _referring_text(cells, key))


def _referring_text(cells: Cells, key: Cells | None) -> str:
    if not cells.is_text:
        return cells.text
    text = cells.sql
    is_null = f"{{}} IN ({literals(NULL_WORDS)})"
    if cells.any(is_null.format(text)) and not (key and key.any(is_null.format(key.text))):
        text = f"(CASE WHEN NOT {is_null.format(text)} THEN {text} END)"
    if _has_decimal_points(cells, key):
        text = f"(CASE WHEN {_is_whole(text)} THEN split_part({text}, '.', 1) ELSE {text} END)"
    return text


def _is_whole(text: str) -> str:
    return f"contains({text}, '.0') AND regexp_full_match({text}, '{WHOLE_NUMBER}')"


def _has_decimal_points(cells: Cells, key: Cells | None) -> bool:
    """Whether it says 1.0 for the key 1."""

    def look() -> bool:
        return cells.is_text and cells.any(_is_whole(cells.sql)) and not (key and key.any(_is_whole(key.text)))

    return cells.table.remember(("decimal points", cells.sql, key), look)


def check_key(staged: Staged, may_be_empty: bool = False) -> None:
    if not staged.table.key or is_unique([staged[name] for name in staged.table.key]):
        return
    workspace = staged.workspace
    key = key_of(staged)
    faults = workspace.rows(
        f"""SELECT {key} AS key, count(*) OVER () FROM {staged.sql} GROUP BY key
        HAVING count(*) > 1 {"AND key IS NOT NULL" if may_be_empty else "OR key IS NULL"}
        ORDER BY key NULLS FIRST LIMIT 1"""
    )
    if not faults:
        return
    value, count = faults[0]
    rows = workspace.rows(
        f"""SELECT rowid + 1, COLUMNS(*)::VARCHAR FROM {staged.sql}
        WHERE ({key}) {"IS NULL" if value is None else "= " + literal(value)} ORDER BY rowid LIMIT 2"""
    )
    place = f"{staged.source.label}, key {listed(staged.table.key)}"
    shown = "".join(f"\n  data row {row[0]}: {listed((cell or '' for cell in row[1:]), limit=8)}" for row in rows)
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
        keys: list[Cells | None] = [self.parent[name] for name in self.parent.table.key] or [None]
        own = [self.child[name] for name in (self.column, *self.reading.further)]
        return joined([referring_text(cells, key) for cells, key in zip(own, keys, strict=True)])

    @property
    def has_decimal_points(self) -> bool:
        key = self.parent.table.key
        return len(key) < 2 and _has_decimal_points(self.cells, self.parent[key[0]] if key else None)

    def of_parent(self, value: str) -> str:
        """SQL over the child for the parent's `value`."""
        values = f"SELECT {key_of(self.parent)} AS parent_key, {value} AS parent_value FROM {self.parent.sql}"
        return f"(SELECT parent_value FROM ({values}) WHERE parent_key = {self.value})"

    @property
    def orphans(self) -> str:
        """A query for the `key` and `unseen` of each child row whose parent does not exist."""
        return f"""FROM (SELECT {self.value} AS key, {self.child.unseen} AS unseen FROM {self.child.sql})
            ANTI JOIN (SELECT {key_of(self.parent)} AS key FROM {self.parent.sql}) USING (key) WHERE key IS NOT NULL"""

    def count_orphans(self) -> tuple[int, str]:
        """How many values match no parent row, and the same in words, with examples."""
        query = f"SELECT count(*), min(DISTINCT key, 3) FROM ({self.orphans})"
        count, examples = self.child.remember(query, lambda: self.child.workspace.row(query))
        matches = "value matches" if count == 1 else "values match"
        return count, f"{count:,} {matches} no key of table {quoted(self.parent.name)} ({listed(examples or [])})"

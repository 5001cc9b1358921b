"""Which rows are for training, validation and test, and which rows no stage may see before `evaluate`."""

from dataclasses import dataclass

from hinctl.data.cells import Cells
from hinctl.data.keys import ForeignKey, joined, key_of
from hinctl.data.kinship import ancestors, descendants
from hinctl.data.sql import literals
from hinctl.data.staging import Staged
from hinctl.data.store import PARTS
from hinctl.progress import log
from hinctl.schema.models import Split

SPELLINGS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}
SPARE_VALIDATION_SHARE = 0.2
PART_TYPE = f"ENUM({literals(PARTS)})"


@dataclass(frozen=True)
class Parts:
    """A table's split, as SQL."""

    staged: Staged
    split: Split
    # The text that a row is drawn by.
    identity: str
    # Whether several rows can have the same identity.
    is_grouped: bool = False

    def rows(self, where: str = "true") -> str:
        """A query for the rows that meet `where`, each with its `id`, `digest` and `part`, which may be NULL."""
        # SHA-1, unlike DuckDB's own hash, is the same in every release. Its hex digits are a fraction from 0 to 1.
        digest = f"sha1('{self.split.seed}:' || {self.identity})"
        digested = f"SELECT rowid::INT AS id, {digest} AS digest, * FROM {self.staged.sql} WHERE {where}"
        return f"SELECT {self._part()} AS part, * FROM ({digested})"

    def _part(self) -> str:
        train, valid, test = (f"'{part}'::{PART_TYPE}" for part in PARTS)
        if not self.split.column:
            first, second = fraction(self.split.random[0]), fraction(1 - self.split.random[2])
            return f"CASE WHEN digest < {first} THEN {train} WHEN digest < {second} THEN {valid} ELSE {test} END"
        cells = self.staged[self.split.column]
        part = named_part(cells)
        if self.staged.remember(("has validation rows", part), lambda: _has_validation_rows(cells)):
            return part
        return (
            f"CASE WHEN {part} = {train} AND digest < {fraction(SPARE_VALIDATION_SHARE)} THEN {valid} ELSE {part} END"
        )


def split_rows(target: Staged, split: Split, grouping: list[str], attributes: list[str]) -> Parts:
    """`grouping` is SQL for the texts of a row's group.

    `attributes` are a row's parsed values, which identify a row that has neither group nor key.
    """
    by_key = target.table.key or not attributes or split.copies == "apart"
    own = key_of(target) if by_key else f"to_json(row({', '.join(attributes)}))::VARCHAR"
    group = joined(grouping) if grouping else "NULL"
    return Parts(target, split, f"coalesce({group}, {own})", bool(split.group) or not by_key)


def named_part(cells: Cells) -> str:
    """The part that a cell of a split column names, or NULL."""
    cases = (f"WHEN lower({cells.text}) IN ({literals(SPELLINGS[part])}) THEN '{part}'::{PART_TYPE}" for part in PARTS)
    return f"CASE {' '.join(cases)} END"


def store_split(parts: Parts, label: Cells) -> None:
    """Create `parted`: each target row's `id`, `part`, whether it is `unseen`, its group, and its label's cell."""
    # The digest's second half is a draw of its own.
    unseen = f"CASE WHEN part = 'test' THEN digest[21:] < {fraction(parts.split.unseen)} ELSE false END"
    group = "('0x' || digest[:15])::BIGINT" if parts.is_grouped else "NULL::BIGINT"
    query = f"SELECT id, part, {unseen} AS unseen, {group} AS together, {label.sql} FROM ({parts.rows()})"
    parts.staged.workspace.run(f"CREATE OR REPLACE TEMP TABLE parted AS {query}")


def hide_unseen(target: Staged, foreign_keys: list[ForeignKey]) -> None:
    """Mark the unseen target rows, the parents that only they have, and all rows that descend from either."""
    for foreign_key in foreign_keys:
        foreign_key.child.unseen = foreign_key.parent.unseen = "false"
    target.unseen = "false"
    if not _hide(target, "SELECT id FROM parted WHERE unseen"):
        return
    joins = [(foreign_key.child.name, foreign_key.parent.name) for foreign_key in foreign_keys]
    family = set(descendants(target.name, joins))
    above = set(ancestors(target.name, joins)) - family
    _hide_descendants([target], foreign_keys, {target.name})
    # Rows of other tables, such as an account's payments, do not keep a parent in sight: they go with it.
    holding = [foreign_key for foreign_key in foreign_keys if foreign_key.child.name in family | above]
    parents = list(dict.fromkeys(key.parent for key in foreign_keys if key.parent.name in above))
    while hidden := [parent for parent in parents if _hide(parent, _only_of_unseen(parent, holding))]:
        _hide_descendants(hidden, foreign_keys, family | above)


def _only_of_unseen(parent: Staged, foreign_keys: list[ForeignKey]) -> str:
    """A query for its seen rows to which some rows refer, all of them unseen."""
    references = " UNION ALL ".join(
        f"SELECT {foreign_key.value} AS key, {foreign_key.child.unseen} AS unseen FROM {foreign_key.child.sql}"
        for foreign_key in foreign_keys
        if foreign_key.parent is parent
    )
    keys = f"SELECT key FROM ({references}) GROUP BY key HAVING bool_and(unseen)"
    return f"SELECT rowid FROM {parent.sql} WHERE NOT {parent.unseen} AND ({key_of(parent)}) IN ({keys})"


def _hide_descendants(parents: list[Staged], foreign_keys: list[ForeignKey], spared: set[str]) -> None:
    changed = list(parents)
    while changed:
        parent = changed.pop()
        for foreign_key in foreign_keys:
            child = foreign_key.child
            if foreign_key.parent is parent and child.name not in spared:
                hidden_keys = f"SELECT {key_of(parent)} FROM {parent.sql} WHERE {parent.unseen}"
                is_descendant = f"NOT {child.unseen} AND ({foreign_key.value}) IN ({hidden_keys})"
                if _hide(child, f"SELECT rowid FROM {child.sql} WHERE {is_descendant}"):
                    changed.append(child)


def _hide(staged: Staged, ids: str) -> int:
    """Add to a table's unseen rows, and return how many were added. Updating a flag in place is many times slower."""
    workspace = staged.workspace
    listing = f"{staged.sql}_unseen"
    if staged.unseen == "false":
        workspace.run(f"CREATE OR REPLACE TEMP TABLE {listing} (id BIGINT)")
    if added := workspace.value(f"INSERT INTO {listing} {ids}"):
        staged.unseen = f"(rowid IN (FROM {listing}))"
    return added


def fraction(share: float) -> str:
    """A text that `share` of all digests come before."""
    return "'g'" if share >= 1 else f"'{int(share * 16**10):010x}'"


def check_parts(cells: Cells) -> None:
    problem = "is not a part of a split. Write train, valid or test, or leave the cell empty."
    cells.refuse(f"{named_part(cells)} IS NULL", problem)


def _has_validation_rows(cells: Cells) -> bool:
    check_parts(cells)
    if cells.any(f"{named_part(cells)} = 'valid'"):
        return True
    log.info("%s marks no validation rows, so a fifth of the training rows serve for that.", cells.table.source.label)
    return False

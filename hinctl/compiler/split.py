"""Which target rows are for training, validation and test, and which rows no stage may see before `evaluate`."""

from hinctl.compiler.cells import Cells
from hinctl.compiler.keys import ForeignKey, joined, key_of
from hinctl.compiler.sql import double, literals
from hinctl.compiler.staging import Staged
from hinctl.graph.store import PARTS
from hinctl.progress import log
from hinctl.schema.models import Split

SPELLINGS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}
SPARE_VALIDATION_SHARE = 0.2
# One digest gives two independent draws from 0 to 1.
FIRST_DRAW, SECOND_DRAW = "(digest >> 32) / 4294967296", "(digest & 4294967295) / 4294967296"


def write_split(target: Staged, split: Split, attributes: list[str]) -> None:
    """Create `split(id, part, unseen)`. `attributes` are the row's parsed values, which identify a row with no key."""
    rows = assign_parts(target, split, _identity(target, split, attributes))
    target.database.run(
        f"""CREATE OR REPLACE TABLE split AS
        SELECT id, part, part = 'test' AND {SECOND_DRAW} < {double(split.unseen)} AS unseen FROM ({rows})"""
    )


def assign_parts(staged: Staged, split: Split, identity: str) -> str:
    """A query for the rows that are in a part: their `id`, `part`, `digest` and cells."""
    if split.column:
        part = _part_from_column(staged, split.column)
    else:
        train, valid = double(split.random[0]), double(1 - split.random[2])
        part = f"CASE WHEN {FIRST_DRAW} < {train} THEN 'train' WHEN {FIRST_DRAW} < {valid} THEN 'valid' ELSE 'test' END"
    # MD5, unlike DuckDB's own hash, is the same in every release.
    digested = (
        f"SELECT rowid::INT AS id, md5_number_lower('{split.seed}:' || {identity}) AS digest, * FROM {staged.sql}"
    )
    return f"FROM (SELECT ({part})::ENUM({literals(PARTS)}) AS part, * FROM ({digested})) WHERE part IS NOT NULL"


def hide_unseen(target: Staged, foreign_keys: list[ForeignKey]) -> None:
    """Mark the unseen target rows, and with them every row of another table that descends from one."""
    database = target.database
    # Inference may try several splits on the same staged tables.
    for staged in {target, *(link.child for link in foreign_keys)}:
        database.run(f"UPDATE {staged.sql} SET unseen = false WHERE unseen")
    marked = database.value(f"UPDATE {target.sql} SET unseen = true WHERE rowid IN (SELECT id FROM split WHERE unseen)")
    changed = [target] if marked else []
    while changed:
        parent = changed.pop()
        for link in foreign_keys:
            if link.parent is parent and link.child is not target:
                hidden_keys = f"SELECT {key_of(parent)} FROM {parent.sql} WHERE unseen"
                update = f"UPDATE {link.child.sql} SET unseen = true WHERE NOT unseen AND ({link.value}) IN"
                if database.value(f"{update} ({hidden_keys})"):
                    changed.append(link.child)


def named_part(cells: Cells) -> str:
    """The part that a cell of a split column names, or NULL."""
    cases = " ".join(f"WHEN lower({cells.text}) IN ({literals(SPELLINGS[part])}) THEN '{part}'" for part in PARTS)
    return f"CASE {cases} END"


def _identity(target: Staged, split: Split, attributes: list[str]) -> str:
    own = key_of(target) if target.table.key or not attributes else f"to_json(row({', '.join(attributes)}))::VARCHAR"
    return f"coalesce({joined([target[name].text for name in split.group])}, {own})" if split.group else f"({own})"


def _part_from_column(target: Staged, column: str) -> str:
    cells = target[column]
    part = named_part(cells)
    cells.refuse(f"{part} IS NULL", "is not a part of a split. Write train, valid or test, or leave the cell empty.")
    if target.database.value(f"SELECT count(*) FROM {target.sql} WHERE {part} = 'valid'"):
        return part
    note = "%s, column %r marks no validation rows, so a fifth of the training rows serve for that."
    target.remember(note, lambda: log.info(note, target.source.label, column))
    return f"CASE WHEN {part} = 'train' AND {FIRST_DRAW} < {SPARE_VALIDATION_SHARE} THEN 'valid' ELSE {part} END"

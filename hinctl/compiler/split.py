"""Which target rows are for training, validation and test, and which rows no stage may see before `evaluate`."""

from hinctl.compiler.keys import ForeignKey, joined_text, key_of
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


def write_split(target: Staged, split: Split, attributes: list[str]) -> None:
    """Create `split(id, part, unseen)`. `attributes` are the row's parsed values, which identify a row with no key."""
    database = target.database
    # One digest gives two independent draws. MD5, unlike DuckDB's own hash, is the same in every release.
    digest = f"md5_number_lower('{split.seed}:' || {_identity(target, split, attributes)})"
    first, second = "(digest >> 32) / 4294967296", "(digest & 4294967295) / 4294967296"
    if split.column:
        part = _part_from_column(target, split.column, first)
    else:
        train, valid = double(split.random[0]), double(1 - split.random[2])
        part = f"CASE WHEN {first} < {train} THEN 'train' WHEN {first} < {valid} THEN 'valid' ELSE 'test' END"
    database.run(
        f"""CREATE TABLE split AS
        SELECT id, part::ENUM({literals(PARTS)}) AS part, part = 'test' AND {second} < {double(split.unseen)} AS unseen
        FROM (SELECT id, digest, {part} AS part FROM (SELECT rowid::INT AS id, {digest} AS digest, * FROM {target.sql}))
        WHERE part IS NOT NULL"""
    )


def hide_unseen(target: Staged, foreign_keys: list[ForeignKey]) -> None:
    """Mark the unseen target rows, and with them every row of another table that descends from one."""
    database = target.database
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


def _identity(target: Staged, split: Split, attributes: list[str]) -> str:
    own = key_of(target) if target.table.key or not attributes else f"to_json(row({', '.join(attributes)}))::VARCHAR"
    return f"coalesce({joined_text([target[name] for name in split.group])}, {own})" if split.group else f"({own})"


def _part_from_column(target: Staged, column: str, draw: str) -> str:
    cells = target[column]
    cases = " ".join(f"WHEN lower({cells.text}) IN ({literals(SPELLINGS[part])}) THEN '{part}'" for part in PARTS)
    part = f"CASE {cases} END"
    cells.refuse(f"{part} IS NULL", "is not a part of a split. Write train, valid or test, or leave the cell empty.")
    if target.database.value(f"SELECT count(*) FROM {target.sql} WHERE {part} = 'valid'"):
        return part
    log.info("Column %r marks no validation rows, so a fifth of the training rows serve for that.", column)
    return f"CASE WHEN {part} = 'train' AND {draw} < {SPARE_VALIDATION_SHARE} THEN 'valid' ELSE {part} END"

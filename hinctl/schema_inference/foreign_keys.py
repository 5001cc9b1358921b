"""Which columns refer to other tables: as a database declares, or by their names and values."""

from dataclasses import dataclass

from hinctl.data.keys import joined, referring_text
from hinctl.data.sources.source import Declared
from hinctl.errors import listed
from hinctl.progress import log
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft

# The least share of a column's distinct values that must be keys of the parent, by how well its name points there.
MIN_CONTAINED = {3: 0.01, 2: 0.5, 1: 0.8, 0: 0.95}
# With no help from its name, a column of integers must be this varied, and reach this far into the parent's range.
MIN_DISTINCT_INTEGERS = 10
MIN_RANGE_COVERED = 0.5
MIN_DISTINCT_TEXTS = 3


@dataclass(frozen=True)
class Candidate:
    parent: Draft
    columns: list[str]
    # Of the child's distinct values: how many there are, and how many are keys of the parent.
    distinct: int
    found: int
    # The child's rows that have no parent, and some of their values.
    orphans: int
    examples: list[str]

    @property
    def contained(self) -> float:
        return self.found / self.distinct if self.distinct else 0.0

    def choice(self, why: str) -> Choice:
        reading: dict[str, object] = {"ref": self.parent.name}
        if self.columns[1:]:
            reading["with"] = self.columns[1:]
        why += f"; {self.found:,} of its {self.distinct:,} values are keys there"
        if self.orphans:
            reading["dangling"] = "keep"
            why += f", and {self.orphans:,} rows have no parent ({listed(self.examples)})"
        return Choice(reading, why)


def adopt_declared(draft: Draft, declared: Declared, parents: dict[str, Draft]) -> None:
    """`parents` are the tables of the same database, by their names in lower case."""
    for columns, parent_name, parent_columns in declared.foreign_keys:
        parent = parents.get(parent_name.casefold())
        if parent is None or not parent.key:
            continue
        targets = [parent.staged[name].name for name in parent_columns] or parent.key
        if sorted(targets) == sorted(parent.key):
            ordered = [draft.staged[columns[targets.index(name)]].name for name in parent.key]
            _add(draft, _measure(draft, ordered, parent), "declared")
        else:
            note = "%s.%s refers to %s by other columns than its key. To link them, join the two in 'sql'."
            log.warning(note, draft.name, columns[0], parent.name)


def infer_foreign_keys(draft: Draft, drafts: list[Draft], withheld: set[str]) -> None:
    parents = [parent for parent in drafts if len(parent.key) == 1 and not parent.given.edge]
    for column, profile in draft.profiles.items():
        if column in draft.columns or column in withheld or not profile.is_plain:
            continue
        if found := _by_name(draft, column, parents):
            _add(draft, found, "its name points there")
        elif found := _by_values(draft, column, parents):
            _add(draft, found, f"only its values point to {found.parent.name}, so check it")
            draft.columns[column].is_notable = True


def infer_composite_foreign_keys(draft: Draft, drafts: list[Draft]) -> None:
    """A table that has every column of another's composite key, and more rows than one for each, refers to it."""
    by_name = {names.squashed(column): column for column in draft.profiles}
    for parent in drafts:
        columns = [by_name.get(names.squashed(column), "") for column in parent.key]
        if parent is draft or len(columns) < 2 or not all(columns) or sorted(columns) == sorted(draft.key):
            continue
        candidate = _measure(draft, columns, parent)
        if candidate.contained >= MIN_CONTAINED[0] and "edge" not in parent.settings and not parent.given.edge:
            _add(draft, candidate, "it has the columns of that key")


def _add(draft: Draft, candidate: Candidate, why: str) -> None:
    column = candidate.columns[0]
    choice = candidate.choice(why)
    if earlier := draft.columns.get(column):
        readings = earlier.reading if isinstance(earlier.reading, list) else [earlier.reading]
        choice = Choice([*readings, choice.reading], f"{earlier.why}; {choice.why}")
    draft.columns[column] = choice


def _by_name(draft: Draft, column: str, parents: list[Draft]) -> Candidate | None:
    ranked = []
    for parent in parents:
        match = names.name_match(column, parent.name, parent.key[0])
        if parent is draft and names.is_own_id(column, draft.name):
            continue
        if parent is draft and names.SUPERIOR.search(names.squashed(column)):
            match = max(match, 1)
        if match and (draft.key != [column] or _key_may_refer(draft, column, parent, match)):
            candidate = _measure(draft, [column], parent)
            is_untestable = match == 3 and not (candidate.distinct and parent.staged.count) and names.is_id_like(column)
            if candidate.contained >= MIN_CONTAINED[match] or is_untestable:
                # Of two tables keyed by the same id, the one that it is named for is the parent.
                is_own_id = names.is_own_id(parent.key[0], parent.name)
                ranked.append(((match, is_own_id, candidate.contained, parent.staged.count), candidate))
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _key_may_refer(draft: Draft, column: str, parent: Draft, match: int) -> bool:
    """A key is also a foreign key in a table that extends another, and never when it is the table's own id."""
    if parent is draft or names.is_own_id(column, draft.name):
        return False
    is_larger = (parent.staged.count, draft.name) > (draft.staged.count, parent.name)
    return match == 3 or names.is_own_id(parent.key[0], parent.name) or is_larger


def _by_values(draft: Draft, column: str, parents: list[Draft]) -> Candidate | None:
    """Small integers lie within most keys by chance, so they count only in a column that is named as an id."""
    profile = draft.profiles[column]
    if draft.key == [column] or (profile.is_number and not (profile.is_integer and names.is_id_like(column))):
        return None
    if profile.distinct < (MIN_DISTINCT_INTEGERS if profile.is_integer else MIN_DISTINCT_TEXTS) or profile.is_date:
        return None
    fitting = []
    for parent in parents:
        key = parent.profiles[parent.key[0]]
        if key.is_integer != profile.is_integer or profile.distinct * MIN_CONTAINED[0] > key.rows:
            continue
        if profile.is_integer:
            reach, extent = (
                side.cells.summary(f"max(try_cast({side.cells.sql} AS DOUBLE))")[0] for side in (profile, key)
            )
            if parent is draft or reach < MIN_RANGE_COVERED * extent:
                continue
        if (candidate := _measure(draft, [column], parent)).contained >= MIN_CONTAINED[0]:
            fitting.append(candidate)
    return fitting[0] if len(fitting) == 1 else None


def _measure(draft: Draft, columns: list[str], parent: Draft) -> Candidate:
    child = draft.staged
    keys = [parent.staged[name] for name in parent.key]
    value = joined([referring_text(child[name], key) for name, key in zip(columns, keys, strict=True)])
    distinct, found, orphans, examples = child.workspace.row(
        f"""SELECT count(*), count(*) FILTER (found), sum(rows) FILTER (NOT found), min(key, 3) FILTER (NOT found)
        FROM (SELECT key, rows, key IN (SELECT {joined([key.text for key in keys])} AS parent FROM {parent.staged.sql}
            WHERE parent IS NOT NULL) AS found
        FROM (SELECT {value} AS key, count(*) AS rows FROM {child.sql} WHERE key IS NOT NULL GROUP BY key))"""
    )
    return Candidate(parent, columns, distinct, found, orphans or 0, examples or [])

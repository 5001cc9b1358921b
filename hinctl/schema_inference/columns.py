"""What type a column is, or why it is better left out."""

import re
from collections.abc import Callable
from itertools import groupby

from hinctl.columns import COLUMN_TYPES
from hinctl.columns.duration import CLOCK
from hinctl.columns.sets import items, listing
from hinctl.data.cells import Cells
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import likeliest_mark, unreadable
from hinctl.data.sql import literal
from hinctl.errors import InputError, listed, quoted
from hinctl.schema.models import Reading
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft
from hinctl.schema_inference.profile import Profile

# Above this share of distinct values, a value is rarely met twice and teaches nothing.
ALL_DIFFERENT = 0.9
# A column with more distinct values than this holds things, such as people, and not properties.
ENTITY_VALUES = 100
MIN_ROWS_TO_JUDGE = 20
PROSE_WORDS = 5
# The least share of cells in which a separator must stand. Commas and semicolons are also punctuation.
SEPARATORS = {"|": 0.01, ";": 0.05, ",": 0.2}
# Up to this share of odd cells, a column is still numbers.
MAX_ODD_CELLS = 0.05
# With no more distinct values than this, a column that is not plainly numbers loses least as a category.
FEW_VALUES = 40
ADDRESS = r"(?i)^(https?://|www\.|ftp://)|^[^@ ]+@[^@ ]+\.\w+$"


def choose_type(profile: Profile) -> Choice:
    rules: list[Callable[[Profile], Choice | None]] = [_useless, _listed, _id, _date, _number, _address, _separated]
    return next((choice for rule in rules if (choice := rule(profile))), None) or _words_or_category(profile)


def share_node_types(drafts: list[Draft]) -> None:
    """Columns that hold the same things share nodes: actor_1 and actor_2, or user_id in several tables."""
    tables = {draft.name for draft in drafts}
    entities = [
        (names.family(column), draft, column)
        for draft in drafts
        for column, choice in draft.columns.items()
        if choice.reading == "category" or choice.setting("type") == "category"
    ]

    def group(entry: tuple[str, Draft, str]) -> tuple[str, str]:
        family, draft, column = entry
        return family, "" if names.is_id_like(column) else draft.name

    for (family, _), entries in groupby(sorted(entities, key=group), group):
        members = [(draft, column) for _, draft, column in entries]
        is_id = names.is_id_like(members[0][1])
        name = re.sub(r"(?<=.)_(id|name)$", "", family)
        if name and name not in (*tables, *names.ID_WORDS) and (is_id or _overlap(members)):
            is_entity = any(draft.columns[column].setting("entity") for draft, column in members)
            for draft, column in members:
                draft.columns[column].reading = {"type": "category", "as": name} | _entity_if(is_entity)


def find_separator(cells: Cells) -> str | None:
    """The mark between a cell's items, if splitting there leaves fewer distinct things than the cells are."""
    for sep, min_share in SEPARATORS.items():
        if not cells.any(f"contains({cells.text}, {literal(sep)})"):
            continue
        share, whole = cells.summary(f"avg(contains({cells.text}, {literal(sep)})::INT), count(DISTINCT {cells.text})")
        distinct, words = _item_counts(cells, sep)
        if share >= min_share and (sep == "|" or (distinct <= whole and words <= 3 and _items_move(cells, sep))):
            return sep
    return None


def _items_move(cells: Cells, sep: str) -> bool:
    """In a list an item may come first or later. In "Paris, France" or "No, never" each part keeps its place."""
    pieces = f"list_transform(string_split({cells.text}, {literal(sep)}), lambda item: trim(item))"
    rows = f"FROM (SELECT {pieces} AS pieces FROM {cells.table.sql})"
    moving = f"SELECT pieces[1] {rows} INTERSECT SELECT unnest(pieces[2:]) {rows}"
    firsts, moved = cells.table.workspace.row(
        f"SELECT count(DISTINCT pieces[1]), (SELECT count(*) FROM ({moving})) {rows}"
    )
    return moved >= 0.2 * firsts


def _item_counts(cells: Cells, sep: str | None) -> tuple[int, float]:
    return cells.table.workspace.row(
        f"""SELECT count(DISTINCT item), coalesce(avg(len(string_split(item, ' '))), 0)
        FROM (SELECT unnest({items(cells, sep)}) AS item FROM {cells.table.sql})"""
    )


def _overlap(members: list[tuple[Draft, str]]) -> bool:
    staged = members[0][0].staged
    first, *others = (f"SELECT {draft.staged[column].text} AS value FROM {staged.sql}" for draft, column in members)
    # Small sets of values, such as yes and no, overlap without being the same things.
    shared = (staged.workspace.value(f"SELECT count(value) FROM ({first} INTERSECT {other})") for other in others)
    return bool(others) and all(count > 5 for count in shared)


def _entity_if(is_entity: bool) -> dict[str, bool]:
    return {"entity": True} if is_entity else {}


def _parsed_as(type_name: str, profile: Profile, why: str) -> Choice:
    try:
        COLUMN_TYPES[type_name].atomize(profile.cells, Reading(type=type_name))
    except InputError as error:
        problem = str(error).partition(f"{quoted(profile.name)}: ")[2]
        return Choice(type_name, f"TO SETTLE: {problem}", unsettled=True, is_notable=True)
    return Choice(type_name, why)


def _useless(profile: Profile) -> Choice | None:
    if (not profile.is_plain and not profile.cells.is_list) or profile.every(r'(?s)\[?\{["\x27].*\}\]?'):
        return Choice("ignore", "nested values or bytes; unpack them with 'sql'")
    if not profile.cells.any(is_present(profile.cells)) and profile.distinct < 2:
        return Choice("ignore", "empty")
    if profile.is_constant and profile.filled == profile.rows > 1:
        return Choice("ignore", "the same in every row")
    return None


def _listed(profile: Profile) -> Choice | None:
    cells = profile.cells
    if not cells.is_list and not profile.every(r"(?s)\[.*\]"):
        return None
    is_float = "FLOAT" in cells.dtype or "DOUBLE" in cells.dtype
    has_fractions = cells.any(rf"regexp_matches({cells.sql}::VARCHAR, '\d\.\d*[1-9]')") or is_float
    if has_fractions and not (vector := _parsed_as("vector", profile, "lists of numbers, all as long")).unsettled:
        return vector
    if not cells.is_list and cells.any(f"{listing(cells)} IS NULL"):
        return None
    distinct, _ = _item_counts(cells, None)
    return Choice({"type": "set"} | _entity_if(distinct > ENTITY_VALUES), f"lists of {distinct:,} distinct items")


def _id(profile: Profile) -> Choice | None:
    if not names.is_id_like(profile.name) or (profile.is_number and not profile.is_integer):
        return None
    if profile.variety > ALL_DIFFERENT:
        return Choice("ignore", f"an id: {profile.distinct:,} values in {profile.filled:,} cells")
    return Choice({"type": "category", "entity": True}, f"{profile.distinct:,} ids of something that has no table here")


def _date(profile: Profile) -> Choice | None:
    # 20240131 is a date only if its name says so.
    if (profile.is_number and not re.search("date|day", profile.name.casefold())) or not profile.is_date:
        return None
    return _parsed_as("date", profile, "every value is a date")


def _number(profile: Profile) -> Choice | None:
    if not profile.is_number:
        return _duration(profile) or _number_with_gaps(profile)
    if profile.is_integer and _is_code(profile):
        return None
    return _parsed_as("number", profile, "every value is a number")


def _duration(profile: Profile) -> Choice | None:
    is_duration = profile.every(CLOCK) and profile.distinct > FEW_VALUES
    return Choice("duration", "every value is a time") if is_duration else None


def _number_with_gaps(profile: Profile) -> Choice | None:
    cells = profile.cells
    if not cells.is_text or profile.share(rf"regexp_matches({cells.sql}, '^\PL*$')") < 1 - MAX_ODD_CELLS:
        return None
    odd, examples = cells.summary(f"count(*), min(DISTINCT {cells.sql}, 3)", unreadable(cells, likeliest_mark(cells)))
    if odd > MAX_ODD_CELLS * profile.filled or profile.distinct <= FEW_VALUES or _is_code(profile):
        return None
    why = f"numbers, but for {odd:,} cells ({listed(examples)}), which count as missing"
    return Choice({"type": "number", "invalid": "missing"}, why, is_notable=True)


def _is_code(profile: Profile) -> bool:
    padded = rf"regexp_matches({profile.cells.text}, '^0\d')"
    return bool(names.CODE.search("_".join(names.words(profile.name)))) or profile.cells.any(padded)


def _address(profile: Profile) -> Choice | None:
    if profile.share(f"regexp_matches({profile.cells.text}, '{ADDRESS}')") > 0.9:
        return Choice("ignore", "web or e-mail addresses")
    return None


def _separated(profile: Profile) -> Choice | None:
    if not (sep := find_separator(profile.cells)):
        return None
    distinct, words = _item_counts(profile.cells, sep)
    reading = {"type": "set", "sep": sep} | _entity_if(distinct > ENTITY_VALUES)
    why = f"{distinct:,} distinct items between {sep!r}"
    # Rare phrases still share words. Names do too, but theirs say nothing, and start with capitals.
    is_lower_case = rf"regexp_matches({profile.cells.text}, '^\p{{Ll}}')"
    if distinct > ENTITY_VALUES and words > 1.2 and profile.share(is_lower_case) > 0.5:
        return Choice([reading, "text"], why + ", which share words")
    return Choice(reading, why)


def _words_or_category(profile: Profile) -> Choice:
    counts = f"{profile.distinct:,} values in {profile.filled:,} cells"
    is_varied = profile.variety > ALL_DIFFERENT and profile.filled >= MIN_ROWS_TO_JUDGE
    if (is_varied and profile.words >= 1.5) or (profile.words >= PROSE_WORDS and profile.variety > 0.2):
        return Choice("text", f"{counts}, of {profile.words:.1f} words each")
    if is_varied:
        return Choice("ignore", f"nearly all different: {counts}")
    return Choice({"type": "category", "entity": True} if profile.distinct > ENTITY_VALUES else "category", counts)

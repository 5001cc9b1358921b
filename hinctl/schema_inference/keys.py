"""Which columns identify a table's rows."""

from collections.abc import Iterator

from hinctl.data.keys import is_unique
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Draft
from hinctl.schema_inference.profile import Profile

MAX_KEY_COLUMNS = 4
# A column named as the table's id, and this varied, is meant to be its key even if a few values repeat.
NEARLY_UNIQUE = 0.5
# In fewer rows, any column may be unique by chance.
MIN_ROWS_FOR_CHANCE = 20


def infer_single_key(draft: Draft, others: list[Draft], withheld: set[str]) -> None:
    usable = [profile for profile in draft.profiles.values() if profile.is_plain and profile.name not in withheld]
    own_ids = [profile for profile in usable if _is_own_id(profile, draft)]
    for profile in own_ids:
        if profile.is_unique:
            return draft.set_key([profile.name], "unique, and named as this table's id")
    for profile in own_ids:
        # Other tables rely on it, so its repeats are a fault to report and not a reason to look further.
        if profile.variety >= NEARLY_UNIQUE and _is_referred_to(profile, draft, others):
            return draft.set_key([profile.name], "named as this table's id, but some values repeat or are missing")
    for profile in usable:
        is_first = profile.name == next(iter(draft.profiles))
        if _shares_its_name(profile, others) and (is_first or names.is_id_like(profile.name)) and profile.is_unique:
            if not _is_pair_table(draft):
                return draft.set_key([profile.name], "unique, and another table has a column of this name")
        elif is_first and not _is_pair_table(draft) and (why := _reason_to_be_key(profile, draft, others)):
            return draft.set_key([profile.name], why)
    return None


def infer_composite_key(draft: Draft, withheld: set[str]) -> None:
    """Foreign keys and ids, perhaps with a counter or a date, that are unique together."""
    for columns in _combinations(draft, withheld):
        if 2 <= len(columns) <= MAX_KEY_COLUMNS and is_unique([draft.staged[name] for name in columns]):
            return draft.set_key(columns, "unique together")
    return None


def _combinations(draft: Draft, withheld: set[str]) -> Iterator[list[str]]:
    usable = [profile for profile in draft.profiles.values() if profile.name not in withheld]
    complete = [profile for profile in usable if profile.filled == profile.rows]
    ids = [profile.name for profile in complete if profile.name in draft.columns or names.is_id_like(profile.name)]
    leading = list(draft.profiles)[:MAX_KEY_COLUMNS]
    counters = [
        profile.name for profile in complete if profile.name in leading and (profile.is_integer or profile.is_date)
    ]
    for length in range(2, MAX_KEY_COLUMNS + 1):
        if set(leading[:length]) <= {*ids, *counters} and leading[0] in ids:
            yield leading[:length]
    yield ids


def _reason_to_be_key(first: Profile, draft: Draft, others: list[Draft]) -> str | None:
    if not first.is_unique:
        return None
    if names.is_id_like(first.name) or _is_referred_to(first, draft, others):
        return "the first column: unique, and named or used as an id"
    if first.name == "column1" and first.is_integer and first.cells.table.table.header is True:
        return "a first column with no name, as pandas saves its index"
    if first.is_integer:
        low, high = first.cells.summary(
            f"min(try_cast({first.cells.sql} AS DOUBLE)), max(try_cast({first.cells.sql} AS DOUBLE))"
        )
        is_counter = low in (0, 1) and high - low + 1 == first.rows and first.rows >= MIN_ROWS_FOR_CHANCE
        return "the first column, which numbers the rows" if is_counter else None
    is_code = not first.is_number and not first.is_date and first.words < 1.5
    return "the first column: a unique code" if is_code else None


def _is_pair_table(draft: Draft) -> bool:
    """In a short table of pairs one end may be unique by chance."""
    return len(draft.profiles) <= 3 and sum(map(names.is_id_like, draft.profiles)) == 2


def _is_own_id(profile: Profile, draft: Draft) -> bool:
    """actor_id in movie_actor is the actor's id, whether or not there is a table of actors."""
    stem = names.id_stem(profile.name)
    is_an_end = _is_pair_table(draft) and stem and stem not in names.table_forms(draft.name)
    return names.is_own_id(profile.name, draft.name) and not is_an_end


def _is_referred_to(profile: Profile, draft: Draft, others: list[Draft]) -> bool:
    columns = [(other.name, column) for other in others for column in other.profiles]
    matches = [(names.name_match(column, draft.name, profile.name), table, column) for table, column in columns]
    return any(match == 3 or (match == 2 and not names.is_own_id(column, table)) for match, table, column in matches)


def _shares_its_name(profile: Profile, others: list[Draft]) -> bool:
    name = names.squashed(profile.name)
    return name != "name" and any(names.squashed(column) == name for other in others for column in other.profiles)

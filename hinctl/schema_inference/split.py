"""How to split the target table: by a column that says, or at random with repeated entities kept together."""

from hinctl.data.split import named_part
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft
from hinctl.schema_inference.profile import Profile

# A column that identifies entities is mostly distinct, and rows that share a value of it mostly agree elsewhere.
MIN_VARIETY = 0.5
MIN_AGREEMENT = 0.75
# The table's own id groups its rows even if they differ, as visits of a patient do, given this many of them.
MIN_GROUPS = 50
MIN_SHARE_OF_COPIES = 0.01


def find_split_column(draft: Draft, label: str | None) -> str | None:
    for name, profile in draft.profiles.items():
        part = named_part(profile.cells)
        if name != label and not profile.cells.any(f"{part} IS NULL") and profile.cells.any(f"{part} = 'train'"):
            return name
    return None


def infer_random_split(draft: Draft, label: str) -> Choice | None:
    """Settings other than the defaults. Neither the label nor a leak of it has any say."""
    others = [
        profile
        for name, profile in draft.profiles.items()
        if name != label and not draft.is_leak(name) and [name] != draft.key and not profile.is_constant
    ]
    found = []
    for profile in others:
        is_own_id = names.is_own_id(profile.name, draft.name) and profile.distinct >= MIN_GROUPS
        is_measure = (profile.is_number or profile.is_date) and not names.is_id_like(profile.name)
        if not profile.is_plain or is_measure or not (0 if is_own_id else MIN_VARIETY) < profile.variety < 1:
            continue
        agreements = [
            f"(min({other.cells.text}) IS NOT DISTINCT FROM max({other.cells.text}))::INT"
            for other in others
            if other is not profile
        ]
        share = f"({' + '.join(agreements) or 0}) / {max(1, len(agreements))}"
        value = profile.cells.text
        repeats, agreement = draft.staged.workspace.row(
            f"""SELECT count(*), avg(share) FROM (SELECT {share} AS share FROM {draft.staged.sql}
            WHERE {value} IS NOT NULL GROUP BY {value} HAVING count(*) > 1)"""
        )
        if is_own_id or (agreement >= MIN_AGREEMENT and len(agreements) > 1):
            why = f"{repeats:,} values of it repeat, in rows that agree on {agreement:.0%} of the other columns"
            found.append(((is_own_id, round(agreement, 6)), Choice({"group": profile.name}, why)))
    if found:
        return max(found, key=lambda entry: entry[0])[1]
    return _copies(draft, [profile for profile in others if not draft.is_ignored(profile.name)])


def _copies(draft: Draft, attributes: list[Profile]) -> Choice | None:
    """Rows with the same attributes are copies if they are few, and a coincidence if the table has few kinds of row."""
    columns = [profile for profile in attributes if profile.filled == profile.rows or not draft.key]
    count = draft.staged.count
    if not columns:
        return None
    hashed = f"hash({', '.join(profile.cells.text for profile in columns)})"
    distinct = draft.staged.workspace.value(f"SELECT count(DISTINCT {hashed}) FROM {draft.staged.sql}")
    if distinct < MIN_VARIETY * count:
        is_too_coarse = not draft.key and distinct < 10 * MIN_GROUPS
        return Choice({"copies": "apart"}, f"its rows are of only {distinct:,} kinds") if is_too_coarse else None
    if draft.key and count - distinct >= max(2, MIN_SHARE_OF_COPIES * count):
        why = f"{count - distinct:,} rows are copies of another but for the key"
        return Choice({"group": [profile.name for profile in columns]}, why)
    return None

"""How to split the target table: by a column that says, or at random with repeated entities kept together."""

from hinctl.compiler.keys import joined
from hinctl.compiler.split import named_part
from hinctl.inference import names
from hinctl.inference.draft import Choice, Draft

# A column that identifies entities is mostly distinct, and rows that share a value of it mostly agree elsewhere.
LEAST_VARIETY = 0.5
LEAST_AGREEMENT = 0.75


def find_split_column(draft: Draft, label: str) -> str | None:
    for name, profile in draft.profiles.items():
        part = named_part(profile.cells)
        if name != label and not profile.cells.any(f"{part} IS NULL") and profile.cells.any(f"{part} = 'train'"):
            return name
    return None


def infer_group(draft: Draft, label: str) -> Choice | None:
    others = [
        each for name, each in draft.profiles.items() if name != label and [name] != draft.key and not each.is_constant
    ]
    found = []
    for profile in others:
        is_own_id = names.is_own_id(profile.name, draft.name)
        is_measure = (profile.is_number or profile.is_date) and not names.is_id_like(profile.name)
        if not profile.is_plain or is_measure or not (0 if is_own_id else LEAST_VARIETY) < profile.variety < 1:
            continue
        agreements = [
            f"(min({other.cells.text}) IS NOT DISTINCT FROM max({other.cells.text}))::INT"
            for other in others
            if other is not profile
        ]
        share, value = f"({' + '.join(agreements) or 0}) / {max(1, len(agreements))}", profile.cells.text
        repeats, agreement = draft.staged.database.row(
            f"""SELECT count(*), avg(share) FROM (SELECT {share} AS share FROM {draft.staged.sql}
            WHERE {value} IS NOT NULL GROUP BY {value} HAVING count(*) > 1)"""
        )
        if is_own_id or (agreement >= LEAST_AGREEMENT and len(agreements) > 1):
            why = f"{repeats:,} values of it repeat, in rows that agree on {agreement:.0%} of the other columns"
            found.append(((is_own_id, round(agreement, 6)), Choice({"group": profile.name}, why)))
    if found:
        return max(found, key=lambda each: each[0])[1]
    return _copies(
        draft, [each.name for each in others if each.filled == each.rows and not draft.is_ignored(each.name)]
    )


def _copies(draft: Draft, columns: list[str]) -> Choice | None:
    """Rows that are the same but for their keys. Without a key, such rows stay together anyway."""
    if not draft.key or not columns:
        return None
    staged = draft.staged
    distinct = staged.database.value(
        f"SELECT count(DISTINCT hash({joined([staged[name].text for name in columns])})) FROM {staged.sql}"
    )
    if LEAST_VARIETY * staged.count <= distinct < staged.count:
        return Choice({"group": columns}, f"{staged.count - distinct:,} rows are copies of another but for the key")
    return None

"""Which tables are only pairs, so that their rows are better edges than nodes."""

from hinctl.data.spelling.numbers import parse_number
from hinctl.errors import InputError, quoted
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft


def infer_edge_table(draft: Draft) -> None:
    """Two references, or one and a category, with at most a positive number beside them. Anything more needs nodes."""
    used = {name: choice for name, choice in draft.ordered_columns().items() if not choice.is_ignored}
    ends = [name for name, choice in used.items() if _is_end(choice)]
    rest = [name for name in used if name not in ends]
    anchored = any(used[name].setting("ref") or names.is_id_like(name) for name in ends)
    extends_another = len(draft.key) == 1 and draft.key[0] in ends
    if len(ends) != 2 or not anchored or extends_another:
        return
    if len(rest) > 1 or not all(_is_weight(draft, name) for name in rest):
        return
    # With an id of its own, or a mere category at one end, a row may be a thing and its number a property.
    is_plainly_pairs = len(draft.key) != 1 and all(used[name].setting("ref") or names.is_id_like(name) for name in ends)
    if rest and not is_plainly_pairs and not names.WEIGHT.search(rest[0].casefold()):
        return
    draft.settings["edge"] = Choice(ends, "its rows only pair these two")
    if rest:
        draft.settings["weight"] = Choice(rest[0], "the one other column, and always above 0")
        del draft.columns[rest[0]]


def make_edge_table(draft: Draft, is_referred_to: bool) -> None:
    """For a table whose links are to be predicted. What else its rows hold would be unknown for a new pair."""
    columns = draft.ordered_columns()
    candidates = [name for name, choice in columns.items() if _is_end(choice)]
    references = [name for name in candidates if columns[name].setting("ref")]
    identifiers = [name for name in candidates if name in references or names.is_id_like(name)]
    ends = next((group for group in (references, identifiers, candidates) if len(group) == 2), None)
    if not ends or is_referred_to:
        reason = "other tables refer to its rows" if ends else "it has no two columns that plainly name a link's ends"
        remedy = f"Name one of its columns, as in {draft.name}.{list(draft.profiles)[-1]}, or write 'edge' in a schema."
        raise InputError(f"--target {quoted(draft.name)} asks for that table's links, but {reason}. {remedy}")
    draft.settings["edge"] = Choice(ends, "the links to predict")
    for name in columns.keys() - set(ends):
        draft.columns[name] = Choice("ignore", "a link that is to be predicted has no attributes")


def _is_end(choice: Choice) -> bool:
    is_reference = choice.setting("ref") and not choice.setting("with")
    return bool(is_reference) or choice.reading == "category" or choice.setting("type") == "category"


def _is_weight(draft: Draft, name: str) -> bool:
    choice = draft.columns[name]
    profile = draft.profiles[name]
    if choice.reading != "number" or choice.unsettled or profile.filled < profile.rows:
        return False
    # A time stamp is positive too, but no measure of strength.
    return not profile.cells.any(f"coalesce({parse_number(profile.cells)}, 0) NOT BETWEEN 1e-12 AND 1e8")

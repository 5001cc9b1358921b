"""What the names of tables and columns suggest, in any letter case and style."""

import re

ID_WORDS = ("id", "uuid", "guid", "key", "pk", "fk")
# These end the names of keys, but also of ordinary columns.
WEAK_ID_WORDS = ("code", "no", "number", "num", "ref")
NODE_WORDS = ("source", "target", "src", "dst", "from", "to", "head", "tail")
TABLE_NOISE = ("tbl", "dim", "fact", "raw", "stg", "data", "dataset", "table", "metadata", "info")
SUPERIOR = re.compile(r"parent|manager|reportsto|boss|supervisor|referr|mentor|replyto")
CODE = re.compile(r"(^|_)(zip|zipcode|postcode|postalcode|phone|fax|isbn|(?<!of_)code)(_no|_number)?$")
WEIGHT = re.compile(r"weight|rating|stars|score|count|quantity|qty|amount|strength|priority|plays|value|price")


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold()) or [name]


def squashed(name: str) -> str:
    return "".join(words(name))


def singular(word: str) -> str:
    for plural, single in (("people", "person"), ("ovies", "ovie"), ("ies", "y"), ("sses", "ss"), ("xes", "x")):
        if word.endswith(plural):
            return word.removesuffix(plural) + single
    if word.endswith(("ches", "shes", "tuses")):
        return word[:-2]
    return word if word.endswith(("ss", "us")) else word.removesuffix("s") or word


def is_id_like(column: str) -> bool:
    return words(column)[-1] in ID_WORDS or squashed(column) in NODE_WORDS


def id_stem(column: str) -> str | None:
    """What an id is the id of: "customer" for customer_id, customerId and CUSTOMERID; "" for a bare id."""
    parts = words(column)
    if len(parts) > 1 and parts[0] in ID_WORDS:
        return "".join(parts[1:])
    if parts[-1] in ID_WORDS + WEAK_ID_WORDS:
        return "".join(parts[:-1])
    return squashed(column).removesuffix("id") if parts[-1].endswith("id") else None


def table_forms(table: str) -> set[str]:
    """The ways in which a column may name a table."""
    parts = [word for word in words(table) if word not in TABLE_NOISE] or words(table)
    return {"".join(parts), "".join(map(singular, parts)), "".join([*parts[:-1], singular(parts[-1])])}


def is_own_id(column: str, table: str) -> bool:
    """Whether a column is named like its own table's id: id, or result_id in sprint_results."""
    stem = id_stem(column)
    if stem is None or (not stem and words(column)[-1] in WEAK_ID_WORDS):
        return False
    return any(form.endswith(stem) for form in table_forms(table))


def name_match(column: str, table: str, key: str) -> int:
    """How surely a column's name points at a table with this key, from 0 to 3."""
    stem = id_stem(column)
    forms = table_forms(table)
    whole = squashed(column)
    if stem in forms or (whole in forms and singular(whole) == whole):
        return 3
    if whole == squashed(key) and stem != "" and whole != "name":
        return 2
    # home_team_id, or cust_id.
    has_role = stem and any(stem.rstrip("0123456789").endswith(form) for form in forms)
    return int(bool(has_role or (stem and len(stem) >= 3 and any(form.startswith(stem) for form in forms))))


def family(column: str) -> str:
    """What numbered columns share: "actor_name" for actor_1_name and actor_2_name."""
    return "_".join(filter(None, (word.rstrip("0123456789") for word in words(column))))

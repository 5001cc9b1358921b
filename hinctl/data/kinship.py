"""Which tables descend from which."""

from collections.abc import Sequence

# For each foreign key, the names of its own table and of its parent.
Joins = Sequence[tuple[str, str]]


def descendants(table: str, joins: Joins) -> list[str]:
    """The table, its children, theirs and so on."""
    names = [table]
    # The list grows as it is read.
    for name in names:
        names += dict.fromkeys(child for child, parent in joins if parent == name and child not in names)
    return names


def ancestors(table: str, joins: Joins) -> list[str]:
    return descendants(table, [(parent, child) for child, parent in joins])

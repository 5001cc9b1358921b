"""1234.5, 1,234.5, 1 234,5, $5, 12% and (7)."""

from hinctl.data.cells import Cells
from hinctl.data.spelling.missing import is_present
from hinctl.data.sql import double, literal

CURRENCY = r"\p{Sc}"
# Marks that group digits whatever the decimal mark is.
SPACING = "[ \u00a0\u202f\u2019'']"
# In 1.234 or 1,234 the mark may be either kind.
EITHER_MARK = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def parse_number(cells: Cells, lenient: bool = False) -> str:
    """The column as finite DOUBLEs. Raises if it is ambiguous or, unless `lenient`, if a cell is no number."""
    marks = decimal_marks(cells)
    column = cells.name.casefold()
    is_ambiguous = f"regexp_full_match({_bare(cells)}, '{EITHER_MARK}')"
    trained = cells.table.trained_spellings.get(column, "").replace("plain", ".")
    if trained and cells.is_text and (trained, marks) != (".", ["plain"]):
        # A cell that is no number under either mark contradicts nothing.
        contradicts = f"{unreadable(cells, trained)} AND {_number(cells, '.,'.replace(trained, ''))} IS NOT NULL"
        if cells.keeps_to_training(contradicts, is_ambiguous, f"with {trained!r} as the decimal mark"):
            marks = [trained] if lenient or not cells.any(unreadable(cells, trained)) else []
    if not marks:
        marks = [likeliest_mark(cells)]
        if not lenient:
            remedy = "Mend it, change the column's type, or set 'invalid: missing'."
            cells.refuse(
                unreadable(cells, marks[0]), f"is not a number with {marks[0]!r} as its decimal mark. {remedy}"
            )
    if len(marks) == 1:
        cells.table.spellings[column] = marks[0]
    else:
        cells.refuse(
            is_ambiguous,
            "may have a decimal mark or a thousands mark. Set the table's 'decimal' to '.' or ','.",
        )
    number = f"try_cast({cells.sql} AS DOUBLE)"
    if marks[0] != "plain":
        _refuse_mixed_currencies(cells)
        number = _number(cells, marks[0])
    return f"CASE WHEN isfinite({number}) THEN {number} END"


def unit_of(cells: Cells) -> str | None:
    """The sign that all seen cells have, which may be none. None if they differ."""
    if decimal_marks(cells) == ["plain"]:
        return ""
    is_number = rf"regexp_matches({cells.sql}::VARCHAR, '\d') AND NOT {cells.table.unseen}"
    first, last = cells.summary(f"min({_unit(cells)}), max({_unit(cells)})", is_number)
    return first if first == last else None


def check_unit(cells: Cells, unit: str, size: float) -> None:
    """Refuse a cell in another unit than training's, whose numbers were at most `size`. 0.45 is 45% all the same."""
    trained = f"Training's numbers were in {unit}" if unit else "Training's numbers had no sign"
    remedy = "Write it as they were, or train again."
    if unit == "%":
        is_bare = f"{_unit(cells)} = '' AND abs({parse_number(cells, lenient=True)}) > {double(max(1.0, size))}"
        cells.refuse(is_bare, f"has no % sign. {trained}. {remedy}")
    if cells.is_text and (unit or size > 1) and decimal_marks(cells) != ["plain"]:
        differs = f"{_unit(cells)} NOT IN ('', {literal(unit)})" if unit else f"{_unit(cells)} = '%'"
        cells.refuse(differs, f"is in another unit. {trained}. {remedy}")


def _unit(cells: Cells) -> str:
    return f"regexp_extract({cells.sql}::VARCHAR, '{CURRENCY}|%$')"


def decimal_marks(cells: Cells) -> list[str]:
    """The marks that fit the whole column: none if it is not numbers, two if it is ambiguous.

    "plain" is '.', where DuckDB can read the cells as they stand.
    """
    return cells.table.remember(("decimal marks", cells.sql), lambda: _decimal_marks(cells))


def _decimal_marks(cells: Cells) -> list[str]:
    setting = cells.table.table.decimal
    delimiter = cells.table.source.delimiter
    is_plain = not cells.any(f"try_cast({cells.sql} AS DOUBLE) IS NULL AND {is_present(cells)}")
    if not cells.is_text:
        return ["plain"] if is_plain else []
    # Semicolons are how spreadsheets with decimal commas save, so there even 1.234 needs a closer look.
    if is_plain and (setting == "." or (setting is None and delimiter != ";")):
        return ["plain"]
    marks = _fitting_marks(cells)
    if len(marks) == 1 or not cells.any(f"regexp_matches({cells.sql}, '[.,]')"):
        return marks[:1]
    # Every mark in this column could be either kind. The table's other numbers may settle it.
    others = (other for other in cells.table.columns if other.is_text and other != cells)
    settled = {fitting[0] for other in others if len(fitting := _fitting_marks(other)) == 1} if marks else set()
    return list(settled) if len(settled) == 1 else marks


def likeliest_mark(cells: Cells) -> str:
    """The mark that leaves the fewest cells unread."""
    return min(_allowed_marks(cells), key=lambda mark: cells.summary("count(*)", unreadable(cells, mark)))


def _allowed_marks(cells: Cells) -> list[str]:
    if stated := cells.table.table.decimal:
        return [stated]
    return [",", "."] if cells.table.source.delimiter == ";" else [".", ","]


def _fitting_marks(cells: Cells) -> list[str]:
    return [mark for mark in _allowed_marks(cells) if not cells.any(unreadable(cells, mark))]


def unreadable(cells: Cells, mark: str) -> str:
    return f"{_number(cells, mark)} IS NULL AND {is_present(cells)}"


def _bare(cells: Cells) -> str:
    """Without the currency sign, percent sign or brackets around it."""
    text = f"replace({cells.sql}::VARCHAR, '\u2212', '-')"
    unsigned = rf"regexp_replace({text}, '{SPACING}?(?:{CURRENCY}|%$){SPACING}?', '')"
    return rf"regexp_replace({unsigned}, '^\((.*)\)$', '-\1')"


def _number(cells: Cells, mark: str) -> str:
    other = "," if mark == "." else "."
    grouping = f"(?:[{other}]|{SPACING})"
    whole = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}}|\d*"
    pattern = rf"(?i)[-+]?(?:(?:{whole})(?:[{mark}]\d*)?(?:e[-+]?\d+)?|inf|infinity)"
    digits = f"replace(regexp_replace({_bare(cells)}, '{grouping}', '', 'g'), ',', '.')"
    number = f"try_cast({digits} || CASE WHEN suffix({cells.sql}::VARCHAR, '%') THEN 'e-2' ELSE '' END AS DOUBLE)"
    return f"(CASE WHEN regexp_full_match({_bare(cells)}, '{pattern}') THEN {number} END)"


def _refuse_mixed_currencies(cells: Cells) -> None:
    sign = f"nullif(regexp_extract({cells.sql}, '{CURRENCY}'), '')"
    (first,) = cells.summary(f"arg_min({sign}, rowid)")
    if first:
        cells.refuse(f"{sign} <> '{first}'", f"is not in {first}, as earlier rows are. Convert to one currency.")

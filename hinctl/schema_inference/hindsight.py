"""Columns that an export holds but a cut-off would not: totals up to the export, and the outcomes of an event."""

import re

from hinctl.data.keys import ForeignKey, key_of
from hinctl.data.spelling.dates import date_readings
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import parse_number
from hinctl.progress import log
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft
from hinctl.schema_inference.times import is_events

# Between the ranks of a column and of a total over its row's children. Some children may have been deleted since.
MIN_CORRELATION = 0.9
MIN_PARENTS = 20
MAX_NUMBERS = 8
PARTS_OF_A_DATE = ("year", "month", "day")
OVERWRITTEN = re.compile(r"last|latest|updat|modif|lifetime|current")
PLAN = re.compile(r"due|sched|plan|expect|estimat|promis|deadline|matur|expir")
STATE = re.compile(r"status$|active$|churn|cancel|closed|delet|balance")
# What any event gets later; and what else the event that is predicted may.
LATER = re.compile(r"status$|refund|returned|cancel|resol|closed|repaid")
OUTCOME = re.compile(
    rf"{LATER.pattern}|actual|final|outcome|result|delay|late$|elapsed|paid|return|divert|default|complet|"
    r"delivered|arrived|rating|satisfaction"
)
REMEDY = "To read it once it is known, give its type and 'known'"
# Of the rows with no label: those in which an outcome is empty too. Of the others, it is empty in few.
MIN_EMPTY_TOGETHER, MAX_EMPTY_ALONE = 0.9, 0.1


def mark_hindsight(drafts: dict[str, Draft], main: Draft, label: str | None) -> None:
    """`label` is None for a forecast."""
    for draft in (draft for draft in drafts.values() if draft.is_open):
        time = draft.table().time
        is_example = label is not None and _time_source(draft, drafts, main) is main
        has_events = bool(draft.table().time_column) and (
            is_example or (draft is not main and is_events(draft, time or "", drafts))
        )
        for column, choice in list(draft.columns.items()):
            if choice.is_ignored or choice.unsettled or choice.setting("ref") or column == time:
                continue
            words = names.words(column)
            is_plan = any(map(PLAN.match, words))
            if choice.reading == "date" and is_plan and has_events:
                draft.columns[column] = Choice({"type": "date", "known": "always"}, "its name says that it is a plan")
            elif _is_overwritten(words, choice.reading == "date", has_events):
                _leave_out(draft, column, "AT EXPORT: its name says that it is overwritten as time goes on")
            elif names.squashed(column) in PARTS_OF_A_DATE and time:
                draft.columns[column] = Choice("ignore", "a part of the row's time, which would only name a period")
            elif why := _total(draft, column, drafts):
                _leave_out(draft, column, f"AT EXPORT: {why}")
            elif choice.reading == "date" or is_plan or not has_events:
                continue
            elif _comes_later(words, draft, OUTCOME if is_example else LATER):
                _leave_out(draft, column, f"OUTCOME: its name says that it comes after the row's time. {REMEDY}")
            elif draft is main and label and _is_empty_with(draft, column, label):
                _leave_out(draft, column, f"OUTCOME: it is empty where the label is. {REMEDY}")


def _leave_out(draft: Draft, column: str, why: str) -> None:
    log.warning("Left out %s.%s. %s.", draft.name, column, why)
    draft.columns[column] = Choice("ignore", why)


def _time_source(draft: Draft, drafts: dict[str, Draft], main: Draft) -> Draft:
    """The table that it takes its time from, as far up as `main`."""
    for _ in drafts:
        table = draft.table()
        parent = next((reading.ref for column, reading in table.readings if column == table.time), None)
        if draft is main or not parent:
            break
        draft = drafts[parent]
    return draft


def _is_overwritten(words: list[str], is_date: bool, has_events: bool) -> bool:
    """A thing, such as a customer, also has a state, and plans that are renewed."""
    is_state = not has_events and any(map((PLAN if is_date else STATE).match, words))
    return (is_state or any(map(OVERWRITTEN.match, words))) and not any(word.endswith("name") for word in words)


def _comes_later(words: list[str], draft: Draft, pattern: re.Pattern[str]) -> bool:
    """In a table of refunds, a refund's amount is there from the start."""
    return any(pattern.match(word) and word[:4] not in draft.name.casefold() for word in words)


def _is_empty_with(draft: Draft, column: str, label: str) -> bool:
    has_label, has_value = (f"coalesce({is_present(draft.staged[name])}, false)" for name in (label, column))
    empty = f"avg((NOT {has_value})::INT)"
    query = f"SELECT {empty} FILTER (NOT {has_label}), {empty} FILTER ({has_label}) FROM {draft.staged.sql}"
    together, alone = draft.staged.workspace.row(query)
    return together is not None and together >= MIN_EMPTY_TOGETHER and (alone or 0) <= MAX_EMPTY_ALONE


def _total(draft: Draft, column: str, drafts: dict[str, Draft]) -> str | None:
    """If it goes with the number of its row's dated children, a sum of theirs, or their last date."""
    kind = draft.columns[column].reading
    if kind not in ("number", "date"):
        return None
    staged = draft.staged
    staged.table = draft.table()
    own = parse_number(staged[column]) if kind == "number" else date_readings(staged[column])[0]
    for child in drafts.values():
        table = child.table(settled_only=True)
        for name, reading in table.readings:
            # Rows that take their time from this one were there with it, as an invoice's lines are.
            if reading.ref != draft.name or table.time_column in (None, name):
                continue
            totals = _totals(child, kind)
            key = ForeignKey(child.staged, name, reading, staged).value
            for total, sql in totals.items():
                pairs = f"""(SELECT {key} AS key, {sql} AS total FROM {child.staged.sql} GROUP BY 1)
                    JOIN (SELECT {key_of(staged)} AS key, {own} AS own FROM {staged.sql}) USING (key)"""
                ranks = "rank() OVER (ORDER BY own) AS a, rank() OVER (ORDER BY total) AS b"
                ranked = f"SELECT own = total AS same, {ranks} FROM {pairs} WHERE own IS NOT NULL"
                count, same, together = staged.workspace.row(
                    f"SELECT count(*), avg(same::INT), corr(a, b) FROM ({ranked})"
                )
                if count >= MIN_PARENTS and MIN_CORRELATION <= ((same if kind == "date" else together) or 0) <= 1.01:
                    return f"it goes with {total} over all time, the future included"
    return None


def _totals(child: Draft, kind: str) -> dict[str, str]:
    table = child.table(settled_only=True)
    if kind == "date":
        dates = date_readings(child.staged[table.time or ""])
        return {f"max({child.name}.{table.time})": f"max({dates[0]})"} if dates else {}
    numbers = [name for name, reading in table.readings if reading.type == "number"][:MAX_NUMBERS]
    sums = {f"sum({child.name}.{name})": f"sum({parse_number(child.staged[name], lenient=True)})" for name in numbers}
    return {f"count({child.name})": "count(*)"} | sums

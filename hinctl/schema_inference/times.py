"""Each table's time: the date on which its rows came to be. And whether a table is one of events."""

import re

from hinctl.data.keys import ForeignKey
from hinctl.data.spelling.dates import date_readings
from hinctl.errors import InputError, quoted
from hinctl.progress import log
from hinctl.schema.models import Schema
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice, Draft

MIN_FILLED = 0.9
# Of the rows: those that are no earlier than the row before, in a file that is in the order of time.
MIN_IN_ORDER = 0.98
MIN_ROWS = 50
# Rows are parts of their parent if it has more than so many on average, and most parents have some; or very many.
MIN_PARTS, MIN_COVERAGE, MANY_PARTS = 1.2, 0.8, 3
DATE_WORDS = {"date", "time", "datetime", "timestamp", "ts", "dt", "day", "hour", "at", "on", "when", "utc", "of"}
ARRIVAL = re.compile(r"join|sign|regist|enrol|hire|found|releas|launch|publi|member|since")
CREATION = re.compile(
    r"creat|insert|added|placed|issu|open|start|begin|post|submit|sent|receiv|record|logged|occur|event|"
    r"order|purchas|sold|sale|book|transact|grant|admi|visit|observ|measur|rated|depart"
)
NEVER_A_TIME = re.compile(r"birth|born|dob$|death|due|end$|ended|expir|until|deadline|matur|last|next|updat|modif|^to$")
PERIODS = {"year", "season", "period", "timestamp", "yearmonth"}
THINGS = re.compile(
    r"(customer|client|user|member|person|patient|student|employee|staff|account|subscriber|player|driver|author|"
    r"product|item|movie|film|book|paper|article|song|track|album|game|company|store|shop|supplier|device)$"
)
EVENTS = re.compile(
    r"(order|flight|loan|invoice|sale|purchase|transaction|payment|shipment|delivery|trip|ride|booking|"
    r"reservation|claim|visit|admission|ticket|application|event|review|post|call|session)$"
)


def infer_time(draft: Draft, with_periods: bool = False) -> None:
    """Of several dates, the one with the best evidence, and then the earliest."""
    if choice := find_time(draft, with_periods):
        draft.settings["time"] = choice


def find_time(draft: Draft, with_periods: bool = False) -> Choice | None:
    found = []
    readings = draft.table(settled_only=True).readings
    for column in dict.fromkeys(column for column, reading in readings if reading.type == "date"):
        cells = draft.staged[column]
        if (evidence := _evidence(draft, column)) and (spelt := date_readings(cells)):
            filled, mean = cells.summary(f"count({spelt[0]}), avg(epoch({spelt[0]}))")
            if filled and filled >= MIN_FILLED * draft.staged.count:
                found.append((-evidence[0], mean, column, evidence[1]))
    if found:
        return Choice(*min(found)[2:])
    periods = [
        name for name, profile in draft.profiles.items() if names.squashed(name) in PERIODS and profile.is_integer
    ]
    return Choice(periods[0], "it has no date, and its name says a time") if with_periods and periods else None


def _evidence(draft: Draft, column: str) -> tuple[int, str] | None:
    """How strong it is, and what."""
    words = [word for word in names.words(column) if word not in DATE_WORDS]
    if any(NEVER_A_TIME.match(word) for word in words):
        return None
    if any(len(word) > 3 and word[:4] == other[:4] for word in words for other in names.words(draft.name)):
        return 3, "it is named after its table"
    if any(CREATION.match(word) or ARRIVAL.match(word) for word in words):
        return 2, "its name says when a row came to be"
    if not words:
        return 2, "it is the row's own date"
    staged = draft.staged
    moment = (date_readings(staged[column]) or ["NULL"])[0]
    steps = f"SELECT {moment} >= lag({moment}) OVER (ORDER BY rowid) AS rises FROM {staged.sql}"
    is_ordered = (staged.workspace.value(f"SELECT avg(rises::INT) FROM ({steps})") or 0) >= MIN_IN_ORDER
    is_varied = staged.count >= MIN_ROWS and draft.profiles[staged[column].name].distinct > 2
    return (1, "the rows are in its order") if is_ordered and is_varied else None


def is_events(main: Draft, time: str, drafts: dict[str, Draft]) -> bool:
    """Whether its rows happened, as orders do, and are not things that go on, as customers are."""
    table = names.singular(names.words(main.name)[-1])
    if EVENTS.search(table):
        return True
    if THINGS.search(table) or any(map(ARRIVAL.match, names.words(time))):
        return False
    children = (draft for draft in drafts.values() if draft is not main and main.name in draft.parents())
    return not any(find_time(child) for child in children)


def refuse_unsaid_time(schema: Schema, drafts: dict[str, Draft]) -> None:
    """For a schema that a user wrote."""
    task = schema.task
    if not task.predict or schema.is_timed or {"column", "random"} & task.split.model_fields_set:
        return
    main = drafts[schema.subject]
    if main.given.time is None and (time := find_time(main)) and is_events(main, time.reading, drafts):
        raise InputError(
            f"Table {quoted(main.name)} is of dated events, and a random split would score a model on the past from "
            f"the future. Give it 'time: {time.reading}' to predict each row at its own time, or 'time: none' for a "
            "snapshot."
        )


def settle_undated(drafts: dict[str, Draft], subject: str, is_forecast: bool) -> list[str]:
    """Tables that need a time and have no date take a parent's, if they are parts of it. Gives those that cannot."""
    entity = subject if is_forecast else None
    unplaced: list[str] = []
    for _ in drafts:
        for name, draft in drafts.items():
            if name == subject or name in unplaced or not draft.is_open or draft.table().time:
                continue
            keys = [
                ForeignKey(draft.staged, column, reading, drafts[reading.ref].staged)
                for column, reading in draft.table().readings
                if reading.ref and reading.ref != name and reading.ref in drafts
            ]
            dated = [key for key in keys if drafts[key.parent.name].table().time_column]
            if part := next((key for key in dated if _is_part(key, drafts, entity)), None):
                draft.settings["time"] = Choice(
                    part.column, f"it has no date, and its rows are parts of their {part.parent.name}"
                )
            elif dated or any(key.parent.name in (subject, *unplaced) for key in keys):
                unplaced.append(name)
    return unplaced


def leave_out_undated(drafts: dict[str, Draft], unplaced: list[str]) -> list[str]:
    """Gives a note on each."""
    notes = []
    for name in unplaced:
        del drafts[name]
        notes.append(f"Left out {name}: it has no date, so nothing says which of its rows were there at a cut-off.")
        log.warning("%s To read it, add it with a 'time'.", notes[-1])
        for draft in drafts.values():
            for column, choice in draft.columns.items():
                if choice.setting("ref") == name:
                    draft.columns[column] = Choice("ignore", f"it refers to {name}, which is left out")
    return notes


def _is_part(key: ForeignKey, drafts: dict[str, Draft], entity: str | None) -> bool:
    """Only an event has parts. A customer's undated reviews did not come with the customer."""
    parent = drafts[key.parent.name]
    key.parent.table = parent.table()
    if parent.name == entity or not is_events(parent, key.parent.table.time or "", drafts):
        return False
    rows, parents = key.child.workspace.row(
        f"SELECT count({key.value}), count(DISTINCT {key.value}) FROM {key.child.sql}"
    )
    return rows >= MANY_PARTS * parents > 0 or (
        rows > MIN_PARTS * parents and parents >= MIN_COVERAGE * key.parent.count
    )

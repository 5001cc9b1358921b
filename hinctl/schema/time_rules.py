"""What a schema has to say once its task has time."""

from typing import TYPE_CHECKING

from hinctl.errors import quoted, suggestion
from hinctl.schema.spans import parse_span
from hinctl.schema.strict import invalid

if TYPE_CHECKING:
    from hinctl.schema.models import Schema, TaskSettings

OF_FORECASTS = ("over", "via", "horizon", "every", "active")


def check_task(task: "TaskSettings") -> None:
    given = task.model_dump(exclude_defaults=True)
    if not task.forecast:
        for name in OF_FORECASTS:
            if name in given:
                raise invalid(f"only a forecast takes '{name}'. Remove it, or write 'forecast: TABLE'.", name)
    for name in ("over", "horizon") if task.forecast else ():
        if name not in given:
            raise invalid(f"a forecast needs '{name}', as in: forecast: customer, over: order, horizon: 30d.")
    for name in ("at", "known") if not task.predict else ():
        if name in given:
            raise invalid(f"only a 'predict' task takes '{name}'. Remove it.", name)
    for name in ("column", "random", "group") if task.forecast or task.split.time else ():
        if name in task.split.model_dump(exclude_defaults=True):
            raise invalid(f"a split by time takes no '{name}'. Remove it.", "split", name)


def check_tables(schema: "Schema") -> None:
    task = schema.task
    if not schema.is_timed:
        remedy = "Give the table to predict a 'time'" + ("." if task.link else ", or the task an 'at'.")
        if task.split.time:
            raise invalid(f"this task has no time to split by. {remedy}", "task", "split", "time")
        if task.known:
            raise invalid(f"this task has no time for a label to be known at. {remedy}", "task", "known")
        return
    for name in task.link:
        if not schema.time_of(name):
            raise invalid("another predicted table has a 'time', so this one needs its own.", "tables", name)
    if task.metapaths:
        raise invalid("a task with time finds its own meta-paths. Remove this.", "task", "metapaths")
    if task.over and task.over not in schema.tables:
        raise invalid(f"there is no table {quoted(task.over)}. {suggestion(task.over, schema.tables)}", "task", "over")
    if task.has_one_cutoff and task.split.time:
        raise invalid("every row has the same cut-off, so no time splits them. Remove it.", "task", "split", "time")
    # Until their columns are inferred, it is not known what tables refer to.
    if all(table.columns is not None for table in schema.tables.values()):
        for name in schema.tables:
            _check_time(schema, name)
            _check_delays(schema, name)
        if task.over and not schema.time_of(task.over):
            raise invalid("the forecast is over this table, so it needs 'time: COLUMN'.", "tables", task.over)


def _check_time(schema: "Schema", name: str) -> None:
    table = schema.tables[name]
    parents = [reading.ref for _, reading in table.readings if reading.ref]
    dated = [parent for parent in parents if schema.time_of(parent) or parent == schema.subject]
    dated += schema.end_types(name) if schema.repeats_links(name) else []
    if table.time is None and name not in (schema.subject, *schema.task.exclude) and dated:
        remedy = "Add 'time: COLUMN', or a foreign key for that parent's time, or 'time: none' if they always were."
        problem = f"it refers to {quoted(dated[0])}, so it has to say when its rows came to be."
        raise invalid(f"{problem} {remedy}", "tables", name)
    passed = [name]
    while parent := schema.time_parent(passed[-1]):
        if parent in passed or not schema.time_of(parent):
            raise invalid(f"{quoted(parent)} has no time of its own to give. Name a column.", "tables", name, "time")
        passed.append(parent)


def _check_delays(schema: "Schema", name: str) -> None:
    for column, reading in schema.tables[name].readings:
        if reading.known and parse_span(reading.known) and not schema.time_of(name):
            remedy = "Give the table a 'time', or name a date column here."
            raise invalid(f"a delay needs a time to start from. {remedy}", "tables", name, "columns", column)

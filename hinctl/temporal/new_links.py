"""The times of the links that a recommender is given, and for a forecast the links themselves."""

from dataclasses import dataclass

import pyarrow as pa

from hinctl.compiler.new_tables import NewTables
from hinctl.data.staging import Staged
from hinctl.data.timing import LinkTiming
from hinctl.schema.models import Schema
from hinctl.temporal.clock import NEVER, Clock, time_sql
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.links import forecast_events
from hinctl.temporal.new_examples import examples_at_cutoff, staged_as_trained, tables_read
from hinctl.temporal.timeline import Timeline
from hinctl.temporal.visibility import Visibility


@dataclass(frozen=True)
class Forecasting:
    # Each link's `source` and `target` keys, and its `time`.
    links: pa.Table
    # The keys of the entities that are active at the cut-off.
    sources: pa.Array
    cutoff: int
    clock: Clock


def forecasting(tables: NewTables, timing: LinkTiming, at: str | None) -> Forecasting:
    schema = Schema.model_validate(timing.settings)
    visibility = Visibility(schema, [])
    given = NewTables(tables.workspace, tables.manifest.model_copy(update={"encoders": []}), schema, tables.rows)
    names = tables_read(visibility, {})
    given.require(names[0], names[1:])
    staged = {name: staged_as_trained(given, timing.spellings, name) for name in names}
    tables.also_read += staged.values()
    timeline = Timeline(visibility, staged, timing.grains, timing.grain)
    forecast = Forecast(timeline)
    cutoff, examples = examples_at_cutoff(timeline, forecast, at)
    active = timeline.keys(forecast.entity).take(examples.rows)
    return Forecasting(forecast_events(forecast).table(), active, cutoff, timeline.clock)


def link_time(timing: LinkTiming | None, staged: Staged) -> str:
    """SQL for the time of an edge table's rows. It is NEVER where none is given, and 0 for links that have no time."""
    if not timing:
        return "0"
    column = timing.settings["tables"][staged.name]["time"]
    grain = timing.grains.get(f"{staged.name}.{column.casefold()}")
    if not grain or not staged.has(column):
        return f"{NEVER}"
    staged.trained_spellings |= timing.spellings.get(staged.name, {})
    return f"coalesce({time_sql(staged[column], grain)}, {NEVER})"

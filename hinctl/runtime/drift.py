"""Columns of new rows that are unlike what a model was trained on."""

from collections.abc import Iterator, Mapping

from hinctl.columns import type_of
from hinctl.compiler.new_rows import RowReader
from hinctl.data.manifest import Encoder, Manifest
from hinctl.data.staging import Staged
from hinctl.schema.models import Reading

# A column is empty below this share of what was filled in training, if at least so many cells were to be expected.
EMPTY_SHARE = 0.1
MIN_CELLS = 3
# A number is far too small below this share of training's mean, as after a change of unit.
TINY_SHARE = 0.05


def drift(reader: RowReader, unknown: Mapping[str, int]) -> list[dict[str, str]]:
    """For each such column: its `table`, `column`, `problem` and a `message`."""
    found = {}
    for name, staged in reader.tables.staged.items():
        readings = {(column, reading.type): reading for column, reading in staged.table.readings}
        for encoder in reader.manifest.encoders:
            # Aggregates of the past change with time. Whether that past was given is checked apart.
            is_past = reader.manifest.timing and reader.manifest.relation(encoder.relation).is_named_block
            if encoder.table == name and not is_past and (reading := readings.get((encoder.column, encoder.type))):
                for problem, message in _problems(reader, staged, encoder, reading, unknown.get(encoder.relation, 0)):
                    place = {"table": name, "column": encoder.column, "problem": problem}
                    found[name, encoder.column, problem] = place | {"message": f"{name}.{encoder.column} {message}"}
    return list(found.values())


def _problems(
    reader: RowReader, staged: Staged, encoder: Encoder, reading: Reading, unknown: int
) -> Iterator[tuple[str, str]]:
    cells = staged[encoder.column]
    profile = encoder.profile
    atoms = None if reading.ref or reading.encoder else type_of(reading).atomize(cells, reading)
    (filled,) = cells.summary(f"count({atoms.number if atoms and atoms.number else '*'})")
    expected = profile.filled * staged.count
    if expected >= MIN_CELLS and filled < EMPTY_SHARE * expected:
        rows = f"{1 - filled / staged.count:.0%} of the rows"
        yield "empty", f"is empty in {rows}, and was in {1 - profile.filled:.0%} in training."
    if atoms and atoms.number and profile.bounds:
        if _is_part_of_a_key(staged, encoder.column):
            return
        (far,) = cells.summary("count(*)", _is_far(atoms.number, encoder, profile.bounds))
        if 2 * far > filled:
            low, high = profile.bounds
            span = "" if encoder.type == "date" else f", {low:g} to {high:g}"
            yield "out_of_range", f"is far outside training's range{span}, in {far:,} of {filled:,} rows."
    elif unknown and not staged.table.edge:
        (named,) = cells.summary(f"sum(len({atoms.values}))") if atoms and atoms.values else (filled,)
        share = unknown / max(unknown, named or 0)
        if reading.ref and (reading.ref in reader.optional or reading.ref == staged.name) and share > 0.5:
            remedy = f"Give those rows of {reading.ref} too."
            yield "unknown", f"names {unknown:,} parents that are neither known nor given. {remedy}"
        elif reader.manifest.timing and reading.entity:
            # New keys come with time.
            return
        elif share > max(0.5, 2 * _usual_unknown_share(reader.manifest, encoder)):
            yield "unknown", f"has values that the model does not know: {share:.0%} of them."


def _is_part_of_a_key(staged: Staged, column: str) -> bool:
    """New rows have new ones."""
    return column in staged.table.key or any(column in reading.further for _, reading in staged.table.readings)


def _is_far(number: str, encoder: Encoder, bounds: tuple[float, float]) -> str:
    low, high = bounds
    width = (high - low) or abs(high) or 1
    is_beyond = f"{number} NOT BETWEEN '{low - width}'::DOUBLE AND '{high + width}'::DOUBLE"
    if encoder.type == "date" or low <= 0:
        return is_beyond
    return f"{is_beyond} OR {number} < '{min(low, TINY_SHARE * encoder.mean[0])}'::DOUBLE"


def _usual_unknown_share(manifest: Manifest, encoder: Encoder) -> float:
    """At most: in training, a value could be new only once."""
    relation = manifest.relation(encoder.relation)
    return manifest.seen_counts()[relation.target] / max(1, relation.count)

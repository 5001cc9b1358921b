"""Numbers and vectors: dense blocks of raw values, their scales, and quantile atoms."""

import math

import numpy as np

from hinctl.compiler.attributes import Attribute
from hinctl.compiler.sentences import encode_column
from hinctl.compiler.writer import Writer
from hinctl.data.keys import key_of
from hinctl.data.manifest import logged, numbers_of, quantiles_of
from hinctl.data.sql import double
from hinctl.data.staging import Staged

# Scales and quantiles are fitted on about this many of a column's entries.
SAMPLE_NUMBERS = 200_000
SAMPLE_VECTORS = 20_000
# An outlier is this many median deviations from the median: about 20 standard deviations of a normal column.
OUTLIER_DISTANCE = 30


def write_numbers(writer: Writer, staged: Staged, attributes: list[Attribute]) -> None:
    """A table's numbers in both forms: one node for each column, and one for each quantile of each column."""
    name = numbers_of(staged.name)
    slots = _write_raw_block(writer, staged, name, attributes)

    block = writer.edges(writer.relations[-1])
    atoms: list[str] = []
    edges = []
    for attribute, slot in zip(attributes, slots, strict=True):
        sample = _sample(attribute, f"{attribute.atoms.number}", SAMPLE_NUMBERS)
        cuts = _cuts(sample, attribute.reading.bins)
        mean, scale, outliers = _standardiser(sample[:, None])
        writer.encoders.append(attribute.encoder(name, outliers, mean=mean, scale=scale, cuts=cuts))
        if len(sample):
            usual = sample[np.abs(sample / 2 - mean[0] / 2) / OUTLIER_DISTANCE <= scale[0]]
            writer.encoders[-1].profile.bounds = float(usual.min()), float(usual.max())
            atom = " + ".join([str(len(atoms)), *(f"({slot} > {double(cut)})::INT" for cut in cuts)])
            edges.append(f"SELECT source, {atom} AS target FROM {block} WHERE {slot} IS NOT NULL")
            atoms += writer.encoders[-1].quantile_keys
    if atoms:
        name = quantiles_of(staged.name)
        writer.add_listed_nodes(name, atoms, kind="values", role="derived")
        writer.add_edges(name, " UNION ALL ".join(edges), source=staged.name, target=name, kind="attribute")


def write_named_blocks(writer: Writer, staged: Staged, attributes: list[Attribute]) -> None:
    """Numbers that say `as`: a block for each name, scaled as logarithms."""
    count = staged.workspace.value(f"SELECT count(*) FROM {staged.sql} WHERE NOT {staged.unfitted}")
    drawn = f"NOT {staged.unfitted} AND hash({key_of(staged)}) % {max(1, count // SAMPLE_VECTORS)} = 0"
    numbers = ", ".join(f"{attribute.atoms.number}" for attribute in attributes)
    query = f"SELECT {numbers} FROM {staged.sql} WHERE {drawn} ORDER BY {key_of(staged)}"
    samples = staged.workspace.connection.sql(query).to_arrow_table().columns
    for name in dict.fromkeys(attribute.block for attribute in attributes):
        members = [pair for pair in zip(attributes, samples, strict=True) if pair[0].block == name]
        _write_raw_block(writer, staged, name, [attribute for attribute, _ in members])
        for attribute, sample in members:
            mean, scale, outliers = _standardiser(logged(sample.to_numpy())[:, None])
            writer.encoders.append(attribute.encoder(name, outliers, mean=mean, scale=scale))


def _write_raw_block(writer: Writer, staged: Staged, name: str, attributes: list[Attribute]) -> list[str]:
    """Gives the names of its columns."""
    slots = [f"v{index}" for index in range(len(attributes))]
    columns = ", ".join(
        f"{attribute.atoms.number} AS {slot}" for attribute, slot in zip(attributes, slots, strict=True)
    )
    query = f"SELECT rowid::INT AS source, {columns} FROM {staged.sql}"
    writer.add_listed_nodes(name, [attribute.column for attribute in attributes], kind="dense", role="feature")
    writer.add_block(name, query, f"[{', '.join(slots)}]", len(slots), source=staged.name, target=name)
    return slots


def vector_of(attribute: Attribute, device: str) -> tuple[str, int]:
    """SQL for a row's vector, and its width. Sentences are encoded first."""
    atoms = attribute.atoms
    if not (atoms.sentence and attribute.reading.encoder):
        return f"{atoms.vector}", atoms.width
    vectors, width = encode_column(attribute.table, atoms.sentence, attribute.reading.encoder, device)
    return f"(SELECT vector FROM {vectors} WHERE text = {atoms.sentence})", width


def write_vector(writer: Writer, attribute: Attribute, device: str) -> None:
    staged = attribute.table
    name = attribute.name
    vector, width = vector_of(attribute, device)
    if not width:
        return
    query = f"SELECT rowid::INT AS source, {vector} AS v0 FROM {staged.sql} WHERE v0 IS NOT NULL"
    writer.add_listed_nodes(name, [str(index) for index in range(width)], kind="dense", role="feature")
    writer.add_block(name, query, "v0", width, source=staged.name, target=name)
    sample = _sample(attribute, vector, SAMPLE_VECTORS).reshape(-1, width)
    mean, scale, outliers = _standardiser(sample)
    # One scale for all dimensions keeps the angles between vectors.
    shared_scale = [math.sqrt(np.mean(np.square(scale)))] * width
    writer.encoders.append(attribute.encoder(name, outliers, mean=mean, scale=shared_scale))


def _sample(attribute: Attribute, value: str, size: int) -> np.ndarray:
    """Values of seen rows, flattened. Which rows, and their order, depend on the keys of seen rows alone."""
    staged = attribute.table
    cells = attribute.table[attribute.column]
    rows = f"FROM {staged.sql} WHERE NOT {staged.unfitted} AND {cells.sql} IS NOT NULL"
    stride = max(1, staged.workspace.value(f"SELECT count(*) {rows}") // size)
    key = key_of(staged)
    sampled = f"SELECT {key} AS key, {value} AS value {rows} AND hash({key}) % {stride} = 0"
    flat = "unnest(value)" if attribute.atoms.number is None else "value"
    query = f"SELECT {flat}::DOUBLE AS entry FROM (FROM ({sampled}) WHERE value IS NOT NULL ORDER BY key)"
    return np.ma.filled(staged.workspace.connection.sql(query).fetchnumpy()["entry"], np.nan)


def _standardiser(sample: np.ndarray) -> tuple[list[float], list[float], int]:
    """Each column's mean and standard deviation, or 0 and 1 where it says nothing; and the outliers left out."""
    finite = np.ma.masked_invalid(sample)
    if not finite.count():
        return [0.0] * sample.shape[1], [1.0] * sample.shape[1], 0
    # Among distinct values a sentinel such as 9999-12-31 is one outlier, however many rows have it.
    halves = np.unique(finite.compressed()) / 2
    centre = np.median(halves)
    # A masked array's division by 2 would mask the largest numbers.
    is_outlier = np.abs(finite * 0.5 - centre) / OUTLIER_DISTANCE > np.median(np.abs(halves - centre))
    finite = np.ma.masked_where(is_outlier, finite)
    # Dividing first keeps the squares of huge numbers finite.
    size = float(np.abs(finite).max()) or 1.0
    mean = ((finite / size).mean(axis=0) * size).filled(0)
    deviation = ((finite / size).std(axis=0) * size).filled(0)
    return mean.tolist(), np.where(deviation > 1e-12 * size, deviation, size).tolist(), int(is_outlier.sum())


def _cuts(sample: np.ndarray, bins: int) -> list[float]:
    if not len(sample):
        return []
    cuts = np.quantile(sample, np.arange(1, bins) / bins, method="inverted_cdf")
    # A cut at the largest value would leave its atom empty; just below, it sets that value apart.
    below_largest = sample[sample < sample.max()]
    return np.unique(np.minimum(cuts, below_largest.max())).tolist() if len(below_largest) else []

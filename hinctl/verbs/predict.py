"""predict: score rows, or pairs, that are read from tables."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hinctl.artifacts.card import Card, read_card
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.sql import open_database
from hinctl.compiler.staging import Staged
from hinctl.distillation.student import Student
from hinctl.engine.device import computing
from hinctl.errors import InputError, quoted
from hinctl.files import PathLike, check_output, replacing
from hinctl.graph.attach import attach, places_of
from hinctl.graph.load import load_graph
from hinctl.graph.pairs import no_candidates
from hinctl.graph.store import read_manifest
from hinctl.progress import log
from hinctl.schema.models import Table
from hinctl.tasks import TASKS
from hinctl.tasks.link import pair_scores, top_targets
from hinctl.tasks.regress import Regress
from hinctl.teachers import Teacher
from hinctl.verbs.models import load_model, logits_of
from hinctl.verbs.options import check_count, check_seed

WRITERS = {".csv": pyarrow.csv.write_csv, ".parquet": pyarrow.parquet.write_table}


def predict(
    model: PathLike,
    rows: PathLike,
    *,
    output: PathLike = "predictions.csv",
    hin: PathLike = "atomic.hin",
    top: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Score `rows`, a table's file or a folder of tables, by attaching them to the graph that `model` was trained on.

    For a link task they are pairs, or with `top` sources, for each of which that many new targets are found.
    """
    started = time.perf_counter()
    path, rows, output, hin = Path(model), Path(rows), Path(output), Path(hin)
    check_seed(seed)
    card = read_card(path)
    card.check_graph(path, read_manifest(hin), hin)
    if top is not None:
        check_count("--top", top, least=1)
        if card.task != "link":
            raise InputError(f"--top is for link tasks, and {path} is for '{card.task}'. Remove it.")
    if not rows.exists():
        raise InputError(f"There is no file or folder {rows}. Give the rows to score.")
    if output.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write predictions as {quoted(output.name)}. End the name in .csv or .parquet.")
    check_output(output, rows)
    with computing(device, threads) as chosen, replacing(output) as draft:
        graph = load_graph(hin)
        network = load_model(path, card, graph, chosen)
        with open_database(draft.with_name("rows"), threads) as database:
            reader = RowReader(database, graph, rows, device)
            if isinstance(network, Teacher) and graph.has_links:
                table, unknown = _links(network, reader, top), dict[str, int]()
            else:
                table, unknown = _nodes(network, card, reader)
        check_output(output, *reader.files)
        WRITERS[output.suffix.lower()](table, draft)
    for relation, count in unknown.items():
        log.info("%s: keys or values that the model does not know, and leaves out: %s.", relation, f"{count:,}")
    return {"output": str(output), "rows": len(table), "unknown": unknown, "seconds": time.perf_counter() - started}


def _nodes(network: Teacher | Student, card: Card, reader: RowReader) -> tuple[pa.Table, dict[str, int]]:
    try:
        new, table = reader.nodes()
    except InputError as error:
        note = "Rows need the columns that the model was trained on. The schema is fixed in the graph: mend the rows."
        raise InputError(f"{error}\n{note}") from error
    if not len(table):
        raise InputError(f"{reader.path} has no rows of {quoted(reader.graph.target)}. Add the rows to score.")
    graph, numbers, unknown = attach(reader.graph, new)
    ascending = np.sort(numbers)
    logits = logits_of(network, graph, ascending)[np.searchsorted(ascending, numbers)]
    if card.task == "regress":
        return table.append_column("prediction", [Regress().values(logits, card.calibration)[:, 0]]), unknown
    task, classes = TASKS[card.task], np.array(card.classes, object)
    probabilities = task.probabilities(logits, card.calibration)
    names = [(reader.schema.task.sep or "|").join(classes[row]) for row in task.decide(probabilities, card.calibration)]
    columns = {"prediction": names} | {f"p_{name}": each for name, each in zip(classes, probabilities.T, strict=True)}
    return pa.Table.from_arrays(
        [*table.columns, *map(pa.array, columns.values())], [*table.column_names, *columns]
    ), unknown


def _links(teacher: Teacher, reader: RowReader, top: int | None) -> pa.Table:
    """For each predicted relation whose columns the rows have."""
    graph, given, refusals = reader.graph, {}, []
    for index, relation in enumerate(graph.manifest.predicted):
        described = reader.schema.tables[relation.name]
        columns = (described.edge or [])[: 1 if top else 2]
        plain = described.reader_settings(described.source) if described.source else Table()
        try:
            given[index] = reader.stage(relation.name, plain, columns), columns
        except InputError as error:
            refusals.append((relation.name, error))
    if not given:
        raise refusals[0][1]
    for name, refusal in refusals:
        log.info("%s is left out. %s", name, refusal)
    towers, parts = teacher.towers(graph), []
    for index, (staged, columns) in given.items():
        relation = graph.manifest.predicted[index]
        types = relation.source, relation.target
        ends = [_nodes_named(reader, staged, *each) for each in zip(columns, types, strict=False)]
        if top:
            sources = ends[0][np.sort(np.unique(ends[0], return_index=True)[1])]
            blocks = top_targets(towers[index], sources, no_candidates(graph, graph.known, index), top)
            targets, scores = map(np.concatenate, list(zip(*blocks, strict=True))[1:])
            place, rank = np.nonzero(np.isfinite(scores))
            ends, figures = [sources[place], targets[place, rank]], {"rank": rank + 1, "score": scores[place, rank]}
        else:
            figures = {"score": pair_scores(towers[index], np.column_stack(ends))}
        source, target = (graph.keys[name].take(nodes) for name, nodes in zip(types, ends, strict=True))
        parts.append(
            pa.table({"relation": pa.repeat(relation.name, len(source)), "source": source, "target": target, **figures})
        )
    return pa.concat_tables(parts)


def _nodes_named(reader: RowReader, staged: Staged, column: str, node_type: str) -> np.ndarray:
    keys = reader.select(staged, reader.end(staged, column))[0]
    nodes = places_of(keys, reader.graph.keys[node_type])
    if len(missing := np.flatnonzero(nodes < 0)):
        value = f"{quoted(keys[missing[0]].as_py() or '')} (data row {missing[0] + 1})"
        remedy = "Remove the row, or add it to the tables and train again."
        raise staged[column].error(f"{value} is no {node_type} of the graph. {remedy}")
    return nodes

"""predict: score rows, or pairs, that are read from tables."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import torch

from hinctl.artifacts.card import Card, read_card
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.sql import open_database
from hinctl.distillation.student import Student
from hinctl.engine.device import computing
from hinctl.errors import InputError, quoted
from hinctl.files import PathLike, check_output, replacing
from hinctl.graph.attach import attach, places_of
from hinctl.graph.load import load_graph
from hinctl.graph.pairs import known_links
from hinctl.graph.store import read_manifest
from hinctl.progress import log
from hinctl.schema.models import Table
from hinctl.tasks import TASKS
from hinctl.tasks.link import top_targets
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
    new, table = reader.nodes()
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
    """Each predicted relation in turn. Its rows have the columns of its edge table."""
    graph, parts = reader.graph, []
    for index, (relation, tower) in enumerate(zip(graph.manifest.predicted, teacher.towers(graph), strict=True)):
        described = reader.schema.tables[relation.name]
        columns = (described.edge or [])[: 1 if top else 2]
        plain: Table = described.reader_settings(described.source or "") if described.source else Table()
        staged, ends = reader.stage(relation.name, plain, columns), []
        for column, node_type in zip(columns, (relation.source, relation.target), strict=False):
            keys = reader.select(staged, reader.end(staged, column))[0]
            ends.append(places_of(keys, graph.keys[node_type]))
            if len(missing := np.flatnonzero(ends[-1] < 0)):
                value, remedy = (
                    quoted(keys[missing[0]].as_py() or ""),
                    "Remove the row, or add it to the tables and train again.",
                )
                raise staged[column].error(
                    f"{value} (data row {missing[0] + 1}) is no {node_type} of the graph. {remedy}"
                )
        if top:
            sources = ends[0][np.sort(np.unique(ends[0], return_index=True)[1])]
            blocks = top_targets(tower, sources, known_links(graph, graph.known, index, itself=True), top)
            targets, scores = map(np.concatenate, list(zip(*blocks, strict=True))[1:])
            place, rank = np.nonzero(np.isfinite(scores))
            ends, extra = [sources[place], targets[place, rank]], {"rank": rank + 1, "score": scores[place, rank]}
        else:
            queries, keys = (side[torch.from_numpy(nodes)] for side, nodes in zip(tower, ends, strict=True))
            extra = {"score": (queries * keys).sum(dim=1).numpy(force=True)}
        names = {
            "source": graph.keys[relation.source].take(ends[0]),
            "target": graph.keys[relation.target].take(ends[1]),
        }
        parts.append(pa.table({"relation": pa.repeat(relation.name, len(ends[0])), **names, **extra}))
    return pa.concat_tables(parts)

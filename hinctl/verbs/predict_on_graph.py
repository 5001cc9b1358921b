"""The part of predict that works on a graph's nodes: a teacher's rows, and pairs."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from hinctl.artifacts.card import Card, read_card
from hinctl.artifacts.student_file import StudentFile
from hinctl.compiler.new_rows import RowReader, explained
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.data.store import read_manifest
from hinctl.device import computing
from hinctl.distillation.storage import links_of
from hinctl.errors import InputError, quoted
from hinctl.graph.attach import attach, places_of
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.graph.pairs import no_candidates
from hinctl.models.registry import Teacher
from hinctl.progress import log
from hinctl.schema.models import Table
from hinctl.tasks import TASKS
from hinctl.tasks.link import Towers, pair_scores, top_targets
from hinctl.tasks.regress import Regress
from hinctl.verbs.models import load_teacher, logits_of


def on_graph(
    path: Path, hin: Path, workspace: Workspace, rows: Path, top: int | None, device: str, threads: int | None
) -> tuple[RowReader, pa.Table, dict[str, int]]:
    """The reader, the answers, and each relation's count of unknown keys."""
    card = read_card(path)
    if top is not None and card.task != "link":
        raise InputError(f"--top is for link tasks, and {path} is for '{card.task}'. Remove it.")
    with computing(device, threads) as chosen:
        if card.role == "student":
            student = StudentFile.read(path)
            keys, towers, excluded = links_of(student)
            reader = RowReader(workspace, student.manifest, keys, rows, device)
            return reader, _links(towers, excluded, reader, top), {}
        card.check_graph(path, read_manifest(hin), hin)
        graph = load_graph(hin)
        teacher, reader = (
            load_teacher(path, card, graph, chosen),
            RowReader(workspace, graph.manifest, graph.keys, rows, device),
        )
        if not graph.has_links:
            return reader, *_nodes(teacher, card, graph, reader)
        excluded = [no_candidates(graph, graph.known, index) for index in range(len(graph.manifest.predicted))]
        return reader, _links(teacher.towers(graph), excluded, reader, top), {}


def _nodes(network: Teacher, card: Card, graph: Graph, reader: RowReader) -> tuple[pa.Table, dict[str, int]]:
    with explained():
        new, table = reader.nodes()
    graph, numbers, unknown = attach(graph, new)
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


def _links(towers: Towers, excluded: list[sparse.csr_array], reader: RowReader, top: int | None) -> pa.Table:
    """For each predicted relation whose columns the rows have."""
    predicted, given, refusals = reader.manifest.predicted, {}, []
    for index, relation in enumerate(predicted):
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
    parts = []
    for index, (staged, columns) in given.items():
        relation = predicted[index]
        types = relation.source, relation.target
        ends = [_nodes_named(reader, staged, *each) for each in zip(columns, types, strict=False)]
        if top:
            sources = ends[0][np.sort(np.unique(ends[0], return_index=True)[1])]
            blocks = top_targets(towers[index], sources, excluded[index], top)
            targets, scores = map(np.concatenate, list(zip(*blocks, strict=True))[1:])
            place, rank = np.nonzero(np.isfinite(scores))
            ends, figures = [sources[place], targets[place, rank]], {"rank": rank + 1, "score": scores[place, rank]}
        else:
            figures = {"score": pair_scores(towers[index], np.column_stack(ends))}
        source, target = (reader.keys[name].take(nodes) for name, nodes in zip(types, ends, strict=True))
        parts.append(
            pa.table({"relation": pa.repeat(relation.name, len(source)), "source": source, "target": target, **figures})
        )
    return pa.concat_tables(parts)


def _nodes_named(reader: RowReader, staged: Staged, column: str, node_type: str) -> np.ndarray:
    keys = reader.select(staged, reader.end(staged, column))[0]
    nodes = places_of(keys, reader.keys[node_type])
    if len(missing := np.flatnonzero(nodes < 0)):
        value = f"{quoted(keys[missing[0]].as_py() or '')} (data row {missing[0] + 1})"
        remedy = "Remove the row, or add it to the tables and train again."
        raise staged[column].error(f"{value} is no {node_type} of the graph. {remedy}")
    return nodes

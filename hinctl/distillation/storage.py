"""A student to and from the arrays of its file."""

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from hinctl.artifacts.student_file import Arrays, StudentFile, packed
from hinctl.artifacts.weights import weights_of
from hinctl.distillation.student import Student, StudentSettings
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import no_candidates
from hinctl.tasks.link import Towers


def arrays_of(student: Student, graph: Graph) -> Arrays:
    """A link student also keeps every node's embedding and the links that exist, to rank candidates by."""
    arrays = weights_of(student)
    for name, tower in zip(student.targets, student.by_type, strict=True):
        for node_type, keys in tower.keys.items():
            arrays |= packed(f"keys.{name}.{node_type}", keys)
    if graph.has_links:
        embeddings = student.scores(graph, np.arange(graph.target_count)).numpy(force=True)
        for name, start in graph.target_starts.items():
            arrays |= packed(f"nodes.{name}", graph.keys[name].combine_chunks())
            arrays[f"embeddings.{name}"] = embeddings[start : start + graph.sizes[name]]
        for index in range(len(graph.manifest.predicted)):
            arrays[f"links.{index}"] = np.array(no_candidates(graph, graph.known, index).nonzero(), np.int32)
    return arrays


def student_from(file: StudentFile) -> Student:
    settings, targets = StudentSettings.model_validate(file.card.settings), file.manifest.targets
    outputs = len(file.weight(targets[0], f"rest.{settings.layers - 2}.bias"))
    student = Student(file.manifest, [file.keys(name) for name in targets], outputs, settings)
    student.load_state_dict({name: torch.tensor(file.arrays[name]) for name in student.state_dict()})
    return student.eval()


def links_of(file: StudentFile) -> tuple[dict[str, pa.ChunkedArray], Towers, list[sparse.csr_array]]:
    """A link student's nodes, their queries and keys, and each relation's pairs that are no candidates."""
    decoder, towers, excluded = student_from(file).decoder, [], []
    for index, relation in enumerate(file.manifest.predicted):
        sources, targets = (
            torch.tensor(file.arrays[f"embeddings.{end}"]) for end in (relation.source, relation.target)
        )
        pairs = file.arrays[f"links.{index}"]
        towers.append((decoder.queries(index, sources), targets))
        excluded.append(sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(sources), len(targets))))
    return {name: pa.chunked_array([file.texts(f"nodes.{name}")]) for name in file.manifest.targets}, towers, excluded

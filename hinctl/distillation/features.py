"""Which features a student needs to keep up with its teacher."""

from dataclasses import replace

import numpy as np

from hinctl.data.examples import Examples
from hinctl.data.kinship import ancestors
from hinctl.data.manifest import Manifest
from hinctl.features.candidates import LONGEST_PATH, Candidates
from hinctl.features.choice import CERTAIN, SAMPLE_ROWS, Ranking
from hinctl.features.encoded import EncodedFeatures
from hinctl.features.feature import Feature
from hinctl.features.novelty import always_new, new_key_shares
from hinctl.features.peer_labels import choose_peer_labels
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.graph.selection import Selection
from hinctl.models.model import Model
from hinctl.progress import log
from hinctl.schema.models import Schema
from hinctl.wording import some

# A student takes over its trees' features until those that are left have this share of what all of them tell.
NEGLIGIBLE_SHARE = 0.01
MAX_FROM_TREES = 96
MAX_BEYOND_KEYS = 24
MAX_LABEL_PATHS = 4
MAX_FROM_LABELS = 64
# A feature with this share is worth a message, if a student cannot have it.
NOTABLE_SHARE = 0.05
# Of the validation rows: those whose parent has no training row.
OFTEN_NEW = 0.1


def student_features(teacher: Model) -> EncodedFeatures:
    """What the teacher's trees read, and what the labels depend on beyond the reach of a row's own keys."""
    task = teacher.task
    graph = task.graph
    selection = _with_parents(teacher.selection, graph.manifest)
    candidates = Candidates(graph, selection)
    dropping = _dropping(graph.manifest)
    importances = {feature: share for feature, share in teacher.importances().items() if _is_numeric_input(feature)}
    new_keys = always_new(graph, task.train, task.valid) if graph.manifest.target.split["unseen"] else set()
    lost = [feature for feature in importances if not _can_be_computed(feature, dropping, new_keys)]
    if notable := [feature.name(graph.manifest) for feature in lost if importances[feature] > NOTABLE_SHARE]:
        log.warning("A student cannot compute %s, and may fall behind its teacher on new rows.", some(notable, 3))
    shares = {feature: share for feature, share in importances.items() if feature not in lost}
    left = np.cumsum(list(shares.values())[::-1])[::-1]
    features = list(shares)[: min(MAX_FROM_TREES, int(np.sum(left > NEGLIGIBLE_SHARE)))]

    train, valid = (Examples(part.rows, task.targets(part.labels), part.groups) for part in (task.train, task.valid))
    far = [feature for feature in candidates.related() if _is_beyond_keys(feature) and feature.is_in(selection)]
    far = [feature for feature in far if _is_numeric_input(feature) and _can_be_computed(feature, dropping, new_keys)]
    features += Ranking(far, graph, train).unlike(far, MAX_BEYOND_KEYS, CERTAIN)
    features += _of_new_parents(teacher, candidates, dropping, new_keys)

    def is_far_key(path: MetaPath) -> bool:
        """A parent's, or one that a grandchild names."""
        if path.length > 1 and path.steps[0].leads_to_parent:
            return True
        is_named = path.length > 2 and path.steps[1].leads_to_children and candidates.is_single(path.steps[2])
        return (is_named or (path.length > 1 and path.steps[1].relation.is_edge_table)) and not _returns(path)

    learned: dict[Feature, np.ndarray] = {}
    found = [peers for peers, _ in choose_peer_labels(graph, selection, train, valid, 0, is_far_key)]
    for peers in [peers for peers in found if len(peers.paths) == 1][:MAX_LABEL_PATHS]:
        if sum(feature.is_from_labels for feature in features) + task.outputs <= MAX_FROM_LABELS:
            of_path, stored = peers.for_student(graph, range(task.outputs))
            features += [feature for feature in of_path if _can_be_computed(feature, dropping, new_keys)]
            learned |= stored
    rows = task.train.rows if task.is_split_by_time else None
    return EncodedFeatures.fitted(list(dict.fromkeys(features)), graph, learned, rows)


def _with_parents(selection: Selection, manifest: Manifest) -> Selection:
    """Pre-propagation brings a teacher its parents' columns even along foreign keys that are switched off."""
    joins = [relation for relation in manifest.relations if relation.is_foreign_key]
    above = ancestors(manifest.target.table, [(relation.source, relation.target) for relation in joins])
    if not (upwards := [relation.name for relation in joins if relation.source in above]):
        return selection
    edges = tuple(dict.fromkeys([*selection.edges, *upwards]))
    return replace(selection, edges=edges, depth=max(selection.depth, min(LONGEST_PATH, len(above))))


def _of_new_parents(teacher: Model, candidates: Candidates, dropping: set[str], new_keys: set[Step]) -> list[Feature]:
    """Where a key is often new it cannot stand for its parent, so a student reads what its teacher follows."""
    task = teacher.task
    graph = task.graph
    shares = new_key_shares(graph, task.train, task.valid)
    often = {step for step, share in shares.items() if step.leads_to_parent and share > OFTEN_NEW}
    if not often:
        return []
    features = [
        feature
        for feature in candidates.related()
        if not feature.path.steps and feature.steps[0] in often and feature.is_in(candidates.selection)
        if _is_numeric_input(feature) and _can_be_computed(feature, dropping, new_keys)
        if not feature.reads_siblings(graph.target)
    ]
    rows = np.arange(0, graph.target_count, -(-graph.target_count // SAMPLE_ROWS))
    answers = Examples(rows, teacher.predict(graph, rows))
    return Ranking(features, graph, answers).unlike(features, MAX_BEYOND_KEYS, CERTAIN)


def _is_numeric_input(feature: Feature) -> bool:
    """A row's own keys, words and vectors have inputs already, and other categories come through their labels."""
    return not feature.is_categorical and (not feature.is_own or feature.cells[0].step.relation.holds_numbers)


def _can_be_computed(feature: Feature, dropping: set[str], new_keys: set[Step]) -> bool:
    """A student cannot tell which keys training would have dropped, and has no series for a parent that is new."""
    if feature.has_window and feature.steps[0] in new_keys:
        return False
    counted = [step for step in feature.path.steps if step.relation.is_edge_table]
    counted += [cell.step for cell in feature.cells if cell.kind == "code"]
    return not _returns(feature.path) and not any(step.name in dropping for step in counted)


def _returns(path: MetaPath) -> bool:
    """Whether it leads to children in the target's own table, which a row that is scored alone does not have."""
    return any(step.leads_to_children and step.sender == path.start for step in path.steps)


def _dropping(manifest: Manifest) -> set[str]:
    """The relations with `dangling: drop`."""
    tables = Schema.model_validate(manifest.settings).tables
    columns = {
        (name, column) for name in tables for column, reading in tables[name].readings if reading.dangling == "drop"
    }
    return {encoder.relation for encoder in manifest.encoders if (encoder.table, encoder.column) in columns}


def _is_beyond_keys(feature: Feature) -> bool:
    """Of grandchildren, or a parent's column. Where each parent has few rows, its key cannot teach that."""
    if feature.path.steps:
        return feature.path.length > 1
    return not feature.is_aggregated and feature.steps[0].leads_to_parent

"""The signals that a graph and a selection offer for a predicted relation."""

from hinctl.data.manifest import Manifest
from hinctl.graph.metapaths import MetaPath, Step, metapaths, steps_of
from hinctl.graph.selection import Selection
from hinctl.recommend.signals import MAX_RANK, EaseSignal, Likeness, LowRank, Popularity, Signal, Walk
from hinctl.recommend.timed_signals import Habit, Repeats

MAX_PATH_LENGTH = 3
MAX_WALKS = 32
RANKS = (32, MAX_RANK)
# In horizons.
POPULARITY_HALF_LIVES = (0.125, 0.5, 2)
REPEAT_HALF_LIVES = (0.5, 4)


def offered_signals(manifest: Manifest, relation: int, shrinkage: float) -> list[Signal]:
    """Popularity comes first."""
    signals: list[Signal] = [Popularity(relation)]
    if manifest.target.link_timing:
        signals += [Popularity(relation, half_life) for half_life in POPULARITY_HALF_LIVES]
        signals += [Habit(relation, "idle time"), Habit(relation, "visits")]
    if manifest.target.links_repeat:
        signals += [Repeats(relation, half_life) for half_life in REPEAT_HALF_LIVES]
        signals += [Habit(relation, "share of visits"), Habit(relation, "recency")]
        signals += [Habit(relation, "source's repeats"), Habit(relation, "target's repeats")]
    # Popular targets need the larger penalty, as under dropout (Steck, 2020).
    signals.append(EaseSignal(relation, root=15 * shrinkage, linear=0.5 * shrinkage))
    signals += [LowRank(relation, rank) for rank in RANKS]
    return signals + _walks(manifest, relation)[:MAX_WALKS]


def is_selected(signal: Signal, manifest: Manifest, selection: Selection) -> bool:
    """The predicted links are always read, and the depth, which counts a network's layers, plays no part."""
    return all(
        step.name in manifest.target.links
        or step.name in selection.edges
        or (not step.relation.structural and selection.reads(Step(step.relation, True)))
        for step in signal.steps
    )


def as_read_by_signals(selection: Selection, manifest: Manifest) -> Selection:
    """It opens the same signals, and says so: the predicted links are on, and the depth reaches any walk's middle."""
    on = {*selection.edges, *manifest.target.links}
    edges = tuple(relation.name for relation in manifest.relations if relation.name in on)
    return Selection(selection.nodes, edges, depth=2).live(manifest)


def _walks(manifest: Manifest, relation: int) -> list[Signal]:
    """The shortest first, and of those the ones that keep to the predicted links."""
    predicted = manifest.predicted[relation]
    steps = [
        step
        for step in steps_of(manifest.relations)
        if not step.relation.holds_numbers and step.name not in manifest.target.exclude
        if step.to_source or step.sender != step.receiver
    ]
    own = Step(predicted, True)

    def allows(path: MetaPath, step: Step) -> bool:
        if step.is_dense:
            return path.steps == (own,) or (path.length == 2 and step == path.steps[1].reverse)
        # A parent's children all lead back to it.
        is_return = bool(path.steps) and path.steps[-1].leads_to_children and step == path.steps[-1].reverse
        return not is_return and not any(taken.is_dense for taken in path.steps)

    paths = metapaths(predicted.source, steps, MAX_PATH_LENGTH, allows)
    paths = [path for path in paths if path.end == predicted.target and path.steps and path.steps != (own,)]
    paths.sort(key=lambda path: (path.length, sum(step.name not in manifest.target.links for step in path.steps)))
    return [(Likeness if _ends_in_column(path, manifest) else Walk)(relation, path) for path in paths]


def _ends_in_column(path: MetaPath, manifest: Manifest) -> bool:
    """In a value, a parent or a partner of the target's that is at neither end of a predicted link."""
    last = path.steps[-1]
    return path.length > 1 and last.receiver not in manifest.targets and not last.leads_to_parent

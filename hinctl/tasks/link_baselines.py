"""The rivals that stand beside every score of links: each is one signal, with its best setting on validation."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from hinctl.data.manifest import Manifest
from hinctl.recommend.history import History
from hinctl.recommend.proposer import Proposer, by_one_signal
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.signals import EaseSignal, Popularity, Signal
from hinctl.recommend.timed_signals import Repeats
from hinctl.tasks.ranking import Rankings

# A setting is tripled, or divided by three, for as long as that helps, but no more often than this.
MAX_STEPS = 5
FIRST_PENALTY = 150.0


def baseline_names(manifest: Manifest) -> list[str]:
    return ["popularity", "ease", *(["repeats"] if manifest.target.links_repeat else [])]


def baseline_signals(manifest: Manifest, name: str, setting: float | None) -> list[Signal]:
    """One for each relation. The setting is EASE's penalty, or else a half-life in horizons."""
    relations = range(len(manifest.predicted))
    if name == "ease":
        return [EaseSignal(relation, flat=setting or FIRST_PENALTY) for relation in relations]
    return [
        Repeats(relation, setting or 1) if name == "repeats" else Popularity(relation, setting)
        for relation in relations
    ]


def ranked_by(signals: list[Signal], history: History) -> list[Ranking]:
    import torch  # It knows the verb's number of threads.

    return [Proposer.of_one(signal).ranking(history, by_one_signal, torch.get_num_threads()) for signal in signals]


def tuned_setting(manifest: Manifest, name: str, goodness: Callable[[Rankings], float]) -> float | None:
    if name == "popularity" and not manifest.target.link_timing:
        return None
    first = FIRST_PENALTY if name == "ease" else 1.0

    @cache
    def at(step: int) -> float:
        return goodness(partial(ranked_by, baseline_signals(manifest, name, first * 3.0**step)))

    direction = int(np.sign(at(1) - at(0))) or -1
    step = 0
    while abs(step) < MAX_STEPS and at(step + direction) > at(step):
        step += direction
    return first * 3.0**step

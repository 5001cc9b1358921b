"""The first stage of a recommender: its signals, and the weights by which they choose candidates."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from hinctl.recommend.candidates import CandidateRanking, Scorer, SignalScores
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.scores import RankingScores
from hinctl.recommend.signals import EaseSignal, Likeness, LowRank, Popularity, Signal, Walk
from hinctl.recommend.timed_signals import Habit, Repeats

Arrays = dict[str, np.ndarray]
AnySignal = Popularity | EaseSignal | LowRank | Walk | Likeness | Repeats | Habit
_STORED = TypeAdapter[list[Any]](list[Annotated[AnySignal, Field(discriminator="kind")]])


@dataclass(frozen=True)
class Proposer:
    # All of one relation, with its popularity first.
    signals: list[Signal]
    weights: np.ndarray
    candidates: int

    @classmethod
    def of_one(cls, signal: Signal) -> Self:
        """For `by_one_signal`."""
        return cls([Popularity(signal.relation), signal], np.array([0.0, 1.0]), 100)

    @property
    def relation(self) -> int:
        return self.signals[0].relation

    @property
    def by_columns(self) -> set[int]:
        return {place for place, signal in enumerate(self.signals) if isinstance(signal, Likeness)}

    def scored(self, history: History, threads: int, network: Ranking | None = None) -> SignalScores:
        """A `network`'s score is one more signal, which proposes nothing."""
        scores = [signal.scores(history) for signal in self.signals]
        scores += [RankingScores(network)] if network else []
        return SignalScores(history, self.relation, scores, self.by_columns, threads)

    def ranking(self, history: History, scorer: Scorer, threads: int, network: Ranking | None = None) -> Ranking:
        return CandidateRanking(self.scored(history, threads, network), self.weights, self.candidates, scorer)

    def arrays(self, prefix: str) -> Arrays:
        arrays = {"signals": np.frombuffer(_STORED.dump_json(self.signals), np.uint8), "weights": self.weights}
        return {prefix + name: array for name, array in (arrays | {"candidates": np.array([self.candidates])}).items()}

    @classmethod
    def stored(cls, arrays: Arrays, prefix: str) -> Self:
        signals = _STORED.validate_json(arrays[f"{prefix}signals"].tobytes())
        return cls(signals, arrays[f"{prefix}weights"], int(arrays[f"{prefix}candidates"][0]))


def by_one_signal(features: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The signal's own score. Popularity breaks its ties."""
    popularity, signal, *_ = features
    return np.where(signal == 0, popularity * 1e-20, signal * (1 + 1e-4 * np.log1p(popularity)))

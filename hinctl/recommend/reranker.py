"""A link student's recommender: a few signals with short tables, and one MLP that orders their candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from hinctl.recommend.history import History
from hinctl.recommend.pair_network import PairNetwork
from hinctl.recommend.proposer import Arrays, Proposer
from hinctl.recommend.ranking import Ranking


@dataclass(frozen=True)
class Reranker:
    proposer: Proposer
    network: PairNetwork
    # Whether the score of the student's towers is one more signal, as a graph network's was for its teacher.
    reads_towers: bool = False

    def ranking(self, history: History, threads: int, towers: Callable[[], Sequence[Ranking]]) -> Ranking:
        of_towers = towers()[self.proposer.relation] if self.reads_towers else None
        return self.proposer.ranking(history, self.network, threads, of_towers)

    def arrays(self) -> Arrays:
        prefix = f"reranker.{self.proposer.relation}."
        return (
            self.proposer.arrays(prefix)
            | self.network.arrays(prefix)
            | {f"{prefix}towers": np.array([self.reads_towers])}
        )

    @classmethod
    def all_in(cls, arrays: Arrays, relations: int) -> list[Self]:
        """One for each relation, or none in a student that ranks by its towers."""
        prefixes = [f"reranker.{relation}." for relation in range(relations) if "reranker.0.bounds" in arrays]
        return [
            cls(Proposer.stored(arrays, prefix), PairNetwork.stored(arrays, prefix), bool(arrays[f"{prefix}towers"][0]))
            for prefix in prefixes
        ]


def student_rankings(
    rerankers: Sequence[Reranker], towers: Callable[[History], Sequence[Ranking]], history: History, threads: int
) -> Sequence[Ranking]:
    of_towers = cache(partial(towers, history))
    return [reranker.ranking(history, threads, of_towers) for reranker in rerankers] or of_towers()


def reads_towers(rerankers: Sequence[Reranker]) -> bool:
    return not rerankers or rerankers[0].reads_towers

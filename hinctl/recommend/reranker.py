"""A link student's recommender: a few signals with short tables, and one MLP that orders their candidates."""

from dataclasses import dataclass
from typing import Self

from hinctl.recommend.history import History
from hinctl.recommend.pair_network import PairNetwork
from hinctl.recommend.proposer import Arrays, Proposer
from hinctl.recommend.ranking import Ranking


@dataclass(frozen=True)
class Reranker:
    proposer: Proposer
    network: PairNetwork

    def ranking(self, history: History, threads: int) -> Ranking:
        return self.proposer.ranking(history, self.network, threads)

    def arrays(self) -> Arrays:
        prefix = f"reranker.{self.proposer.relation}."
        return self.proposer.arrays(prefix) | self.network.arrays(prefix)

    @classmethod
    def all_in(cls, arrays: Arrays, relations: int) -> list[Self]:
        """One for each relation, or none in a student that ranks by its towers."""
        prefixes = [f"reranker.{relation}." for relation in range(relations) if "reranker.0.bounds" in arrays]
        return [cls(Proposer.stored(arrays, prefix), PairNetwork.stored(arrays, prefix)) for prefix in prefixes]

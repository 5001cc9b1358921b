"""The student of a link task: a tower for each end, and for a recommender's student the rerankers that stand for it."""

from collections.abc import Sequence

import numpy as np
import torch

from hinctl.artifacts.link_file import history_arrays
from hinctl.distillation.reranking import distilled_reranker
from hinctl.distillation.student import Student
from hinctl.models.model import Arrays, Model
from hinctl.models.recommender import Recommender
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.reranker import Reranker, reads_towers, student_rankings
from hinctl.recommend.towers import by_type

# Epochs times nodes, for towers that only serve exports.
TOWER_WORK = 600_000
MIN_EPOCHS = 4


def affordable_epochs(teacher: Model, epochs: int) -> int:
    if not isinstance(teacher, Recommender):
        return epochs
    return min(epochs, max(MIN_EPOCHS, TOWER_WORK // teacher.task.graph.target_count))


class LinkStudent(Student):
    MAX_STEPS = 32
    rerankers: Sequence[Reranker] = ()

    def learn_ranking(self, teacher: Model) -> None:
        """A teacher that is a network alone is copied by the towers."""
        towers = super().rankings if len(teacher.members) > 1 else None
        for member in teacher.members:
            if isinstance(member, Recommender):
                relations = range(len(member.proposers))
                self.rerankers = [distilled_reranker(member, one, self.settings, towers) for one in relations]

    def rankings(self, history: History) -> Sequence[Ranking]:
        return student_rankings(self.rerankers, super().rankings, history, torch.get_num_threads())

    def save(self) -> Arrays:
        return super().save() | {name: array for one in self.rerankers for name, array in one.arrays().items()}

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self.rerankers = Reranker.all_in(arrays, len(self.task.graph.manifest.predicted))

    def knowledge(self, history: History) -> Arrays:
        """What it needs of `history` to recommend with no `.hin`."""
        signals = [signal for reranker in self.rerankers for signal in reranker.proposer.signals]
        steps = [step for signal in signals for step in signal.live_steps]
        if not reads_towers(self.rerankers):
            return history_arrays(history, signals, steps)
        graph = history.graph
        embeddings = by_type(graph, self.predict(graph, np.arange(graph.target_count)))
        steps += [step for tower in self.towers for path in tower.reads.inputs for step in path.steps]
        return history_arrays(history, signals, steps) | {f"embeddings.{name}": one for name, one in embeddings.items()}

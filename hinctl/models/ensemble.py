"""Several models as one: a weighted mean of their logits, or for links a ranker over a network."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from hinctl.data.examples import Examples
from hinctl.features.feature import Feature
from hinctl.graph.hin import Graph
from hinctl.models.model import Arrays, Model
from hinctl.models.ranker import Ranker
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Ranking
from hinctl.tasks import LinkTask, Task

SHARES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


class Ensemble(Model):
    def __init__(self, members: list[Model], scales: np.ndarray | None = None) -> None:
        super().__init__(members[0].task, members[0].selection, None)
        self._members = members
        # Each member's logits are multiplied by its scale before the mean.
        self.scales = np.ones(len(members), np.float32) if scales is None else scales.astype(np.float32)
        self._note_epochs()

    @classmethod
    def averaging(cls, members: list[Model], valid: Examples) -> Self:
        """Of trained models, each on the scale that its own calibration gives it."""
        return cls(members, np.array([_calibrated(member, valid)[0] for member in members]))

    @property
    def members(self) -> list[Model]:
        return self._members

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        for member in self.members:
            member.fit(train, valid, title)
        self.scales = self.averaging(self.members, valid).scales
        self._note_epochs()

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        logits = np.stack([member.predict(graph, rows) for member in self.members])
        return (logits * self.scales[:, None, None]).mean(axis=0)

    def embed(self, graph: Graph, rows: np.ndarray) -> np.ndarray | None:
        """Those of the first member that has any."""
        embeddings = (member.embed(graph, rows) for member in self.members)
        return next((states for states in embeddings if states is not None), None)

    def importances(self) -> dict[Feature, float]:
        return {feature: share for member in self.members for feature, share in member.importances().items()}

    def save(self) -> Arrays:
        saved = enumerate(member.save() for member in self.members)
        arrays = {f"members.{index}.{name}": array for index, of_member in saved for name, array in of_member.items()}
        return arrays | {"scales": self.scales}

    def load(self, arrays: Arrays) -> None:
        self.scales = arrays["scales"]
        for index, member in enumerate(self.members):
            prefix = f"members.{index}."
            member.load({name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)})

    def on(self, device: torch.device) -> Self:
        for member in self.members:
            member.on(device)
        return self

    def refitted(self, title: str | None) -> Model:
        return Ensemble([member.refitted(title) for member in self.members], self.scales)

    def _note_epochs(self) -> None:
        longest = max(self.members, key=lambda member: len(member.curve))
        self.epochs = longest.epochs or max(member.epochs for member in self.members)
        self.curve = longest.curve


class Stack(Ensemble):
    """A ranker that has a network's score among its signals. The embeddings are the network's."""

    def __init__(self, members: list[Model]) -> None:
        super().__init__(members)
        (self.ranker,) = (member for member in members if isinstance(member, Ranker))
        (self.network,) = (member for member in members if member is not self.ranker)
        self.ranker.network = self.network

    @classmethod
    def supports(cls, task: type[Task]) -> bool:
        return Ranker.supports(task)

    @classmethod
    def averaging(cls, members: list[Model], valid: Examples) -> Self:
        """The trained ranker stays as it is, and another learns with the network."""
        stack = cls(
            [Ranker(one.task, one.selection, one.settings) if isinstance(one, Ranker) else one for one in members]
        )
        stack.ranker.fit(stack.task.train, valid)
        return stack

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        self.network.fit(train, valid, title)
        self.ranker.fit(train, valid, title)
        self._note_epochs()

    def rankings(self, history: History) -> Sequence[Ranking]:
        return self.ranker.rankings(history)

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        return self.network.predict(graph, rows)

    @property
    def bilinear_forms(self) -> np.ndarray:
        return self.network.bilinear_forms

    def refitted(self, title: str | None) -> Model:
        """Another network's scores would not be those that the ranker learned."""
        return self


def ensemble_for(task: Task) -> type[Ensemble]:
    return Stack if isinstance(task, LinkTask) else Ensemble


def blended(first: Model, second: Model, valid: Examples, min_gain: float) -> Model:
    """The better of two trained models, or a blend if that lowers the loss on `valid` by a share of `min_gain` more."""
    task = first.task
    first_scale, first_logits = _calibrated(first, valid)
    second_scale, second_logits = _calibrated(second, valid)
    targets = task.targets(valid.labels)
    losses = {
        share: task.held_out_loss((1 - share) * first_logits + share * second_logits, targets)
        for share in (0, 1, *SHARES)
    }
    share = min(SHARES, key=losses.__getitem__)
    if losses[share] >= (1 - min_gain) * min(losses[0], losses[1]):
        return first if losses[0] <= losses[1] else second
    weights = [(1 - share) * first_scale * _weights(first), share * second_scale * _weights(second)]
    members = [*first.members, *second.members]
    return Ensemble(members, np.concatenate(weights) * len(members))


def _weights(model: Model) -> np.ndarray:
    return model.scales / len(model.members) if isinstance(model, Ensemble) else np.ones(1)


def _calibrated(model: Model, valid: Examples) -> tuple[float, np.ndarray]:
    """The scale that calibration gives its logits, and those logits on that scale."""
    logits = model.predict(model.task.graph, valid.rows)
    scale = model.task.logit_scale(logits, valid.labels)
    return scale, scale * logits

"""What the models that are torch modules share."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.model import Arrays, Model
from hinctl.tasks import Task


class NeuralModel(nn.Module, Model):
    def __init__(self, task: Task, selection: Selection, settings: Any) -> None:
        nn.Module.__init__(self)
        Model.__init__(self, task, selection, settings)

    @classmethod
    def supports(cls, task: type[Task]) -> bool:
        return True

    @property
    def last_layer(self) -> nn.Module:
        return self.get_submodule("output")

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def on(self, device: torch.device) -> Self:
        return self.to(device)

    def embed(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        states: list[Tensor] = []
        with self.last_layer.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0])):
            self.predict(graph, rows)
        return torch.cat(states).numpy(force=True)

    def save(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()}

    def load(self, arrays: Arrays) -> None:
        try:
            self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})
        except RuntimeError as error:
            raise ValueError(str(error)) from error

"""What a teacher has to provide, and how most of them learn."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.graph.hin import Examples, Graph
from hinctl.graph.sampling import sampled
from hinctl.graph.selection import DEFAULT_DEPTH, Selection
from hinctl.models.loop import Training, fit
from hinctl.schema.strict import Strict
from hinctl.tasks.link import Decoder, PopularityBias, Towers
from hinctl.tasks.losses import held_out_loss
from hinctl.tasks.objectives import LinkObjective, RowObjective

View = TypeVar("View")


class TeacherSettings(Training):
    loss: Literal["task", "paper"] = "task"
    # Before training, auto becomes what fits in memory.
    mode: Literal["auto", "full", "sampled", "precomputed"] = "auto"
    batch_size: int = Field(1024, ge=1)
    fan_out: int = Field(10, ge=1)
    # For links.
    decoder: Literal["auto", "dot", "bilinear"] = "auto"
    link_loss: Literal["auto", "binary", "softmax"] = "auto"
    popularity: Literal["auto", "on", "off"] = "auto"
    link_width: int = Field(64, ge=1, le=4096)


class Teacher(nn.Module, Generic[View]):
    """Called on a view of some target rows, a teacher gives their logits, or for a link task their embeddings."""

    Settings: ClassVar[type[Strict]]
    # The depth of the vanilla and atomic selections, and the defaults that differ for a link task.
    DEPTH: ClassVar[int] = DEFAULT_DEPTH
    FOR_LINKS: ClassVar[dict[str, Any]] = {"epochs": 600, "validate_every": 5, "patience": 40}
    # For the search: settings that make a training cheap, the values that tuning may choose, and what it tries first.
    NARROW: ClassVar[dict[str, Any]] = {}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {}
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = []

    def __init__(self, graph: Graph, selection: Selection, settings: Any) -> None:
        super().__init__()
        self.selection, self.settings = selection, settings
        # The selection whose receptive field it reads.
        self.reach = selection
        # The epoch whose weights it kept; 0 for a closed form.
        self.epochs = 0
        self.curve: list[tuple[int, float]] = []
        self.outputs = settings.link_width if graph.has_links else graph.train.classes.shape[1]
        self.is_batched = isinstance(settings, TeacherSettings) and settings.mode in ("sampled", "precomputed")
        if graph.has_links:
            self.decoder = Decoder(graph.manifest, settings.link_width, settings.decoder)
            self.fame = PopularityBias(graph, settings.link_width, settings.popularity)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        """All that is fixed about scoring `rows`, which are in ascending order, ready on the model's device."""
        raise NotImplementedError

    def batch_view(self, graph: Graph, rows: np.ndarray, draw: np.random.Generator) -> View:
        return self.view(sampled(graph, self.reach, rows, self.settings.fan_out, draw), rows)

    def learn(self, graph: Graph, train: Examples, valid: Examples, title: str | None) -> None:
        """Gradient descent on `train`, stopped early on `valid`."""
        lesson = (
            LinkObjective(self, graph, train, valid) if graph.has_links else RowObjective(self, graph, train, valid)
        )
        fitted = fit(self, lesson.losses, lesson.validate, self.settings, title)
        self.epochs, self.curve = fitted.best_epoch, fitted.curve

    def refitted(self, graph: Graph, title: str | None) -> "Teacher":
        """The same model learned anew from training and validation rows, for as many epochs as this one needed."""
        exactly = {"epochs": self.epochs, "validate_every": self.epochs} if self.epochs else {}
        teacher = type(self)(graph, self.selection, self.settings.model_copy(update=exactly))
        teacher.to(self.device).learn(graph, graph.known, graph.valid, title)
        return teacher

    @torch.no_grad()
    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        """Its outputs for `rows`. Sampling, if there is any, is the same each time."""
        self.eval()
        if not self.is_batched:
            outputs = self(self.view(graph, rows))
        else:
            draw = np.random.default_rng(0)
            batches = np.array_split(rows, max(1, len(rows) // self.settings.batch_size))
            outputs = torch.cat([self(self.batch_view(graph, batch, draw)) for batch in batches])
        return self.fame(outputs, rows) if graph.has_links else outputs

    @torch.no_grad()
    def towers(self, graph: Graph) -> Towers:
        return self.decoder.towers(graph, self.scores(graph, np.arange(graph.target_count)))

    def held_out_loss(self, graph: Graph, held_out: Examples) -> float:
        return held_out_loss(self, graph, held_out)

"""Which teacher to train, and with what settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from hinctl.errors import InputError, quoted, suggestion
from hinctl.graph.hin import Examples, Graph
from hinctl.graph.selection import Selection
from hinctl.models.ensemble import Average
from hinctl.models.gnn.network import Teacher
from hinctl.models.gnn.precomputed import PrecomputedSRGCN
from hinctl.models.memory import choose_mode
from hinctl.models.registry import TEACHERS
from hinctl.schema.strict import Strict, parse_settings

# Each of ridge's steps takes time in proportion to edges times classes.
MAX_RIDGE_WORK = 2e8


def default_models(graph: Graph) -> str:
    """With no --model these are trained, and validation chooses among them and their average."""
    work = sum(relation.count for relation in graph.manifest.relations) * graph.train.classes.shape[1]
    return "srgcn" if graph.has_links or work > MAX_RIDGE_WORK else "srgcn,ridge"


@dataclass(frozen=True)
class ModelConfig:
    """The settings of each model. Several make an average."""

    members: dict[str, Strict]

    @classmethod
    def named(cls, models: str, for_links: bool = False) -> "ModelConfig":
        names = [name.strip().lower() for name in str(models).split(",")]
        for name in names:
            if name not in TEACHERS:
                raise InputError(f"There is no model named {quoted(name)}. {suggestion(name, TEACHERS)}")
        if for_links and (len(names) > 1 or names[0] in ("ridge", "trees")):
            raise InputError(f"{quoted(models)} cannot predict links. Name one network, such as srgcn.")
        return cls({name: TEACHERS[name].Settings(**TEACHERS[name].FOR_LINKS if for_links else {}) for name in names})

    @property
    def depth(self) -> int:
        """Of the vanilla and atomic selections."""
        return TEACHERS[next(iter(self.members))].DEPTH

    @property
    def name(self) -> str:
        return ",".join(self.members)

    def settings(self) -> dict[str, Any]:
        """In the form that `changed` takes."""
        return {
            f"{name}.{key}" if len(self.members) > 1 else key: value
            for name, settings in self.members.items()
            for key, value in settings.model_dump().items()
        }

    def changed(self, settings: Mapping[str, Any] | None, source: str = "--set ") -> "ModelConfig":
        """A key such as `lr` changes every member that has it, and `srgcn.lr` that member alone."""
        values = {name: each.model_dump() for name, each in self.members.items()}
        for given, value in (settings or {}).items():
            member, _, key = given.rpartition(".")
            if key == "depth":
                raise InputError(f"{source}depth: the depth is part of the selection. Change it in refined.yaml.")
            owners = [name for name in values if member in ("", name) and key in values[name]]
            if not owners:
                known = [f"{name}.{key}" if member else key for name in values for key in values[name]]
                raise InputError(
                    f"{source}{quoted(given)}: {self.name} has no such setting. {suggestion(given, known)}"
                )
            for name in owners:
                values[name][key] = value
        return ModelConfig({name: parse_settings(TEACHERS[name].Settings, values[name], source) for name in values})

    def only(self, models: str) -> "ModelConfig":
        return ModelConfig({name: self.members[name] for name in models.split(",")})

    def sized(self, graph: Graph, selection: Selection, device: torch.device) -> "ModelConfig":
        """With the mode in which each member fits in memory."""
        modes = {name: choose_mode(name, settings, graph, selection, device) for name, settings in self.members.items()}
        return self.changed(
            {f"{name}.mode": mode for name, mode in modes.items() if hasattr(self.members[name], "mode")}
        )

    def build(self, graph: Graph, selection: Selection) -> Teacher:
        members = [_kind(name, settings)(graph, selection, settings) for name, settings in self.members.items()]
        return members[0] if len(members) == 1 else Average(graph, members)

    def fit(
        self,
        graph: Graph,
        selection: Selection,
        rows: tuple[Examples, Examples],
        seed: int,
        device: torch.device,
        title: str | None = None,
    ) -> dict[str, Teacher]:
        """Learn from the first of `rows`, and stop early on the second. Gives the whole, and then each member."""
        torch.manual_seed(seed)
        teacher = self.build(graph, selection).to(device)
        teacher.learn(graph, *rows, title)
        parts = dict(zip(self.members, teacher.members, strict=True)) if isinstance(teacher, Average) else {}
        return {self.name: teacher, **parts}


def _kind(name: str, settings: Strict) -> type[Teacher]:
    return PrecomputedSRGCN if getattr(settings, "mode", None) == "precomputed" else TEACHERS[name]

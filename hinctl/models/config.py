"""Which models to train, and with what settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import psutil
import torch

from hinctl.data.examples import Examples
from hinctl.errors import InputError, listed, quoted, suggestion
from hinctl.graph.selection import Selection
from hinctl.models.ensemble import ensemble_for
from hinctl.models.model import Model
from hinctl.models.ranker import Ranker
from hinctl.models.recommender import Recommender
from hinctl.models.registry import TEACHERS
from hinctl.schema.strict import Strict, parse_settings
from hinctl.tasks import TASKS, RowTask, Task

# On a CPU, batches are quicker than the whole graph beyond this, even where there is room.
MAX_FULL_BYTES = 6 << 30
USABLE_SHARE = 0.7


@dataclass(frozen=True)
class ModelConfig:
    """The settings of each model. Several make an average."""

    members: dict[str, Strict]

    @classmethod
    def named(cls, models: str, kind: str) -> Self:
        """With the defaults for this kind of task."""
        names = [name.strip().lower() for name in str(models).split(",")]
        for name in names:
            if name not in TEACHERS:
                raise InputError(f"There is no model named {quoted(name)}. {suggestion(name, TEACHERS)}")
        if not all(TEACHERS[name].supports(TASKS[kind]) for name in names):
            hint = listed(name for name, model in TEACHERS.items() if model.supports(TASKS[kind]))
            raise InputError(f"{quoted(models)} cannot learn a '{kind}' task. Choose from {hint}.")
        # Only logits can be averaged.
        networks = [name for name in names if not issubclass(TEACHERS[name], Recommender)]
        is_stack = len(names) == 2 and len(networks) == 1 and Ranker.NAME in names
        if len(names) > 1 and not is_stack and not issubclass(TASKS[kind], RowTask):
            raise InputError(
                f"{quoted(models)} cannot learn a '{kind}' task. Name one model, or ranker and one network."
            )
        return cls({name: TEACHERS[name].Settings(**TEACHERS[name].TASK_SETTINGS.get(kind, {})) for name in names})

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls({member.NAME: member.settings for member in model.members})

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

    def changed(self, settings: Mapping[str, Any] | None, source: str = "--set ") -> Self:
        """A key such as `lr` changes every member that has it, and `srgcn.lr` that member alone."""
        values = {name: member.model_dump() for name, member in self.members.items()}
        for given, value in (settings or {}).items():
            member, _, key = given.rpartition(".")
            if key == "depth":
                raise InputError(f"{source}depth: the depth is part of the selection. Change it in refined.yaml.")
            owners = [name for name in values if member in ("", name) and key in values[name]]
            if not owners:
                known = [f"{name}.{key}" if member else key for name in values for key in values[name]]
                hint = suggestion(given, known)
                raise InputError(f"{source}{quoted(given)}: {self.name} has no such setting. {hint}")
            for name in owners:
                values[name][key] = value
        return type(self)({name: parse_settings(TEACHERS[name].Settings, values[name], source) for name in values})

    def only(self, *names: str) -> Self:
        return type(self)({name: self.members[name] for name in names})

    def without(self, name: str) -> Self:
        return self.only(*(other for other in self.members if other != name))

    def sized(self, task: Task, selections: Sequence[Selection], device: torch.device) -> Self:
        """With the one mode in which each member fits in memory on all of `selections`."""
        modes = {name: _mode(name, settings, task, selections, device) for name, settings in self.members.items()}
        return self.changed({f"{name}.mode": modes[name] for name in modes if hasattr(self.members[name], "mode")})

    def build(self, task: Task, selection: Selection) -> Model:
        members = [TEACHERS[name].build(task, selection, settings) for name, settings in self.members.items()]
        return members[0] if len(members) == 1 else ensemble_for(task)(members)

    def fit(
        self,
        task: Task,
        selection: Selection,
        examples: tuple[Examples, Examples],
        seed: int,
        device: torch.device,
        title: str | None = None,
    ) -> Model:
        """Learn from the first of `examples`, and stop early on the second."""
        torch.manual_seed(seed)
        model = self.build(task, selection).on(device)
        model.fit(*examples, title)
        return model


def total_bytes(device: torch.device) -> int:
    """Not what is free: the modes are different models, and a busy moment must not choose among them."""
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total


def _mode(name: str, settings: Any, task: Task, selections: Sequence[Selection], device: torch.device) -> str:
    """The mode that was asked for, or the first that fits. What cannot fit is refused."""
    estimates = [TEACHERS[name].memory(task, selection, settings) for selection in selections]
    needs = {mode: max(estimate[mode] for estimate in estimates) for mode in estimates[0]}
    asked = getattr(settings, "mode", "auto")
    if asked != "auto" and asked not in needs:
        raise InputError(f"--set mode={asked}: only srgcn with activation=identity has that form. Use mode=sampled.")
    modes = list(needs) if asked == "auto" else [asked]
    if len(modes) > 1 and device.type == "cpu" and needs["full"] > MAX_FULL_BYTES:
        modes.remove("full")
    room = USABLE_SHARE * total_bytes(device)
    if fitting := [mode for mode in modes if needs[mode] <= room]:
        return fitting[0]
    smallest = min(modes, key=needs.__getitem__)
    raise InputError(
        f"{name} needs about {needs[smallest] / 1e9:,.1f} GB (mode={smallest}), and {device} has {room / 1e9:,.1f} GB. "
        "Switch off large node types or lower the depth in refined.yaml, or lower width, batch_size or fan_out."
    )

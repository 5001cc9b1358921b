"""A `.model` file's description of itself. Reading one needs no torch."""

import json
import shlex
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from hinctl.artifacts.refined import RecommendedConfig
from hinctl.data.manifest import Manifest
from hinctl.errors import InputError, check_format
from hinctl.files import replacing
from hinctl.graph.selection import Selection
from hinctl.progress import log
from hinctl.tasks.task import Calibration

FORMAT_VERSION = 2
METADATA_KEY = "hinctl"


class Card(BaseModel):
    # An exported network leaves defaults out, so one that states no version has the first.
    format_version: int = 1
    role: Literal["teacher", "student"]
    model: str
    settings: dict[str, Any]
    seed: int
    # The fingerprint of the graph that it was trained on.
    graph: str
    task: str
    classes: list[str]
    calibration: Calibration
    metrics: dict[str, dict[str, float]]
    # The metric to lead with. A model of format 1 has its kind of task's.
    metric: str | None = None
    # For a small table: its teacher's `metrics` and `intervals`, over `folds` of its training and validation `rows`.
    cross_validated: dict[str, Any] | None = None
    # If its teacher's validation score is nearly perfect: the inputs that give it.
    telling_inputs: list[str] = []
    # The name of a trivial predictor, and its metrics on the same rows.
    baseline: dict[str, Any] | None = None
    epochs: int
    # The epoch and loss of each validation in training.
    curve: list[tuple[int, float]] = []
    # Whether it, or its teacher, also learned from the validation labels. A teacher's `metrics` are from before that.
    refit: bool = False
    # The options of the command that made it.
    options: list[str] = []
    # A student's is its teacher's.
    selection: Selection
    # For a teacher: what --selection said, or None if it took the default.
    selection_source: str | None = None
    # For a teacher: the configuration that its selection's file recommended.
    advice: RecommendedConfig = RecommendedConfig()
    # For a teacher: whether distill made it, and so may make it again.
    automatic: bool = False
    # For a student: the fingerprint of its teacher's file.
    teacher: str | None = None
    # For a student: its graph's manifest, which says how raw columns are read.
    manifest: Manifest | None = None
    # The names of the features that its trees or its student read, the most important first.
    features: list[str] = []
    # The CRC-32 of the file's tensors.
    checksum: int | None = None

    def summary(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json",
            include={"model", "features", "settings", "selection", "epochs", "refit", "metrics", "baseline"}
            | {"metric", "cross_validated", "telling_inputs"},
        )

    def warn_if_constant(self) -> None:
        if not any(self.calibration.scale):
            log.warning("The %s found nothing that holds on the validation rows, and predicts a constant.", self.role)

    def command(self, path: Path, hin: Path) -> str:
        """The command that makes this model again."""
        verb = "train" if self.role == "teacher" else "distill"
        return shlex.join(["hinctl", verb, str(hin), "-o", str(path), *self.options])

    def check_graph(self, path: Path, manifest: Manifest, hin: Path) -> None:
        if self.graph != manifest.fingerprint:
            raise InputError(f"{path} was trained on another graph than {hin}. Run: {self.command(path, hin)}")


def read_card(path: Path) -> Card:
    if not path.is_file():
        raise InputError(f"There is no model at {path}. 'hinctl train' and 'hinctl distill' make them.")
    try:
        with safe_open(path, framework="numpy") as file:
            content = json.loads((file.metadata() or {})[METADATA_KEY])
        check_format(path, content["format_version"], FORMAT_VERSION)
        return Card.model_validate(content)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        remedy = "Give a file that 'hinctl train' or 'hinctl distill' wrote."
        raise InputError(f"{path} is not a hinctl model, or is cut short. {remedy}") from error


def checksum_of(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


def read_arrays(path: Path, card: Card) -> dict[str, np.ndarray]:
    arrays = load_file(path)
    if card.checksum not in (None, checksum_of(arrays)):
        raise InputError(f"The weights in {path} are damaged. Copy the file again, or make it again.")
    return arrays


def save_model(path: Path, arrays: dict[str, np.ndarray], card: Card) -> None:
    description = card.model_copy(update={"checksum": checksum_of(arrays)}).model_dump_json()
    with replacing(path) as draft:
        draft.write_bytes(
            save({name: np.ascontiguousarray(arrays[name]) for name in arrays}, {METADATA_KEY: description})
        )

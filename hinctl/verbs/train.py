"""train: fit a model that reads the graph, the teacher."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hinctl.artifacts.refined import DEFAULT_PATH
from hinctl.device import computing
from hinctl.files import PathLike, check_output
from hinctl.models.teacher import TeacherOptions, train_teacher
from hinctl.options import check_seed
from hinctl.tasks import load_task


def train(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "teacher.model",
    model: str | None = None,
    selection: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Train on `selection`: "vanilla", "atomic" or a file. By default `refined.yaml` if there, else the better of both.

    The default `model` is the one that the file names, else the best on validation rows of srgcn, ridge, trees and
    their blends. With `refit` it is then trained again, on the validation labels too.
    """
    started = time.perf_counter()
    check_seed(seed)
    check_output(Path(output), Path(hin), Path(selection or DEFAULT_PATH), kind="teacher")
    options = TeacherOptions(seed, model, selection, settings, refit)
    with computing(device, threads) as chosen:
        card = train_teacher(load_task(Path(hin)), Path(hin), Path(output), options, chosen)
    return {"output": str(output), **card.summary(), "seconds": time.perf_counter() - started}

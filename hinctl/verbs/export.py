"""export: a student as ONNX, a model's embeddings or features, or a graph for other libraries."""

import re
import time
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import read_card
from hinctl.artifacts.refined import choose_selection
from hinctl.data.store import is_database
from hinctl.device import computing
from hinctl.distillation.distil import load_model
from hinctl.errors import InputError, quoted, suggestion
from hinctl.exporters import graphs
from hinctl.exporters.embeddings import write_embeddings
from hinctl.exporters.features import write_features
from hinctl.exporters.network import write_network
from hinctl.exporters.query import write_query
from hinctl.files import PathLike, check_output, is_kind, replacing
from hinctl.models.model import Model
from hinctl.options import check_seed
from hinctl.tasks import Task, load_for_evaluation, load_task

# For each format: the end of its default name, and the kind of file that it may replace.
FORMATS = {
    "onnx": (".onnx", "network"),
    "embeddings": ("-embeddings.parquet", "table of embeddings"),
    "features": ("-features.parquet", "table of features"),
    "sql": (".sql", "query"),
    "parquet": ("-parquet", ""),
    "dgl": (".dgl", "DGL graph"),
    "pyg": (".pt", "PyG graph"),
}


def export(
    file: PathLike,
    *,
    format: str | None = None,
    output: PathLike | None = None,
    hin: PathLike = "atomic.hin",
    selection: PathLike = "atomic",
    tower: str | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Write a model as "onnx" or "embeddings", or the `selection` of a graph as "parquet", "dgl" or "pyg".

    Either can be written as "features", or if it has time as "sql".
    """
    started = time.perf_counter()
    path = Path(file)
    check_seed(seed)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a model or a .hin.")
    if is_kind(path, "network"):
        raise InputError(f"{path} is an export already. Give the .model that it was made from.")
    is_graph = is_database(path)
    kind = str(format or ("parquet" if is_graph else "onnx")).lower()
    if kind not in FORMATS:
        raise InputError(f"--format {quoted(kind)} is not known. {suggestion(kind, FORMATS)}")
    if kind not in ("features", "sql") and is_graph != (kind in graphs.WRITERS):
        remedy = "Use parquet, dgl or pyg, or give a model." if is_graph else "Use onnx or embeddings, or give a .hin."
        raise InputError(f"{path} cannot be written as {kind}. {remedy}")
    if (tower and kind != "onnx") or (selection != "atomic" and not is_graph):
        option = "--tower" if tower and kind != "onnx" else "--selection"
        raise InputError(f"{option} means nothing for {kind}. Remove it.")
    suffix = f"-{re.sub(r'[^-A-Za-z0-9_.]', '_', tower)}" if tower else ""
    output = Path(output or path.stem + suffix + FORMATS[kind][0])
    if kind == "features" and output.suffix.lower() != ".parquet":
        raise InputError(f"Cannot write features as {quoted(output.name)}. End the name in .parquet.")
    _check_place(output, kind, path, Path(hin))
    with computing(device, threads) as chosen, replacing(output) as draft:
        if kind == "onnx":
            result = write_network(path, tower, draft)
        elif kind == "sql":
            result = write_query(path, Path(hin), draft)
        elif kind == "embeddings":
            result = write_embeddings(_model(path, load_task(Path(hin)), Path(hin), chosen), path, draft)
        elif kind == "features":
            task, whole, test = load_for_evaluation(path if is_graph else Path(hin))
            model = None if is_graph else _model(path, task, Path(hin), chosen)
            part = model.selection if model else choose_selection(selection, whole.manifest, path)[0]
            result = write_features(task, whole, test, part, list(model.importances()) if model else [], draft)
        else:
            task = load_task(path)
            part, _ = choose_selection(selection, task.graph.manifest, path, len(task.graph.sizes))
            result = graphs.write_graph(task, part, kind, draft)
            if output.is_dir():
                output.rename(draft.with_name("earlier"))
    return {"output": str(output), "format": kind, **result, "seconds": time.perf_counter() - started}


def _check_place(output: Path, kind: str, *inputs: Path) -> None:
    if kind != "parquet":
        check_output(output, *inputs, kind=FORMATS[kind][1])
    elif output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file, and this format is a folder. Give -o another name.")
    elif output.exists() and (
        output.samefile(".") or {file.name for file in output.iterdir()} - graphs.files_in(output)
    ):
        raise InputError(f"{output} holds other files than an exported graph. Give -o a new folder.")
    else:
        check_output(output / graphs.INDEX_FILE)


def _model(path: Path, task: Task, hin: Path, device: torch.device) -> Model:
    card = read_card(path)
    card.check_graph(path, task.graph.manifest, hin)
    return load_model(path, card, task, device)

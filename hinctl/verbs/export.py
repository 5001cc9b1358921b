"""export: a student as ONNX, a model's embeddings, or a graph for other libraries."""

import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import torch
from torch import Tensor, nn

from hinctl.artifacts.card import read_card
from hinctl.artifacts.refined import choose_selection
from hinctl.artifacts.student_file import StudentFile
from hinctl.data.store import is_database, read_manifest
from hinctl.device import computing
from hinctl.distillation.student import Student
from hinctl.errors import InputError, quoted, suggestion
from hinctl.exporters import check, graphs
from hinctl.files import PathLike, check_output, is_kind, replacing
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.models.registry import Teacher
from hinctl.runtime.predictor import Predictor, as_column, serialised
from hinctl.verbs.models import load_model
from hinctl.verbs.options import check_seed

ENDINGS = {"onnx": ".onnx", "embeddings": "-embeddings.parquet", "parquet": "-parquet", "dgl": ".dgl", "pyg": ".pt"}
FILE_KINDS = {"onnx": "network", "embeddings": "table of embeddings", "dgl": "DGL graph", "pyg": "PyG graph"}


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
    """Write a model as "onnx" or "embeddings", or the `selection` of a graph as "parquet", "dgl" or "pyg"."""
    started, path = time.perf_counter(), Path(file)
    check_seed(seed)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a model or a .hin.")
    if is_kind(path, "network"):
        raise InputError(f"{path} is an export already. Give the .model that it was made from.")
    is_graph = is_database(path)
    kind = str(format or ("parquet" if is_graph else "onnx")).lower()
    if kind not in ENDINGS:
        raise InputError(f"--format {quoted(kind)} is not known. {suggestion(kind, ENDINGS)}")
    if is_graph != (kind in graphs.WRITERS):
        remedy = "Use parquet, dgl or pyg, or give a model." if is_graph else "Use onnx or embeddings, or give a .hin."
        raise InputError(f"{path} cannot be written as {kind}. {remedy}")
    if (tower and kind != "onnx") or (selection != "atomic" and not is_graph):
        raise InputError(
            f"--{'tower' if tower and kind != 'onnx' else 'selection'} means nothing for {kind}. Remove it."
        )
    output = Path(output or path.stem + (f"-{re.sub(r'[^-A-Za-z0-9_.]', '_', tower)}" if tower else "") + ENDINGS[kind])
    _check_place(output, kind, path, Path(hin))
    with computing(device, threads) as chosen, replacing(output) as draft:
        if kind == "onnx":
            result = _network(path, tower, draft)
        elif kind == "embeddings":
            result = _embeddings(path, Path(hin), chosen, draft)
        else:
            graph = load_graph(path)
            portable = graphs.Portable.of(graph, choose_selection(selection, graph.manifest, path, len(graph.sizes))[0])
            graphs.WRITERS[kind](portable, draft)
            counts = {name: len(fields["weight"]) for (_, name, _), fields in portable.edges.items()}
            result = {"nodes": {name: len(keys) for name, keys in portable.keys.items()}, "edges": counts}
            if output.is_dir():
                output.rename(draft.with_name("earlier"))
    return {"output": str(output), "format": kind, **result, "seconds": time.perf_counter() - started}


def _check_place(output: Path, kind: str, *inputs: Path) -> None:
    if kind != "parquet":
        check_output(output, *inputs, kind=FILE_KINDS[kind])
    elif output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file, and this format is a folder. Give -o another name.")
    elif output.exists() and (
        output.samefile(".") or {each.name for each in output.iterdir()} - graphs.files_in(output)
    ):
        raise InputError(f"{output} holds other files than an exported graph. Give -o a new folder.")
    else:
        check_output(output / graphs.INDEX_FILE)


def _network(path: Path, tower: str | None, draft: Path) -> dict[str, Any]:
    student = StudentFile.read(path)
    draft.write_bytes(serialised(student, tower))
    predictor = Predictor(draft.read_bytes(), path)
    if not (difference := check.difference(student, predictor)) <= check.TOLERANCE:
        raise RuntimeError(f"The network differs from {path} by {difference:.3g}, and was not written")
    checked = {"checked_rows": check.CHECKED_ROWS, "difference": difference}
    return {"inputs": predictor.inputs, "bytes": predictor.size, **checked}


def _embeddings(path: Path, hin: Path, device: torch.device, draft: Path) -> dict[str, Any]:
    card = read_card(path)
    card.check_graph(path, read_manifest(hin), hin)
    graph = load_graph(hin)
    model = load_model(path, card, graph, device)
    states = _states(model, graph, path).split([graph.sizes[name] for name in graph.targets])
    parts = [(name, graph.keys[name], each) for name, each in zip(graph.targets, states, strict=True)]
    if isinstance(model, Student) and not graph.has_links:
        keys, vectors = model.by_type[0].keys, model.by_type[0].vectors
        by_type = zip(keys.items(), vectors.split([len(each) for each in keys.values()]), strict=False)
        parts += [(name, of_type, each) for (name, of_type), each in by_type if name != graph.target]
    tables = (
        pa.table({"type": pa.repeat(name, len(keys)), "key": keys, "embedding": as_column(each.numpy(force=True))})
        for name, keys, each in parts
    )
    pyarrow.parquet.write_table(pa.concat_tables(tables), draft)
    return {"nodes": {name: len(keys) for name, keys, _ in parts}}


def _states(model: Teacher | Student, graph: Graph, path: Path) -> Tensor:
    """For links what the decoder reads; otherwise what the last linear layer does."""
    rows = np.arange(graph.target_count)
    if graph.has_links:
        return model.scores(graph, rows)
    networks = [each for each in getattr(model, "members", [model]) if any(map(_is_linear, each.modules()))]
    if not networks:
        raise InputError(f"{path} is linear, and has no embeddings. Export its student, or train another --model.")
    heard: list[Tensor] = []
    last = [each for each in networks[0].modules() if _is_linear(each)][-1]
    with last.register_forward_pre_hook(lambda _, given: heard.append(given[0])):
        networks[0].scores(graph, rows)
    return torch.cat(heard)


def _is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear)

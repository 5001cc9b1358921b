"""inspect: describe any file that hinctl wrote."""

from pathlib import Path
from typing import Any

from hinctl.artifacts.card import read_card
from hinctl.artifacts.refined import open_refined
from hinctl.data.store import is_database, read_manifest
from hinctl.errors import InputError
from hinctl.files import PathLike, file_fingerprint, is_kind


def inspect(file: PathLike) -> dict[str, Any]:
    """What a graph, a selection, a model or an exported network holds. `artifact` says which it is."""
    path = Path(file)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a .hin, a refined.yaml or a .model.")
    if is_database(path) or path.suffix == ".hin":
        manifest = read_manifest(path)
        counts = {"nodes": manifest.node_counts(), "edges": manifest.edge_counts(), "split": manifest.target.split}
        return {"artifact": "graph", **counts, **manifest.model_dump()}
    if path.suffix.lower() == ".onnx":
        from hinctl.runtime.student import load  # Slow to import.

        predictor = load(path)
        return {
            "artifact": "network",
            "inputs": predictor.inputs,
            **predictor.card.model_dump(mode="json", exclude={"manifest"}),
        }
    is_model = path.suffix == ".model" or is_kind(path, "model")
    if not is_kind(path, "selection") and not is_model:
        raise InputError(f"{path} is not a file that hinctl wrote. Give a .hin, a refined.yaml or a .model.")
    if not is_model:
        return {"artifact": "selection", **open_refined(path)[1].model_dump(mode="json")}
    card = read_card(path)
    return {
        "artifact": "model",
        "fingerprint": file_fingerprint(path),
        **card.model_dump(mode="json", exclude={"manifest"}),
    }

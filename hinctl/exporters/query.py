"""The DuckDB query that makes the inputs of a model with time."""

from pathlib import Path
from typing import Any

from hinctl.artifacts.card import read_card
from hinctl.data.store import is_database, read_manifest
from hinctl.errors import InputError
from hinctl.runtime.student import load
from hinctl.temporal.sql import query_of


def write_query(path: Path, hin: Path, draft: Path) -> dict[str, Any]:
    """Of a student the inputs that it reads; of a teacher or a graph, all."""
    card = None if is_database(path) else read_card(path)
    student = load(path) if card and card.role == "student" else None
    manifest = student.manifest if student else read_manifest(hin if card else path)
    if card:
        card.check_graph(path, manifest, hin)
    if not manifest.timing:
        raise InputError(f"{path} has no time. Its network reads raw rows, and needs no query: use --format onnx.")
    names = student.columns if student else [encoder.column for encoder in manifest.encoders]
    draft.write_text(query_of(manifest.timing, names), encoding="utf-8")
    return {"features": list(dict.fromkeys(names))}

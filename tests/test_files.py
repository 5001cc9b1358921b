"""-o replaces a file of its own kind, and never a user's file that only holds the same words."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import hinctl
from hinctl import InputError
from hinctl.files import KINDS, is_kind
from tests.support import BRIEF

WORDS = '{"hinctl": \\"role\\":\\"teacher \\"role\\":\\"student \x12\x06hinctl name="generator" content="hinctl'
SCHEMA = "# Inferred by hinctl\ntables:\n  well:\n    columns:\n      depth: number\n      nodes: number\ntask: {}\n"


def test_each_output_is_of_its_own_kind_alone(in_shop):
    hinctl.train(model="mlp", settings={"epochs": 1})
    hinctl.distill(settings=BRIEF)
    Path("chosen.yaml").write_text("depth: 1\nnodes: {word: true}")
    outputs = {
        "atomic.hin": {"graph"},
        "chosen.yaml": {"selection"},
        "teacher.model": {"model", "teacher"},
        "student.model": {"model", "student"},
        hinctl.export("student.model")["output"]: {"network"},
        hinctl.export("teacher.model", format="embeddings")["output"]: {"table of embeddings"},
        hinctl.export("atomic.hin", format="features")["output"]: {"table of features"},
        hinctl.export("atomic.hin", format="dgl")["output"]: {"DGL graph"},
        hinctl.export("atomic.hin", format="pyg")["output"]: {"PyG graph"},
    }
    for name, kinds in outputs.items():
        assert {kind for kind in KINDS if is_kind(Path(name), kind)} == kinds


def test_a_users_file_is_of_no_kind_whatever_its_name(in_shop):
    Path("schema.yaml").write_text(SCHEMA)
    shutil.copy("schema.yaml", "my-refined.yaml")
    Path("notes.dgl").write_text(WORDS)
    torch.save({"notes": "generator", "by": "hinctl"}, "checkpoint.pt")
    pq.write_table(pa.table({"word": ["a"], "embedding": [[1.0]]}), "my-embeddings.parquet")
    for name in ("schema.yaml", "my-refined.yaml", "notes.dgl", "checkpoint.pt", "my-embeddings.parquet"):
        assert not [kind for kind in KINDS if is_kind(Path(name), kind)]
    with pytest.raises(InputError, match="is not a selection"):
        hinctl.refine(output="schema.yaml")
    with pytest.raises(InputError, match="is not a PyG graph"):
        hinctl.export("atomic.hin", format="pyg", output="schema.yaml")
    assert Path("schema.yaml").read_text() == SCHEMA

"""Every teacher and mode through the verbs."""

from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import hinctl
from hinctl import InputError
from hinctl.artifacts.card import read_card
from hinctl.models.gnn.network import Network
from hinctl.models.registry import TEACHERS
from hinctl.models.teacher import load_teacher
from tests.support import logits_of

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
NETWORKS = [name for name, model in TEACHERS.items() if issubclass(model, Network)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "mode"),
    [
        *((name, "full") for name in ("rsage", "rgcn", "rgat", "simplehgn", "iehgcn", "pshgcn")),
        ("rgcn", "sampled"),
        ("srgcn", "sampled"),
        ("srgcn", "precomputed"),
    ],
)
def test_learns_the_shop_and_holds_on_unseen_rows(in_shop, model, mode, device):
    settings = {"mode": mode, "width": 32, "epochs": 40, "batch_size": 256, "lr": 0.01, "dropout": 0.2}
    trained = hinctl.train(model=model, settings=settings, device=device)
    result = hinctl.evaluate("teacher.model", device=device)
    assert result["metrics"]["valid"] == pytest.approx(trained["metrics"]["valid"], abs=0.01)
    for part in ("test_seen", "test_unseen"):
        assert result["metrics"][part]["accuracy"] > result["baseline"]["metrics"][part]["accuracy"] + 0.2


@pytest.mark.parametrize(("model", "mode"), [*product(NETWORKS, ["full", "sampled"]), ("srgcn", "precomputed")])
def test_embeddings_are_what_the_last_layer_reads(in_shop, shop_task, shop, model, mode):
    widths = {"width": 8, "output_width": 12} if model == "srgcn" else {"width": 12}
    path = Path(hinctl.train(model=model, settings={"mode": mode, "epochs": 1, "batch_size": 256, **widths})["output"])
    table = pq.read_table(hinctl.export(path, format="embeddings")["output"])
    assert set(table["type"].to_pylist()) == {"customer"}
    assert table["key"].to_pylist() == shop.keys["customer"].to_pylist()
    embeddings = np.array(table["embedding"].to_pylist())
    assert embeddings.shape == (shop.target_count, 12)
    # An earlier layer may be as wide, but the logits are no linear function of it.
    logits = logits_of(load_teacher(path, read_card(path), shop_task, torch.device("cpu")), shop)
    inputs = np.column_stack([embeddings, np.ones(len(embeddings))])
    spread = logits.std(axis=0).min()
    assert spread > 0
    np.testing.assert_allclose(inputs @ np.linalg.lstsq(inputs, logits)[0], logits, atol=1e-3 * spread)


def test_the_mlp_sees_no_other_table(in_shop):
    assert hinctl.train(model="mlp", selection="atomic")["metrics"]["valid"]["accuracy"] < 0.45


def test_the_mode_follows_the_memory(in_shop, monkeypatch):
    def trained(gigabytes, **settings):
        monkeypatch.setattr("hinctl.models.config.total_bytes", lambda device: gigabytes * 1e9)
        return hinctl.train(model="rgat", settings={"epochs": 1, "batch_size": 16, "fan_out": 2, **settings})[
            "settings"
        ]["mode"]

    assert (trained(9), trained(0.01)) == ("full", "sampled")
    with pytest.raises(InputError, match=r"rgat needs about [\d.]+ GB"):
        trained(0.01, mode="full")
    with pytest.raises(InputError, match="only srgcn"):
        trained(9, mode="precomputed")

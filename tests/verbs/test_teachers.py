"""Every teacher and mode through the verbs."""

import pytest
import torch

import hinctl
from hinctl import InputError

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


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


def test_the_mlp_sees_no_other_table(in_shop):
    assert hinctl.train(model="mlp", selection="atomic")["metrics"]["valid"]["accuracy"] < 0.45


def test_the_mode_follows_the_memory(in_shop, monkeypatch):
    def trained(gigabytes, **settings):
        monkeypatch.setattr("hinctl.models.memory.free_bytes", lambda device: gigabytes * 1e9)
        return hinctl.train(model="rgat", settings={"epochs": 1, "batch_size": 16, "fan_out": 2, **settings})[
            "settings"
        ]["mode"]

    assert (trained(9), trained(0.01)) == ("full", "sampled")
    with pytest.raises(InputError, match=r"rgat needs about [\d.]+ GB"):
        trained(0.01, mode="full")
    with pytest.raises(InputError, match="only srgcn"):
        trained(9, mode="precomputed")

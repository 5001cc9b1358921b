from pathlib import Path

import pytest

import hinctl
from hinctl import InputError
from hinctl.models.config import ModelConfig
from tests.support import BRIEF, one_column


def test_a_setting_goes_to_the_members_that_have_it():
    config = ModelConfig.named("sRGCN, ridge", "classify")
    settings = config.changed({"lr": "5e-5", "ridge.peer_steps": 1}).settings()
    assert (settings["srgcn.lr"], settings["ridge.peer_steps"]) == (5e-5, 1)
    with pytest.raises(InputError, match="ridge has no such setting"):
        ModelConfig.named("ridge", "classify").changed({"lr": 1})
    with pytest.raises(InputError, match=r"Did you mean 'srgcn\.width'"):
        ModelConfig.named("srgcn,ridge", "classify").changed({"srgcn.widht": 1})


def test_bad_advice_names_its_file(in_shop):
    Path("refined.yaml").write_text("depth: 0\nnodes: {word: true}\nteacher: {settings: {srgcn: {dropout: 2}}}")
    with pytest.raises(InputError, match=r"refined\.yaml, teacher: dropout.*less than 1"):
        hinctl.train()


def test_validation_leaves_out_a_member_that_does_harm(in_shop):
    trained = hinctl.train(settings={"srgcn.epochs": 1, "lr": 1e-9, "width": 2})
    assert "srgcn" not in trained["model"].split(",")
    assert hinctl.evaluate("teacher.model")["metrics"]["test"]["accuracy"] > 0.65


@pytest.mark.parametrize("model", ["srgcn", "ridge", "srgcn,ridge"])
def test_refit_learns_what_only_validation_rows_show(build, monkeypatch, tmp_path, model):
    # Values 4 and 5 are never in a training row, and are the only ones in test rows.
    values = {"train": "0123", "valid": "0123012345", "test": "45"}
    rows = [(value, "ab"[int(value) % 2], part) for part in values for value in values[part] * 20]
    table = "id,x,y,part\n" + "".join(f"{number},{','.join(row)}\n" for number, row in enumerate(rows))
    build(one_column("category"), t=table)
    monkeypatch.chdir(tmp_path)
    plain = hinctl.train(model=model, output="plain.model")
    hinctl.train(model=model, refit=True)
    result = hinctl.evaluate("teacher.model")
    assert result["refit"] and result["metrics"]["test"]["accuracy"] == 1
    assert result["metrics"]["valid"] == plain["metrics"]["valid"]
    assert hinctl.distill(settings=BRIEF)["refit"]

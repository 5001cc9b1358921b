import json
import runpy
import subprocess
import sys

import jsonschema
import pytest
import yaml

import hinctl
from hinctl.pipeline.recipe import read_recipe
from hinctl.schema.models import read_schema
from tests.support import ROOT, SHOP
from tools.generate import generated

WITHOUT_HINCTL = "import runpy, sys; sys.modules['hinctl'] = None; sys.argv.pop(0); runpy.run_path(sys.argv[0])"


def test_the_shop_is_what_init_writes(tmp_path):
    hinctl.init(tmp_path, example=True)
    written = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert written == {file.name: file.read_bytes() for file in SHOP.iterdir()}
    with pytest.raises(hinctl.InputError, match="not an empty folder"):
        hinctl.init(tmp_path, example=True)


def test_the_walkthrough_learns_and_its_export_runs_without_hinctl(inline, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "walkthrough.py"))
    scores = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "accuracy" in line]
    # A customer's own columns give a quarter.
    assert len(scores) == 2
    assert min(scores) > 0.7
    script = [sys.executable, "-c", WITHOUT_HINCTL, ROOT / "examples" / "score_onnx.py", "student.onnx"]
    lines = subprocess.run(script, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["cooking", "music"]


def test_generated_files_are_current():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "run: make generate"


@pytest.mark.parametrize(
    ("kind", "files", "read", "wrong"),
    [
        (
            "schema",
            [*ROOT.glob("schemas/*.yaml"), SHOP / "schema.yaml"],
            read_schema,
            {"tables": {"t": {"columns": {"x": "numbr"}}}, "task": {"predict": "t.y"}},
        ),
        (
            "recipe",
            [*ROOT.glob("recipes/*.yaml"), SHOP / "recipe.yaml"],
            lambda path: read_recipe(path, {}),
            {"refine": {"budgit": 3}},
        ),
    ],
)
def test_the_json_schemas_take_the_projects_own_files_and_refuse_a_slip(kind, files, read, wrong):
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text()))
    assert len(files) > 3
    for file in files:
        read(file)
        validator.validate(yaml.safe_load(file.read_text()))
    assert not validator.is_valid(wrong)

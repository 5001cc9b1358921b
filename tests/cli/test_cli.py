import json
import subprocess
import sys

import pytest

from hinctl.cli.main import main
from tests.support import SHOP, TASK, with_task


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hinctl", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("arguments", [["--help"], ["atomize", str(SHOP)], ["inspect", "atomic.hin"]])
def test_light_commands_do_not_import_torch(in_shop, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hinctl", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert "torch" not in imported


def test_every_verb_prints_for_people_and_as_json(run, in_shop, inline):
    quick = ["--set", "epochs=2"]
    for arguments, key, shown in [
        (["atomize", SHOP], "fingerprint", "order->product"),
        (["inspect", "atomic.hin"], "nodes", " train, "),
        (["refine", "--budget", 1, "--tune", 0, "--model", "srgcn", "--set", "epochs=2"], "search", "vanilla"),
        (["inspect", "refined.yaml"], "depth", "Depth: 3"),
        (["train", *quick], "metrics", "macro_f1"),
        (["distill", "--plus", *quick, "--set", "made_up_rows=99"], "metrics", "meta-path"),
        (["inspect", "student.model"], "calibration", "epochs=2"),
        (["evaluate", "student.model"], "metrics", "test_unseen"),
        (["export", "student.model"], "inputs", "order.product_id"),
        (["predict", "student.onnx", SHOP], "unknown", "Rows: 1,000"),
        (["report", "--no-baselines"], "worth", "report.html"),
    ]:
        status, out, _ = run(*arguments)
        assert (status, shown in out) == (0, True), out
        status, out, _ = run(*arguments, "--json")
        assert (status, key in json.loads(out)) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["atomize", "nowhere"], "not a folder"),
        (["refine", "none.hin"], "hinctl atomize"),
        (["refine", "--budget", 0], "at least 1"),
        (["refine", "--time-limit", "soon"], "10m"),
        (["refine", "--strategy", "gredy"], "'greedy'"),
        (["train", "--set", "dropuot=0.1"], "Did you mean 'dropout'"),
        (["train", "--set", "dropout=2"], "less than 1"),
        (["train", "--set", "lr"], "KEY=VALUE"),
        (["train", "--model", "gcn"], "'rgcn'"),
        (["distill", "--teacher", "none.model"], "no model at none.model"),
        (["train", "--no-such-option"], "No such option"),
    ],
)
def test_bad_input_exits_with_2(run, in_shop, arguments, message):
    status, out, err = run(*arguments, "--json")
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


@pytest.mark.parametrize(("error", "status"), [(MemoryError("no room"), 3), (KeyboardInterrupt(), 130)])
def test_other_endings(run, monkeypatch, error, status):
    def fail(file):
        raise error

    monkeypatch.delenv("HINCTL_DEBUG", raising=False)
    monkeypatch.setattr("hinctl.verbs.inspect.inspect", fail)
    assert run("inspect", "x")[:2] == (status, "")


def test_names_stay_text_in_the_terminal(run, build):
    schema = 'tables: {t: {key: id, columns: {x: {type: category, as: "[red]:smile:\\e[2J"}}}}\n' + TASK
    _, out, _ = run("inspect", build(schema, t=with_task(x="pq")).path)
    assert "[red]:smile:\\x1b[2J" in out

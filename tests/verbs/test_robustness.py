import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import hinctl
from hinctl import InputError
from tests.support import BRIEF, QUICK, SHOP

ATOMIZE = [sys.executable, "-m", "hinctl", "atomize", str(SHOP)]


def test_gaps_of_every_kind_train_to_finite_weights(inline, build, monkeypatch, tmp_path):
    numbers = ["1", "", "\\N", "inf", "-inf", "nan", "1e308"]
    rows = "".join(f"{row},{numbers[row % 7]},,{'v' * (row % 3 == 1)},{['a', 'b', ''][row % 3]}\n" for row in range(90))
    compiled = build(
        """
        tables:
          t:
            key: id
            columns: {n: number, none: [number, category, date, vector, text], c: {type: category, trusted: true}}
          child: {key: id, columns: {t: {ref: t}, n: number, c: category}}
          pairs: {edge: [t, u], weight: w, columns: {t: {ref: t}, u: category}}
        task: {predict: t.y}
        """,
        t="id,n,none,c,y\n" + rows,
        child="id,t,n,c\n",
        pairs="t,u,w\n",
    )
    task, split = compiled.task(), compiled.result["split"]
    assert len(task.known) < split["train"] + split["valid"] <= task.graph.sizes["t"]
    monkeypatch.chdir(tmp_path)
    hinctl.refine(budget=4, settings=QUICK)
    hinctl.train(selection="atomic", settings=QUICK)
    hinctl.distill(plus=True, settings=BRIEF | {"epochs": 30, "batch_size": 32})
    for model in ("teacher.model", "student.model"):
        assert all(np.isfinite(tensor).all() for tensor in load_file(model).values())
        # Among all the gaps, the column c decides the label.
        result = hinctl.evaluate(model)
        assert result["metrics"]["test"]["accuracy"] == 1 > result["baseline"]["metrics"]["test"]["accuracy"]


def test_a_rare_class_is_ranked(build, monkeypatch, tmp_path):
    draw = random.Random(0)
    rows = "".join(
        f"{row},{row % 4},{int(draw.random() < [0.003, 0.01, 0.05, 0.18][row % 4])}\n" for row in range(4000)
    )
    build("tables: {t: {key: id, columns: {x: category}}}\ntask: {predict: t.y}", t="id,x,y\n" + rows)
    monkeypatch.chdir(tmp_path)
    result = hinctl.distill(plus=True)
    assert min(result["metrics"]["valid"]["roc_auc"], result["teacher"]["metrics"]["valid"]["roc_auc"]) > 0.72


def test_a_killed_run_leaves_the_output_whole_and_its_scratch_is_cleared(in_shop, monkeypatch):
    before = Path("atomic.hin").read_bytes()
    with subprocess.Popen([*ATOMIZE, "--seed", "1"]) as process:
        while process.poll() is None and not list(in_shop.glob(".hinctl-*/draft")):
            time.sleep(0.005)
        process.kill()
    assert Path("atomic.hin").read_bytes() == before
    assert len(list(in_shop.iterdir())) == 2
    monkeypatch.setattr("hinctl.files.SECONDS_TO_LOCK", -1)
    hinctl.atomize(SHOP)
    assert [path.name for path in in_shop.iterdir()] == ["atomic.hin"]


def test_a_full_disk_leaves_the_output_whole(in_shop):
    before = Path("atomic.hin").read_bytes()
    done = subprocess.run(
        ATOMIZE,
        capture_output=True,
        text=True,
        env={name: value for name, value in os.environ.items() if name != "HINCTL_DEBUG"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert Path("atomic.hin").read_bytes() == before
    assert [path.name for path in in_shop.iterdir()] == ["atomic.hin"]


def test_an_inferred_graph_does_not_depend_on_the_hash_seed(tmp_path):
    for file in SHOP.glob("*.csv"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    command = [*ATOMIZE[:-1], ".", "--target", "customer.hobby"]
    fingerprints = set()
    for seed in "12":
        subprocess.run(
            [*command, "--threads", seed], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
        fingerprints.add(hinctl.inspect(tmp_path / "atomic.hin")["fingerprint"])
    assert len(fingerprints) == 1


def test_an_output_never_replaces_a_file_of_another_kind(in_shop):
    Path("mine.csv").write_text("a,b\n")
    for verb in (hinctl.refine, hinctl.train, hinctl.distill):
        with pytest.raises(InputError, match="Give -o another name"):
            verb(output="mine.csv")
    assert Path("mine.csv").read_text() == "a,b\n"


def test_an_interrupt_inside_a_query_exits_with_130_and_leaves_nothing(tmp_path):
    # Seconds long. DuckDB lets the running step finish before it gives up.
    query = "SELECT max(hash(i)) AS y FROM range(2000000000) r(i)"
    (tmp_path / "schema.yaml").write_text(f"tables: {{t: {{sql: '{query}'}}}}\ntask: {{predict: t.y}}")
    with subprocess.Popen([*ATOMIZE[:-1], "."], cwd=tmp_path) as process:
        try:
            while process.poll() is None and not list(tmp_path.glob(".hinctl-*/draft")):
                time.sleep(0.01)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=120) == 130
        finally:
            process.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["schema.yaml"]

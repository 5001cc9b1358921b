"""Every verb that computes, for every kind of task, on CUDA against the CPU. HINCTL_TEST_DEVICE=cpu tries the tests."""

import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import hinctl
from tests.support import write_tables

DEVICE = os.environ.get("HINCTL_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU")

# Two foreign keys to one parent give a row of the adjacency matrix the same column twice.
SCHEMA = """
tables:
  team: {key: id, columns: {town: category}}
  game:
    key: id
    columns: {home: {ref: team}, away: {ref: team}, crowd: number}
  fan: {key: id, columns: {age: number}}
  watched: {edge: [fan, game], columns: {fan: {ref: fan}, game: {ref: game}}}
task: %s
"""
# Each task, its metric, and the score that shows that a model has learned.
TASKS = {
    "classify": ("{predict: game.league}", "accuracy", 0.9),
    "multilabel": ('{predict: game.tags, kind: multilabel, sep: "|"}', "macro_f1", 0.9),
    "regress": ("{predict: game.goals, kind: regress}", "r2", 0.8),
    "link": ("{link: watched}", "roc_auc", 0.75),
}


def write_games(folder, task):
    draw = np.random.default_rng(0)
    games = ["id,home,away,crowd,league,tags,goals"]
    for game in range(600):
        league = game % 4
        home, away = 4 * draw.integers(5, size=2) + league
        goals = league + draw.normal(scale=0.2)
        games.append(f"g{game},t{home},t{away},{draw.normal()},l{league},a{league % 2}|b{league // 2},{goals}")
    watched = [f"f{fan},g{4 * game + fan % 4}" for fan in range(200) for game in draw.permutation(150)[:20]]
    tables = {
        "team": ["id,town", *(f"t{team},c{team % 7}" for team in range(20))],
        "game": games,
        "fan": ["id,age", *(f"f{fan},{draw.integers(18, 80)}" for fan in range(200))],
        "watched": ["fan,game", *watched],
        "schema.yaml": [SCHEMA % task],
    }
    write_tables(folder, {name: "\n".join(lines) + "\n" for name, lines in tables.items()})


def on_both(verb, *arguments, **options):
    return [verb(*arguments, **options, device=device) for device in (DEVICE, "cpu")]


def written(verb, *arguments, **options):
    """The table that a verb writes on each device."""
    outputs = {Path(f"{verb.__name__}-{number}.parquet"): device for number, device in enumerate((DEVICE, "cpu"))}
    for output, device in outputs.items():
        verb(*arguments, **options, output=output, device=device)
    return [pq.read_table(output) for output in outputs]


@pytest.mark.parametrize("kind", TASKS)
def test_what_is_made_on_cuda_answers_alike_on_the_cpu(kind, tmp_path, monkeypatch):
    task, metric, least = TASKS[kind]
    monkeypatch.chdir(tmp_path)
    write_games(Path("tables"), task)
    hinctl.atomize("tables")
    found = hinctl.refine(budget=4, tune=1, settings={"epochs": 30}, device=DEVICE, threads=2)
    assert found["search"]["failed"] == 0
    hinctl.train(settings={"epochs": 200}, device=DEVICE)
    hinctl.distill(plus=kind == "classify", device=DEVICE)
    for model in ("teacher.model", "student.model"):
        ours, reference = on_both(hinctl.evaluate, model)
        assert ours["metrics"]["test"][metric] > least
        assert ours["metrics"]["test"] == pytest.approx(reference["metrics"]["test"], abs=0.002)
    is_link = kind == "link"
    Path("pairs.csv").write_text("fan,game\nf0,g0\nf0,g1\nf1,g1\n")
    ours, reference = written(hinctl.predict, "teacher.model", rows="pairs.csv" if is_link else "tables")
    numbers = [field.name for field in ours.schema if str(field.type) in ("float", "double")]
    assert numbers
    for name in numbers:
        np.testing.assert_allclose(ours[name], reference[name], atol=1e-3)
    assert Path(hinctl.report(device=DEVICE)["output"]).stat().st_size


@pytest.mark.parametrize("kind", TASKS)
def test_embeddings_on_cuda_are_the_cpus(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_games(Path("tables"), TASKS[kind][0])
    hinctl.atomize("tables")
    hinctl.train(model="srgcn", settings={"epochs": 5}, device=DEVICE)
    ours, reference = written(hinctl.export, "teacher.model", format="embeddings")
    np.testing.assert_allclose(ours["embedding"].to_pylist(), reference["embedding"].to_pylist(), atol=1e-3)

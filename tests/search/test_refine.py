"""The search's decisions, with a formula in place of training."""

import time
import zlib
from functools import cache
from pathlib import Path

import pytest
import torch

import hinctl
from hinctl import InputError
from hinctl.graph.selection import vanilla
from hinctl.search import clock
from hinctl.search.sieve import Sieve
from hinctl.search.trial import Outcome
from tests.support import QUICK, InlineWorkers


def by_formula(trial):
    settings = trial.config.settings()
    loss = 0.5 + zlib.crc32(repr(trial.selection).encode()) % 1000 / 1e4 + trial.fold / 100
    loss += abs(settings.get("dropout", settings.get("srgcn.dropout", 0.5)) - 0.5)
    return {name: loss + 0.05 * (name == "ridge") for name in (trial.config.name, *trial.config.members)}


@pytest.fixture(scope="module")
def sieve(shop_task):
    sieve = Sieve(shop_task, 0, torch.device("cpu"))
    sieve.score = cache(sieve.score)
    return sieve


@pytest.fixture
def faked(inline, in_shop, sieve, monkeypatch):
    """Sets what a trial gives, and returns the list of the trials that are run."""
    monkeypatch.setattr("hinctl.search.search.Sieve", lambda *_: sieve)

    def fake(losses=by_formula):
        trials = []

        def run(task, trial, device):
            trials.append(trial)
            result = losses(trial)
            return Outcome(losses=result, failure=None if result else "MemoryError: no room")

        monkeypatch.setattr(InlineWorkers, "run", staticmethod(run))
        return trials

    return fake


def test_the_counts_are_true_and_train_takes_the_advice(faked):
    trials = faked()
    result = hinctl.refine(budget=80, settings=QUICK)
    search = result["search"]
    assert search["trained"] == len({trial.selection for trial in trials}) >= 32
    assert [rung["candidates"] for rung in search["rungs"][1:]] == [9, 3]
    assert len({trial.selection for trial in trials if trial.fold == 3}) == 9
    assert len({trial.key for trial in trials}) == len(trials)
    assert (search["tuning_trials"], search["pruned"]) == (4, 1)
    assert result["teacher"]["settings"]["srgcn"].items() >= (QUICK | {"dropout": 0.5}).items()
    assert "trees" in hinctl.train(settings={"leaves": 4})["model"].split(",")
    # Trees alone beat so brief an sRGCN, whose settings would then not show.
    Path("refined.yaml").write_text(Path("refined.yaml").read_text().replace("trees: true", "trees: false"))
    trained = hinctl.train()
    assert trained["model"] == "srgcn" and trained["settings"].items() >= {"dropout": 0.5, "epochs": 3}.items()
    assert (
        hinctl.train(model="srgcn", settings={"epochs": 1})["settings"].items() >= {"dropout": 0.5, "epochs": 1}.items()
    )
    assert not list(Path().glob(".*"))


def test_exact_trains_every_candidate_at_full_size(faked):
    trials = faked()
    search = hinctl.refine(budget=60, exact=True, tune=0, model="srgcn")["search"]
    assert search["sieved"] == 0
    assert search["trained"] == len({trial.selection for trial in trials}) > 40
    assert {trial.config.settings()["width"] for trial in trials} == {128}


def test_another_model_is_searched_for(faked):
    trials = faked()
    assert hinctl.refine(budget=8, model="ridge")["teacher"] == {"model": "ridge", "settings": {}, "trees": False}
    assert {trial.config.name for trial in trials} == {"ridge"}


def test_vanilla_stands_when_the_finals_prefer_it(faked, shop):
    baseline = vanilla(shop.manifest).live(shop.manifest)

    def losses(trial):
        sign = -1 if len(trial.config.members) > 1 else 1
        return {name: loss + sign * 0.2 * (trial.selection == baseline) for name, loss in by_formula(trial).items()}

    faked(losses)
    assert hinctl.refine(budget=40)["selection"] == baseline.as_json()


def test_failures_and_lost_workers_do_not_end_the_search(faked):
    def losses(trial):
        if len(trial.selection.edges) % 4 == 2:
            raise OSError("the worker was killed")
        return {} if len(trial.selection.edges) % 4 == 1 else by_formula(trial)

    trials = faked(losses)
    result = hinctl.refine(budget=60)
    failed = [trial for trial in trials if len(trial.selection.edges) % 4 in (1, 2)]
    assert 1 < result["search"]["failed"] == len({trial.key for trial in failed}) < len(failed)
    assert result["search"]["trained"] == len({trial.selection for trial in trials if trial not in failed})
    assert len(result["selection"]["edges"]) % 4 not in (1, 2)
    assert [rung["candidates"] for rung in result["search"]["rungs"][1:]] == [9, 3]
    trials = faked(lambda trial: {})
    with pytest.raises(InputError, match=r"Every training failed.*no room"):
        hinctl.refine(budget=4)
    assert len(trials) <= 4


def test_failures_in_the_finals(faked, shop):
    baseline = vanilla(shop.manifest).live(shop.manifest)

    def failing(is_doomed, advantage):
        def losses(trial):
            bonus = advantage * (trial.selection == baseline)
            is_final = len(trial.config.members) > 1
            return {} if is_final and is_doomed(trial) else {name: x - bonus for name, x in by_formula(trial).items()}

        return faked(losses)

    failing(lambda trial: trial.selection == baseline, advantage=0.3)
    assert hinctl.refine(budget=20)["selection"] == baseline.as_json()
    trials = failing(lambda trial: False, advantage=-0.3)
    hinctl.refine(budget=20)
    finalists = {trial.selection for trial in trials if len(trial.config.members) > 1} - {baseline}
    failing(lambda trial: trial.selection in finalists, advantage=-0.3)
    assert hinctl.refine(budget=20)["selection"] not in [candidate.as_json() for candidate in (baseline, *finalists)]


@pytest.mark.parametrize("stop", [5, 45, 72])
def test_an_interrupted_search_resumes_to_the_same_result(faked, stop):
    whole = faked()
    hinctl.refine(budget=60, output="whole.yaml")

    def losses(trial):
        if len(before) == stop:
            raise KeyboardInterrupt
        return by_formula(trial)

    before = faked(losses)
    with pytest.raises(KeyboardInterrupt):
        hinctl.refine(budget=60)
    with Path(".refined.yaml.journal").open("a") as file:
        file.write('\n{"cut sho')
    after = faked()
    assert hinctl.refine(budget=60)["resumed"] >= stop - 1
    assert Path("refined.yaml").read_bytes() == Path("whole.yaml").read_bytes()
    assert before[:-1] + after == whole


@pytest.mark.parametrize("limit", [2, 10, 40, 70])
def test_a_time_limit_gives_a_checked_result_and_can_be_gone_on_from(faked, monkeypatch, shop, limit):
    faked()
    hinctl.refine(budget=60, output="whole.yaml")
    trials = faked()
    # Each training takes one second, and nothing else takes any.
    monkeypatch.setattr(clock, "time", type("Time", (), {"monotonic": lambda: len(trials)}))
    result = hinctl.refine(budget=60, time_limit=limit)
    assert result["search"]["cut_short"] and len(trials) <= limit + 1
    assert result["search"]["loss"] <= result["search"]["vanilla_loss"] and result["search"]["trained"] > 1
    monkeypatch.setattr(clock, "time", time)
    hinctl.refine(budget=60)
    assert Path("refined.yaml").read_bytes() == Path("whole.yaml").read_bytes()


def test_with_no_time_at_all_vanilla_stands(faked, shop):
    trials = faked()
    result = hinctl.refine(time_limit=0.001)
    assert not trials and result["search"]["trained"] == 0
    assert result["selection"] == vanilla(shop.manifest).live(shop.manifest).as_json()

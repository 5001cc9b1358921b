"""A network's mode is a different model, so it is chosen once and never by what memory happens to be free."""

from types import SimpleNamespace

import psutil

import hinctl
from hinctl.search.trial import Outcome
from tests.support import InlineWorkers


def test_free_memory_does_not_choose_the_mode(in_shop, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**34, available=2**20))
    assert hinctl.train(model="srgcn", settings={"epochs": 1})["settings"]["mode"] == "full"


def test_a_rung_trains_in_one_mode_which_is_in_each_trials_key(inline, in_shop, monkeypatch):
    trials = []

    def run(task, trial, device):
        trials.append(trial)
        return Outcome(losses={"srgcn": 1 / (1 + len(trial.selection.edges))}, failure=None)

    monkeypatch.setattr(InlineWorkers, "run", staticmethod(run))
    # Only the larger candidates are too large for one batch.
    monkeypatch.setattr("hinctl.models.config.MAX_FULL_BYTES", 10_000_000)
    hinctl.refine(budget=16, tune=0, model="srgcn")
    first = [trial for trial in trials if trial.config == trials[0].config]
    assert len({trial.selection for trial in first}) == len({trial.selection for trial in trials}) > 8
    assert all('"mode": "precomputed"' in trial.key for trial in first)

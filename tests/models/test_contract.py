"""Every model passes the one check."""

import numpy as np
import pytest

from hinctl.distillation.student import Student, StudentSettings
from hinctl.graph.selection import vanilla
from hinctl.models.checks import check_model
from hinctl.models.config import ModelConfig
from hinctl.models.registry import TEACHERS
from hinctl.models.ridge import Ridge
from hinctl.tasks import Classify, load_for_evaluation

SMALL = {"width": 8, "epochs": 3, "leaves": 4, "weighing_steps": 0}


@pytest.fixture(scope="module")
def loaded(shop_hin):
    task, whole, _ = load_for_evaluation(shop_hin)
    return task, whole, vanilla(whole.manifest, 2).live(whole.manifest)


@pytest.mark.parametrize(
    "name", [*(name for name in TEACHERS if TEACHERS[name].supports(Classify)), "srgcn,ridge", "precomputed"]
)
def test_teachers(loaded, name):
    task, whole, selection = loaded
    config = ModelConfig.named(name.replace("precomputed", "srgcn"), task.KIND)
    keys = {key.rpartition(".")[2] for key in config.settings()}
    config = config.changed({key: value for key, value in SMALL.items() if key in keys})
    config = config.changed({"mode": name} if name == "precomputed" else {})
    check_model(lambda: config.build(task, selection), task, whole)


def test_the_student(loaded):
    task, whole, selection = loaded
    check_model(lambda: Student(task, selection, StudentSettings(width=8, epochs=3)), task, whole)


def test_the_check_fails_a_model_that_forgets_what_it_learned(loaded):
    class Forgetful(Ridge):
        def load(self, arrays):
            self.intercept = np.array(arrays["intercept"])

    task, whole, selection = loaded
    with pytest.raises(AssertionError, match="load has to restore"):
        check_model(lambda: Forgetful(task, selection, Ridge.Settings(weighing_steps=0)), task, whole)

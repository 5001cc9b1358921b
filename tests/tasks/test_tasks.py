import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, f1_score

from hinctl.tasks import TASKS
from hinctl.tasks.multilabel import best_thresholds
from hinctl.tasks.task import Calibration

PLAIN = Calibration(scale=[1], shift=[0], thresholds=[0.5])


@pytest.fixture
def draw():
    return np.random.default_rng(0)


def by_sklearn(truth, decided):
    scores = {f"{kind}_f1": f1_score(truth, decided, average=kind) for kind in ("macro", "micro")}
    return pytest.approx({"accuracy": accuracy_score(truth, decided), **scores})


def test_classify_metrics_count_unknown_classes_as_wrong(draw):
    logits, truth = draw.normal(size=(50, 3)), draw.integers(4, size=50)
    assert TASKS["classify"].metrics(logits, np.eye(4, dtype=bool)[truth], PLAIN) == by_sklearn(truth, logits.argmax(1))


def test_multilabel_metrics(draw):
    logits, truth = draw.normal(size=(50, 3)), draw.random((50, 3)) < 0.4
    assert TASKS["multilabel"].metrics(logits, truth, PLAIN) == by_sklearn(truth, logits > 0)


def test_two_classes_have_an_auc():
    logits = np.array([[0, 1.0], [0, 2], [0, 3], [0, 4]])
    assert TASKS["classify"].metrics(logits, np.eye(2, dtype=bool)[[0, 1, 0, 1]], PLAIN)["roc_auc"] == 0.75


def test_temperature_undoes_overconfidence(draw):
    logits = draw.normal(size=(5000, 3))
    truth = draw.multinomial(1, softmax(logits, axis=1)).astype(bool)
    assert TASKS["classify"].fit_calibration(logits * 10, truth).scale == pytest.approx([0.1], rel=0.1)


def test_each_label_is_calibrated_alone(draw):
    logits = draw.normal(size=(5000, 2))
    truth = draw.random(logits.shape) < expit(logits * [1, 3] + [-1, 1])
    calibration = TASKS["multilabel"].fit_calibration(logits, truth)
    assert calibration.scale + calibration.shift == pytest.approx([1, 3, -1, 1], rel=0.15)


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
def test_a_perfect_model_is_not_certain(kind):
    truth = np.eye(2, dtype=bool)[[0, 1, 0, 1]]
    probabilities = TASKS[kind].probabilities(truth * 9.0, TASKS[kind].fit_calibration(truth * 9.0, truth))
    assert 0.6 < probabilities[0, 0] < 0.95


def test_thresholds_found_without_labels_are_near_the_best(draw):
    probabilities = draw.beta(1, 5, size=(20_000, 1))
    truth = draw.random(probabilities.shape) < probabilities
    best = max(f1_score(truth, probabilities > threshold) for threshold in np.linspace(0.05, 0.6, 23))
    assert f1_score(truth, probabilities > best_thresholds(probabilities)) > best - 0.005


def test_a_rare_label_that_nothing_predicts_is_not_given_to_every_row(draw):
    probabilities = np.column_stack([draw.choice([0.01, 0.99], 1000), draw.uniform(0.005, 0.015, 1000)])
    assert (probabilities > best_thresholds(probabilities)).mean(axis=0).tolist() == [pytest.approx(0.5, abs=0.05), 0]


@pytest.mark.parametrize(
    ("count", "signal", "unit"), [(2, 1, 1), (3, 30, 1e-3), (300, 4, 1), (300, 30, 50), (5, 0.2, 9)]
)
def test_the_temperature_is_the_best_one(count, signal, unit):
    draw = np.random.default_rng(0)
    classes = np.eye(count)[draw.integers(count, size=500)]
    logits = (draw.normal(size=classes.shape) + signal * classes) * unit
    (scale,) = TASKS["classify"].fit_calibration(logits, classes).scale
    losses = [
        torch.nn.functional.cross_entropy(
            torch.tensor(logits * scale * by), torch.tensor(classes), label_smoothing=1 / 501
        )
        for by in (1, 0.95, 1.05)
    ]
    assert losses[0] < min(losses[1:])

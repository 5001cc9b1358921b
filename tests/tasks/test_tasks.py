import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn import metrics as sklearn
from sklearn.metrics import f1_score

from hinctl.data.examples import Examples
from hinctl.tasks import TASKS
from hinctl.tasks.classes import best_thresholds
from hinctl.tasks.classify import best_scale
from hinctl.tasks.folds import fold_of
from hinctl.tasks.multilabel import label_thresholds
from hinctl.tasks.task import Calibration
from tests.support import graph_of

PLAIN = Calibration(scale=[1], shift=[0], thresholds=[0.5])


@pytest.fixture
def draw():
    return np.random.default_rng(0)


def task_of(kind, labels, metric=None):
    graph = graph_of({"t": 1}, {}, classes=labels.shape[1] if labels.dtype == bool else 0)
    graph.manifest.target.metric = metric
    examples = Examples(np.arange(len(labels)), labels)
    return TASKS[kind](graph, examples, examples)


def weighted(task, logits, labels, weights):
    found = task.metrics(task.calibrated(logits, PLAIN), labels, weights[None])
    return {name: value for name, (value,) in found.items()}


def by_sklearn(truth, decided, weights, average):
    return {
        "accuracy": sklearn.accuracy_score(truth, decided, sample_weight=weights),
        **{f"{kind}_f1": f1_score(truth, decided, average=kind, sample_weight=weights) for kind in ("macro", "micro")},
        "precision": sklearn.precision_score(truth, decided, average=average, sample_weight=weights, zero_division=0),
        "recall": sklearn.recall_score(truth, decided, average=average, sample_weight=weights),
    }


def test_classify_metrics_count_unknown_classes_as_wrong(draw):
    logits, truth, weights = draw.normal(size=(50, 3)), draw.integers(4, size=50), draw.integers(1, 4, 50)
    labels = np.eye(4, dtype=bool)[truth]
    found = weighted(task_of("classify", labels[truth < 3, :3]), logits, labels, weights)
    for name in ("accuracy", "macro_f1", "micro_f1"):
        assert found[name] == pytest.approx(by_sklearn(truth, logits.argmax(1), weights, "macro")[name])


def test_multilabel_metrics(draw):
    logits, truth, weights = draw.normal(size=(50, 3)), draw.random((50, 3)) < 0.4, draw.integers(3, size=50)
    assert weighted(task_of("multilabel", truth), logits, truth, weights) == pytest.approx(
        by_sklearn(truth, logits > 0, weights, "macro")
        | {"average_precision": sklearn.average_precision_score(truth, logits, sample_weight=weights)}
        | {"log_loss": sklearn.log_loss(truth.ravel(), expit(logits).ravel(), sample_weight=weights.repeat(3))}
    )


def test_metrics_of_two_classes_with_ties(draw):
    margins, truth, weights = draw.integers(-3, 4, 200) + 0.5, draw.random(200) < 0.4, draw.integers(3, size=200)
    labels = np.column_stack([~truth, truth])
    found = weighted(task_of("classify", labels), np.column_stack([0 * margins, margins]), labels, weights)
    assert found == pytest.approx(
        by_sklearn(truth, margins > 0, weights, "binary")
        | {"average_precision": sklearn.average_precision_score(truth, margins, sample_weight=weights)}
        | {"roc_auc": sklearn.roc_auc_score(truth, margins, sample_weight=weights)}
        | {"log_loss": sklearn.log_loss(truth, expit(margins), sample_weight=weights)}
    )


@pytest.mark.parametrize("repeats", [1, 40])
def test_an_interval_has_the_width_of_the_groups_and_not_of_their_rows(draw, repeats):
    labels = np.eye(2, dtype=bool)[draw.integers(2, size=400).repeat(repeats)]
    task = task_of("classify", labels)
    predicted = task.calibrated(np.tile([1.0, 0], (len(labels), 1)), PLAIN)
    examples = Examples(np.arange(len(labels)), labels, np.arange(400).repeat(repeats))
    found = task.estimates(predicted, examples)["accuracy"]
    assert np.diff(found.interval) == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.15)
    assert (found - task.estimates(predicted, examples)["accuracy"]).interval == [0, 0]


def test_temperature_undoes_overconfidence(draw):
    logits = draw.normal(size=(5000, 3))
    truth = draw.multinomial(1, softmax(logits, axis=1)).astype(bool)
    assert task_of("classify", truth).fit_calibration(logits * 10, truth).scale == pytest.approx([0.1], rel=0.1)


def test_a_rare_class_gets_its_share_and_is_the_positive_one(draw):
    margins = draw.normal(size=20_000)
    chances = expit(1.5 * margins - 5)
    truth = draw.random(20_000) < chances
    labels, logits = np.column_stack([truth, ~truth]), np.column_stack([margins, -margins]) / 100
    task = task_of("classify", labels)
    calibration = task.fit_calibration(logits, labels)
    assert (task.headline_metric, calibration.positive) == ("average_precision", 0)
    assert np.abs(task.probabilities(logits, calibration)[:, 0] - chances).mean() < 0.003


def test_samples_and_folds_keep_a_rare_class(draw):
    rare = draw.permutation(10_000) < 40
    examples = Examples(np.arange(10_000), np.column_stack([~rare, rare]))
    assert examples.stratified(500, 0).labels[:, 1].sum() == 40
    train, valid = examples.take(examples.rows % 4 > 0), examples.take(examples.rows % 4 == 0)
    for seed in range(5):
        assert np.ptp([fold_of(train, valid, fold, seed)[1].labels[:, 1].sum() for fold in (1, 2, 3)]) <= 3


def test_each_label_is_calibrated_alone(draw):
    logits = draw.normal(size=(5000, 2))
    truth = draw.random(logits.shape) < expit(logits * [1, 3] + [-1, 1])
    calibration = task_of("multilabel", truth).fit_calibration(logits, truth)
    assert calibration.scale + calibration.shift == pytest.approx([1, 3, -1, 1], rel=0.15)


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
def test_a_perfect_model_is_not_certain(kind):
    truth = np.eye(2, dtype=bool)[[0, 1, 0, 1]]
    task = task_of(kind, truth)
    assert 0.6 < task.probabilities(truth * 9.0, task.fit_calibration(truth * 9.0, truth))[0, 0] < 0.95


@pytest.mark.parametrize(("metric", "factor"), [(None, np.exp(0.5)), ("mae", 1)])
def test_a_skewed_label_is_calibrated_to_its_mean_or_for_mae_its_median(draw, metric, factor):
    logs = draw.normal(size=(20_000, 1))
    labels = np.exp(3 + logs + draw.normal(size=logs.shape))
    task = task_of("regress", labels, metric)
    predicted = task.calibrated(logs, task.fit_calibration(logs, labels)).scores
    assert np.median(predicted / np.exp(3 + logs)) == pytest.approx(factor, rel=0.06)
    assert task.calibrated(logs - 99, task.fit_calibration(logs, labels)).scores.min() == 0
    assert task.baseline(task.valid)["mae"] == pytest.approx(np.abs(labels - np.median(labels)).mean())


def test_thresholds_found_without_labels_are_near_the_best(draw):
    probabilities = draw.beta(1, 5, size=(20_000, 1))
    truth = draw.random(probabilities.shape) < probabilities
    best = max(f1_score(truth, probabilities > threshold) for threshold in np.linspace(0.05, 0.6, 23))
    assert f1_score(truth, probabilities > best_thresholds(probabilities)) > best - 0.005


def test_a_rare_label_that_nothing_predicts_is_not_given_to_every_row(draw):
    probabilities = np.column_stack([draw.choice([0.01, 0.99], 1000), draw.uniform(0.005, 0.015, 1000)])
    assert (probabilities > label_thresholds(probabilities)).mean(axis=0).tolist() == [pytest.approx(0.5, abs=0.05), 0]


@pytest.mark.parametrize(
    ("count", "signal", "unit"), [(2, 1, 1), (3, 30, 1e-3), (300, 4, 1), (300, 30, 50), (5, 0.2, 9)]
)
def test_the_temperature_is_the_best_one(count, signal, unit):
    draw = np.random.default_rng(0)
    classes = np.eye(count)[draw.integers(count, size=500)]
    logits = (draw.normal(size=classes.shape) + signal * classes) * unit
    scale = best_scale(logits, classes)
    losses = [
        torch.nn.functional.cross_entropy(
            torch.tensor(logits * scale * by), torch.tensor(classes), label_smoothing=1 / 501
        )
        for by in (1, 0.95, 1.05)
    ]
    assert losses[0] < min(losses[1:])

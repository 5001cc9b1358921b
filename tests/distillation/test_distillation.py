from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch.nn.functional import kl_div

import hinctl
from hinctl.artifacts.card import read_card
from hinctl.data.examples import Examples
from hinctl.distillation.hg2m import distillation_set
from hinctl.distillation.metapaths import MAX_NEIGHBOURS, Walk, default_metapaths
from hinctl.distillation.pairs import PairClassifier
from hinctl.distillation.reliable import reliable_nodes
from hinctl.distillation.student import Student, StudentSettings
from hinctl.distillation.synthetic import SyntheticRows
from hinctl.features.inputs import inputs_of
from hinctl.graph.selection import atomic, vanilla
from hinctl.models.config import ModelConfig
from hinctl.models.teacher import load_teacher
from hinctl.tasks import TASKS
from tests.support import graph_of, logits_of, task_on

CLASSIFY = TASKS["classify"]


def test_reliable_nodes_are_right_or_confident():
    soft = np.array([[0.9, 0.1], [0.9, 0.1], [0.55, 0.45], [0.48, 0.52], [0.99, 0.01]])
    train = Examples(np.array([0, 1]), np.eye(2, dtype=bool))
    assert reliable_nodes(CLASSIFY, soft, soft > 0.5, train, 0.6).tolist() == [True, False, False, True, True]


@pytest.mark.parametrize(("count", "fitted"), [(90, True), (5, False)])
def test_folded_loss_has_the_gradient_of_the_pairwise_loss(count, fitted):
    from sklearn.linear_model import LogisticRegression

    draw = np.random.default_rng(0)
    membership = (draw.random((count, 30)) < 0.05).astype(float)
    graph = graph_of({"t": count, "g": 30}, {"in": ("t", "g", membership)})
    label, is_train = np.arange(count) % 2, np.arange(count) % 3 > 0
    soft = softmax(np.eye(2)[label] * 2 + draw.normal(size=(count, 2)), axis=1)
    inputs, reliable = draw.normal(size=(count, 4)).astype(np.float32), draw.random(count) < 0.8
    evaluator = PairClassifier(CLASSIFY, [inputs], soft, reliable, task_on(graph).train)
    targets, report = evaluator.fold(Walk(graph, ("t", "g", "t"), draw), np.arange(count))

    # The paper's equation 5, pair by pair.
    paths, unit = membership @ membership.T, inputs / np.linalg.norm(inputs, axis=1, keepdims=True)
    v, u = np.nonzero(paths * reliable)
    features = np.column_stack([(unit[v] * unit[u]).sum(1), paths[v, u], (soft[v] * soft[u]).sum(1)])
    labelled, same = is_train[v] & is_train[u] & (u != v), label[v] == label[u]
    chances = features[:, 2]
    if fitted:
        chances = LogisticRegression(tol=1e-9).fit(features[labelled], same[labelled]).predict_proba(features)[:, 1]
    chances = np.where(labelled | (u == v), same, chances)
    kept = chances > 0.5
    logits = torch.tensor(draw.normal(size=(count, 2)), requires_grad=True)
    divergences = kl_div(logits.log_softmax(1)[v[kept]], torch.tensor(soft[u[kept]]), reduction="none").sum(1)
    pairwise = (torch.tensor(chances[kept]) * divergences).mean()

    rows = np.flatnonzero(targets.weights)
    folded = CLASSIFY.soft_losses(logits[rows], torch.tensor(targets.means(rows))) @ torch.tensor(targets.weights[rows])
    assert (report.fitted, report.kept) == (fitted, kept.sum())
    torch.testing.assert_close(
        torch.autograd.grad(folded, logits), torch.autograd.grad(pairwise, logits), atol=1e-5, rtol=1e-3
    )


def test_a_hub_makes_few_pairs():
    count = 20_000
    graph = graph_of({"t": count, "hub": 1}, {"in": ("t", "hub", np.ones((count, 1)))})
    walk = Walk(graph, ("t", "hub", "t"), np.random.default_rng(0))
    assert sum(counts.nnz for _, counts in walk.pairs(np.arange(count))) == count * MAX_NEIGHBOURS


def test_metapaths_go_through_child_tables(shop):
    assert default_metapaths(shop, vanilla(shop.manifest)) == [
        ("customer", "order", "product", "order", "customer"),
        ("customer", "product", "customer"),
    ]


def test_a_student_reads_linked_keys_but_no_row_its_own(shop):
    def senders(with_keys):
        return [path.end for path in inputs_of(shop.manifest, "customer", with_keys)]

    assert senders(False) == ["customer.city", "customer.joined", "customer/numbers", "customer/quantiles"]
    assert senders(True).count("product") == 2
    # A path that ends at child rows only counts them.
    looked_up = {path.end for path in inputs_of(shop.manifest, "customer", True) if not path.is_count}
    assert not {"customer", "order"} & looked_up


@pytest.mark.parametrize("model", ["ridge", "srgcn", "rsage"])
def test_made_up_rows_change_no_real_row(shop_task, shop, model):
    teacher = ModelConfig.named(model, "classify").build(shop_task, atomic(shop.manifest, 2))
    draw, rows = np.random.default_rng(0), np.arange(shop.target_count)
    teacher.load({name: draw.normal(0, 0.1, array.shape).astype(np.float32) for name, array in teacher.save().items()})
    ((larger, _),) = SyntheticRows(shop, rows, rows, 3000, np.random.default_rng(0)).for_teacher()
    scores = logits_of(teacher, larger)
    np.testing.assert_allclose(scores[: len(rows)], teacher.predict(shop, rows), atol=1e-4, rtol=1e-3, equal_nan=False)
    assert len(np.unique(scores, axis=0)) > 2 * len(rows)


def test_held_out_rows_are_not_taught(in_shop, shop_task):
    path = Path(hinctl.train(model="ridge")["output"])
    teacher = load_teacher(path, card := read_card(path), shop_task, torch.device("cpu"))

    def course(**settings):
        student = Student(shop_task, card.selection, StudentSettings(made_up_rows=500, **settings))
        return distillation_set(teacher, card, student, 0)

    given = course()
    assert len(given.held_out[0]) == 20
    assert np.array_equal(np.flatnonzero(given.targets.weights == 0), [*shop_task.valid.rows, *given.held_out[0]])
    assert np.array_equal(course(label_weight=0.5).held_out[0], shop_task.valid.rows)


def test_each_part_of_plus_can_be_switched_off(in_shop):
    hinctl.train(model="ridge")
    brief = {"epochs": 2, "made_up_rows": 0}
    both, nodes, paths = (
        hinctl.distill(plus=True, settings=brief | off)
        for off in ({}, {"reliable_paths": False}, {"reliable_nodes": False})
    )
    assert both["metapaths"] and not nodes["metapaths"]
    assert paths["reliable_nodes"] > both["reliable_nodes"] == nodes["reliable_nodes"]
    assert list(both["comparison"]) == ["mlp", "teacher", "student"]

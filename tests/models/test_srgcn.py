import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import elu, layer_norm

from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection, atomic
from hinctl.models.gnn.operators.node_inputs import side_by_side
from hinctl.models.gnn.srgcn import SRGCN, SRGCNSettings
from tests.support import as_dense, random_graph, task_on


def shaken(task, selection, **settings):
    """A model whose every weight is far from its start, so that none can be ignored unnoticed."""
    model = SRGCN(task, selection, SRGCNSettings(width=4, heads=2, **settings)).eval()
    with torch.no_grad():
        for weights in model.parameters():
            weights.normal_(std=0.5)
    return model


def by_formula(model, graph):
    """The paper's equations on the whole graph, with dense float64 matrices."""
    edge_types, width, heads = EdgeTypes(graph, model.selection), model.settings.width, []
    for head, logits in zip(model.inputs, model.logits.double(), strict=True):
        states = {}
        for name, linear, norm in zip(edge_types.types, head.maps, head.norms, strict=True):
            scattered, full = side_by_side(input_blocks(graph, model.selection, name), graph.sizes[name])
            features = torch.tensor(np.hstack([scattered.toarray(), full])).double()
            mapped = features @ torch.cat([linear.sparse, linear.dense]).double() + linear.bias
            states[name] = layer_norm(mapped, (width,)) * norm.weight + norm.bias
        for layer, of_layer in enumerate(logits):
            sent = dict(states)
            for index, name in enumerate(edge_types.types):
                heard = {len(edge_types.arcs) + index: sent[name]}
                for edge_type, arc in enumerate(edge_types.arcs):
                    if arc.receiver == name:
                        edges = torch.tensor(as_dense(arc.weights)).double()
                        total = edges.shape[1] if arc.is_dense else edges.abs().sum(1, keepdim=True).clamp(min=1e-30)
                        heard[edge_type] = edges / total @ sent[arc.sender]
                shares = (of_layer[list(heard)] * width**0.5).softmax(0)
                mixed = sum(share * message for share, message in zip(shares, heard.values(), strict=True))
                mixed = mixed + sent[name] if layer else mixed
                states[name] = elu(mixed) if model.settings.activation == "elu" else mixed
        heads.append(states[graph.target])
    return model.output(torch.cat(heads, dim=1).float())


@given(
    st.integers(0, 10_000),
    st.sets(st.sampled_from("tabd"), min_size=1),
    st.sets(st.sampled_from(["ta", "at", "ab", "tt", "none", "td"])),
    st.integers(0, 4),
    st.sampled_from(["identity", "elu"]),
)
def test_pruned_and_fused_equals_the_formula(seed, nodes, edges, depth, activation):
    torch.manual_seed(seed)
    graph, rows = random_graph(seed), np.array([1, 3])
    selection = Selection(tuple(sorted(nodes)), tuple(sorted(edges)), depth)
    model = shaken(task_on(graph), selection, activation=activation)
    results = []
    for logits in (model(model.view(graph, rows)), by_formula(model, graph)[rows]):
        gradients = torch.autograd.grad(logits.sin().sum(), list(model.parameters()), materialize_grads=True)
        results.append([logits, *gradients])
    torch.testing.assert_close(*results, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("tuned", [False, True])
def test_equals_the_same_model_on_dgl(shop_task, shop, tuned):
    pytest.importorskip("dgl")
    from benchmarks.dgl_srgcn import DglSRGCN

    torch.manual_seed(0)
    model, rows = shaken(shop_task, atomic(shop.manifest), activation="elu"), shop_task.valid.rows
    expected = DglSRGCN(model, shop, tuned).eval()(torch.tensor(rows))
    torch.testing.assert_close(model(model.view(shop, rows)), expected, atol=1e-3, rtol=1e-3)


def test_an_identity_reaches_the_target_with_every_relation_off(shop_task, shop):
    torch.manual_seed(0)
    model = shaken(shop_task, Selection(("brand",), (), 0))
    # No customer has a brand: without pre-propagation all would get the same logits.
    assert len(model(model.view(shop, shop_task.valid.rows)).unique(dim=0)) > 24

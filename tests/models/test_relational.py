"""Each network against DGL's layers or a dense float64 formula, on graphs with every awkward feature."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import elu, layer_norm, leaky_relu

from hinctl.graph.prepropagation import input_blocks, prepropagate
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.models.config import ModelConfig
from hinctl.models.gnn.network import Network
from hinctl.models.gnn.operators.layers import edge_types_within
from hinctl.models.gnn.operators.node_inputs import side_by_side
from hinctl.models.registry import TEACHERS
from tests.support import as_dense, graph_of, random_graph, task_on

RELATIONS = ["ta", "at", "ab", "tt", "none", "td"]
ROWS = np.array([1, 3])
cases = given(
    seed=st.integers(0, 10_000),
    nodes=st.sets(st.sampled_from("tabd"), min_size=1),
    edges=st.sets(st.sampled_from(RELATIONS)),
    depth=st.integers(0, 3),
)


def shaken(kind, seed, nodes, edges, depth, **settings):
    torch.manual_seed(seed)
    graph = random_graph(seed)
    selection = Selection(tuple(sorted(nodes)), tuple(sorted(edges)), depth).live(graph.manifest)
    config = ModelConfig.named(kind, "classify").changed({"width": 8, **settings})
    model = config.build(task_on(graph), selection).eval()
    with torch.no_grad():
        for weights in model.parameters():
            weights.normal_(std=0.4)
    return graph, model


@pytest.mark.parametrize("kind", ["rsage", "rgcn", "rgat"])
@cases
def test_equals_dgls_layers(kind, seed, nodes, edges, depth):
    pytest.importorskip("dgl")
    from benchmarks.relational_peers import OnDgl

    graph, model = shaken(kind, seed, nodes, edges - {"td"}, depth)
    peer, view = OnDgl(kind, model, graph).eval(), model.view(graph, ROWS)
    # The second call takes what the first has kept.
    logits = [model(view), model(view)][-1], peer(torch.tensor(ROWS))
    torch.testing.assert_close(*logits, atol=1e-3, rtol=1e-3)
    sum(part.sin().sum() for part in logits).backward()
    assert len(peer.twins) == len(list(model.parameters()))
    for mine, theirs in peer.twins:
        if mine.grad is not None and mine.grad.any():
            torch.testing.assert_close(mine.grad, theirs(), atol=1e-3, rtol=1e-3)


def first_states(model, graph, selection):
    states = {}
    for name in EdgeTypes(graph, selection).types:
        blocks = {
            origin: as_dense(prepropagate(graph, origin, mean=True)[name])
            if name in prepropagate(graph, origin)
            else np.zeros((graph.sizes[name], graph.sizes[origin]))
            for origin in selection.nodes
        }
        dense = [torch.tensor(blocks.pop("d")).double()] if "d" in blocks else []
        embedded = [torch.tensor(np.hstack(list(blocks.values()))).double() @ model.inputs.embeddings] if blocks else []
        states[name] = torch.cat(dense + embedded, dim=1)
    return states


def means(arc):
    return torch.tensor(as_dense(arc.mean)).double()


def by_layer(model, graph):
    for hops, layer in zip(reversed(range(model.selection.depth)), model.layers, strict=True):
        edge_types = edge_types_within(graph, model.selection, hops, model.LOOPS)
        yield (
            layer,
            {
                name: [edge_type for edge_type in edge_types if edge_type.receiver == name]
                for name in {edge_type.receiver for edge_type in edge_types}
            },
        )


def iehgcn(model, graph):
    states = first_states(model, graph, model.selection)
    for layer, entering in by_layer(model, graph):
        sent, states = states, {}
        for name, edge_types in entering.items():
            own, (key, query) = layer.own[edge_types[0].name](sent[name]), layer.attention[edge_types[0].name]
            parts = torch.stack(
                [
                    own,
                    *(
                        means(edge_type.arc) @ layer.maps[edge_type.name](sent[edge_type.arc.sender])
                        for edge_type in edge_types
                    ),
                ]
            )
            states[name] = elu((elu(parts @ key + own @ query).softmax(0)[..., None] * parts).sum(0))
    return model.output(states["t"])


def simplehgn(model, graph):
    states, earlier = first_states(model, graph, model.selection), {}
    if model.selection.depth:
        states = {name: linear(states[name]) for linear, name in zip(model.first, states, strict=True)}
    for layer, entering in by_layer(model, graph):
        sent, states, kept = states, {}, {}
        mapped = {name: layer.map(states).unflatten(1, (4, -1)) for name, states in sent.items()}
        for name, edge_types in entering.items():
            senders = [mapped[edge_type.arc.sender if edge_type.arc else name] for edge_type in edge_types]
            matrices = [
                means(edge_type.arc) if edge_type.arc else torch.eye(len(sent[name])) for edge_type in edge_types
            ]
            weights = torch.cat([matrix * (matrix != 0).sum(1, keepdim=True) for matrix in matrices], dim=1)
            as_sender = [
                (of * layer.attention[0]).sum(2) + layer.relations[edge_type.name]
                for of, edge_type in zip(senders, edge_types, strict=True)
            ]
            logits = leaky_relu(torch.cat(as_sender) + (mapped[name] * layer.attention[1]).sum(2)[:, None], 0.05)
            shares = logits.masked_fill(weights[..., None] == 0, -torch.inf).softmax(1)
            shares = 0.95 * shares + 0.05 * earlier[name] if earlier else shares
            heard = torch.einsum("vuh,vu,uhw->vhw", shares, weights, torch.cat(senders)).flatten(1)
            states[name], kept[name] = elu(heard + sent[name] if earlier else heard), shares.detach()
        earlier = kept
    return model.output(states["t"])


def pshgcn(model, graph):
    inputs = first_states(model, graph, model.reach)
    states = {
        name: layer_norm(linear(inputs[name]).relu(), (8,)) for linear, name in zip(model.first, inputs, strict=True)
    }
    once, twice = {}, 0
    for path, place in model.places.items():
        walked = states[path.end]
        for step in reversed(path.steps):
            walked = means(graph.arc(step)) @ walked
        once[path.start] = once.get(path.start, 0) + model.coefficients[place] * walked
    for path, place in model.places.items():
        if path.end == "t":
            walked = once[path.start]
            for step in path.steps:
                walked = means(graph.arc(step.reverse)) @ walked
            twice = twice + model.coefficients[place] * walked
    return model.output(twice)


def precomputed(model, graph):
    """Every way in which the layers can take a path's steps, counted one by one."""
    edge_types, strengths, total = EdgeTypes(graph, model.selection), model.strengths()[0], 0
    for path in model.paths["t"]:
        steps = [edge_types.arcs.index(step) for step in path.steps]
        types, coefficient = ["t", *(edge_types.arcs[step].sender for step in steps)], 0
        for takes in (choice for choice in product((0, 1), repeat=len(strengths)) if sum(choice) == len(steps)):
            share, done = 1, 0
            for layer in reversed(range(len(takes))):
                stays = strengths[layer, len(edge_types.arcs) + edge_types.types.index(types[done])] + (layer > 0)
                share, done = share * (strengths[layer, steps[done]] if takes[layer] else stays), done + takes[layer]
            coefficient = coefficient + share
        scattered, full = side_by_side(input_blocks(graph, model.selection, types[-1]), graph.sizes[types[-1]])
        walked = torch.tensor(np.hstack([full, scattered.toarray()])).double()
        for step in reversed(steps):
            walked = means(edge_types.arcs[step]) @ walked
        total = total + coefficient * model.inputs[edge_types.types.index(types[-1])](walked.half().double())
    return model.output(total)


@pytest.mark.parametrize("formula", [iehgcn, simplehgn, pshgcn, precomputed])
@cases
def test_equals_the_formula(formula, seed, nodes, edges, depth):
    kind, settings = ("srgcn", {"mode": "precomputed"}) if formula is precomputed else (formula.__name__, {})
    graph, model = shaken(kind, seed, nodes, edges, min(depth, 2) if kind == "pshgcn" else depth, **settings)
    exact, results = deepcopy(model).double(), []
    for network, logits in ((model, model(model.view(graph, ROWS))), (exact, formula(exact, graph)[ROWS])):
        gradients = torch.autograd.grad(logits.sin().sum(), list(network.parameters()), materialize_grads=True)
        results.append([logits, *gradients])
    torch.testing.assert_close(*results, atol=5e-3, rtol=5e-3, check_dtype=False)


NETWORKS = sorted(name for name, model in TEACHERS.items() if issubclass(model, Network))


@pytest.mark.parametrize("kind", NETWORKS)
def test_sampling_every_neighbour_changes_nothing(kind):
    for seed in range(4):
        graph, model = shaken(kind, seed, "tabd", RELATIONS[:-1], 2, fan_out=99)
        batch = model.batch_view(graph, ROWS, np.random.default_rng(0))
        torch.testing.assert_close(model(batch), model(model.view(graph, ROWS)))


def test_a_type_without_features_takes_the_mean_of_its_neighbours():
    relations = {"td": ("t", "d", [[2], [4], [9]]), "ta": ("t", "a", [[1, 0], [1, 0], [0, 0]])}
    graph = graph_of({"t": 3, "a": 2, "d": 1}, relations, dense={"d"})
    assert prepropagate(graph, "d", mean=True)["a"].tolist() == [[3], [0]]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", NETWORKS)
def test_cuda_agrees_with_the_cpu(kind):
    graph, model = shaken(kind, 0, "tabd", RELATIONS, 2)
    results = []
    for network in (deepcopy(model).cuda(), model):
        logits = network(network.view(graph, ROWS))
        results.append(
            [logits, *torch.autograd.grad(logits.sin().sum(), list(network.parameters()), materialize_grads=True)]
        )
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3, check_device=False)

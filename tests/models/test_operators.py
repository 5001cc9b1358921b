"""Operators against dense float64 results, gradients too."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hinctl.graph.receptive_field import ReceptiveField
from hinctl.graph.selection import atomic
from hinctl.models.gnn.operators import dense as dense_maps
from hinctl.models.gnn.operators.dropout import DropoutMasks
from hinctl.models.gnn.operators.mixing import layers_of, mix
from hinctl.models.gnn.operators.sparse import Cells, Csr, SparseMatrix
from tests.support import random_graph

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
seeds, sizes = st.integers(0, 10_000), st.integers(0, 7)


def assert_same(ours, reference, inputs, tolerance):
    """Compare two functions, and their gradients, of the same inputs; the reference runs in float64 on the CPU."""
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in inputs]
    got, expected = ours(*inputs), reference(*exact)
    direction = torch.randn_like(expected)
    gradients = torch.autograd.grad(got, inputs, direction.to(got)), torch.autograd.grad(expected, exact, direction)
    for one, other in zip((got, *gradients[0]), (expected, *gradients[1]), strict=True):
        torch.testing.assert_close(one.cpu().double(), other, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@given(seeds, sizes, sizes, st.integers(1, 40))
def test_product(device, dtype, tolerance, seed, height, width, columns):
    torch.manual_seed(seed)
    matrix = torch.randn(height, width).double() * (torch.rand(height, width) < 0.4)
    ours = SparseMatrix(sparse.csr_array(matrix.numpy()), torch.device(device), dtype)
    dense = torch.randn(columns, width, dtype=dtype, device=device).T.requires_grad_()
    assert_same(ours.__matmul__, matrix.__matmul__, [dense], tolerance)


def test_repeated_and_unsorted_columns_add_up():
    matrix = Csr.from_rows(np.array([0, 0, 0, 2]), np.array([1, 0, 1, 0]), torch.tensor([1.0, 2, 3, 4]), (3, 2))
    dense = torch.tensor([[1.0], [10]])
    assert matrix.times(dense).tolist() == (matrix.as_torch() @ dense).tolist() == [[42], [0], [4]]
    assert matrix.dots(torch.tensor([[1.0], [2], [3]]), dense).tolist() == [10, 1, 10, 3]


@pytest.mark.parametrize("device", DEVICES)
@given(seeds, st.integers(1, 5), st.integers(1, 5), st.integers(1, 40))
def test_the_form_for_cusparse_has_each_cell_once_and_in_order(device, seed, height, width, count):
    draw = np.random.default_rng(seed)
    rows, columns = np.sort(draw.integers(height, size=count)), draw.integers(width, size=count)
    values, left, right = (
        torch.tensor(draw.normal(size=shape), device=device) for shape in (count, (height, 3), (width, 3))
    )
    matrix = Csr.from_rows(rows, columns, values, (height, width))
    matrix = replace(matrix, cells=Cells.of(matrix.offsets, matrix.columns, width))
    form = matrix.as_torch().cpu()
    checked = torch.sparse_csr_tensor(
        form.crow_indices(), form.col_indices(), form.values(), form.shape, check_invariants=True
    )
    expected = sparse.coo_array((values.cpu(), (rows, columns)), form.shape).toarray()
    np.testing.assert_allclose(checked.to_dense(), expected)
    np.testing.assert_allclose(matrix.times(right).cpu(), expected @ right.cpu().numpy())
    torch.testing.assert_close(matrix.dots(left, right), (left[rows] * right[columns]).sum(dim=1))


def dense_channels(messages, count):
    matrix = messages.incoming.matrix
    stack = torch.zeros(count, matrix.height, matrix.width, dtype=torch.float64)
    rows = torch.repeat_interleave(matrix.offsets.diff().cpu())
    stack.index_put_(
        (messages.incoming.edge_types.cpu(), rows, matrix.columns.cpu()), matrix.values.cpu().double(), True
    )
    for block in messages.blocks:
        stack[block.edge_type, block.receivers.cpu()[:, None], block.senders.cpu()] = block.weights.cpu().double()
    return stack


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-12)])
@given(seeds, st.integers(0, 2), st.booleans(), st.sampled_from([0, 0.5, 0.97]))
def test_mix_with_both_kinds_of_dropout(device, dtype, tolerance, seed, layer, residual, rate):
    torch.manual_seed(seed)
    graph = random_graph(seed)
    field = ReceptiveField(graph, atomic(graph.manifest), np.array([0, 2]))
    messages = layers_of(field, torch.device(device), dtype)[layer].dropping(DropoutMasks(rate))
    count = len(field.edge_types.receivers)
    inputs = [
        torch.randn(shape, dtype=dtype, device=device, requires_grad=True)
        for shape in ((messages.incoming.matrix.width, 5), (count,))
    ]
    mask, edge_types = DropoutMasks(rate).like(inputs[0]), dense_channels(messages, count)

    def reference(states, strengths):
        mixed = torch.einsum("c,cvu,uk->vk", strengths, edge_types, states if mask is None else states * mask.cpu())
        return mixed + states[: len(mixed)] * residual

    assert_same(
        lambda states, strengths: mix(states, strengths, messages, mask, residual), reference, inputs, tolerance
    )


def test_noise_drops_at_its_rate_and_differs_each_time():
    torch.manual_seed(0)
    noise, ones = DropoutMasks(0.75), torch.ones(200, 500)
    first, second = noise.drop(ones), noise.drop(ones)
    assert first.unique().tolist() == [0, 4]
    assert first.mean().item() == pytest.approx(1, abs=0.02)
    assert (first * second).mean().item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("count", [3, 700])
def test_a_map_by_convolution_is_the_linear_one(monkeypatch, count):
    monkeypatch.setattr(dense_maps, "_suits_onednn", lambda *_: True)
    torch.manual_seed(count)
    given = [torch.randn(shape, requires_grad=True) for shape in ((count, 50), (36, 50), (36,))]
    exact, gradient = [tensor.detach().double().requires_grad_() for tensor in given], torch.randn(count, 36)
    found = dense_maps.add_linear(dense_maps.fast_linear(*given), *given[:2])
    wanted = 2 * exact[0] @ exact[1].T + exact[2]
    ours, theirs = torch.autograd.grad(found, given, gradient), torch.autograd.grad(wanted, exact, gradient.double())
    for mine, true in zip((found, *ours), (wanted, *theirs), strict=True):
        torch.testing.assert_close(mine.double(), true, atol=1e-3, rtol=1e-4)

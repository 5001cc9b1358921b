"""The sparse operators and closed forms, against dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hinctl.recommend import closed_forms, sparse_rows
from hinctl.recommend.closed_forms import ease, singular_vectors
from hinctl.recommend.sparse_rows import entries_at, pruned, pruned_product

shapes = st.tuples(st.integers(1, 12), st.integers(1, 40), st.integers(0, 1000))


def uneven(height, width, seed):
    """Rows of any length, with their indices in no order."""
    draw = np.random.default_rng(seed)
    dense = (draw.normal(size=(height, width)) * (draw.random((height, width)) < draw.random((height, 1)))).astype("f")
    order = draw.permutation(width)
    matrix = sparse.csr_array(dense[:, order])
    return sparse.csr_array((matrix.data, order[matrix.indices], matrix.indptr), matrix.shape), dense


def strongest(dense, count):
    ranks = np.argsort(np.argsort(-abs(dense), axis=1), axis=1)
    return np.where(ranks < count, dense, 0)


@given(shapes, st.integers(1, 9))
def test_pruning_keeps_each_rows_strongest_entries(shape, count):
    matrix, dense = uneven(*shape)
    np.testing.assert_array_equal(pruned(matrix, count).toarray(), strongest(dense, count))
    other, other_dense = uneven(shape[1], 20, shape[2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_rows, "BLOCK_WORK", 30)
        product = pruned_product(matrix, other, count).toarray()
    np.testing.assert_allclose(product, strongest(dense @ other_dense, count), atol=1e-5)


@given(shapes, st.integers(1, 200))
def test_lookups_agree_whatever_the_buffer(shape, buffer):
    matrix, dense = uneven(*shape)
    draw = np.random.default_rng(0)
    rows, columns = np.sort(draw.integers(shape[0], size=50)), draw.integers(shape[1], size=50)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_rows, "BUFFER_ENTRIES", buffer)
        np.testing.assert_array_equal(entries_at(matrix, rows, columns), dense[rows, columns])


def dense_ease(links, penalties):
    inverse = np.linalg.inv(links.T @ links + np.diag(penalties))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 1000))
def test_ease_is_the_papers_from_either_side(sources, targets, seed):
    draw = np.random.default_rng(seed)
    links = (draw.random((sources, targets)) < 0.3).astype(np.float32)
    penalties = 1 + 5 * draw.random(targets)
    weights = ease(sparse.csr_array(links), penalties, targets).toarray()
    np.testing.assert_allclose(weights, dense_ease(links, penalties), atol=1e-4)


def test_ease_in_groups_finds_the_targets_that_go_together(monkeypatch):
    draw = np.random.default_rng(0)
    links = ((np.arange(400)[:, None] % 6 == np.arange(60) % 6) & (draw.random((400, 60)) < 0.5)).astype(np.float32)
    for name, value in (("MAX_EXACT", 30), ("GROUP", 10), ("CONTEXT", 12)):
        monkeypatch.setattr(closed_forms, name, value)
    weights = ease(sparse.csr_array(links), np.full(60, 3.0), 4).toarray()
    np.testing.assert_allclose(weights, strongest(dense_ease(links, np.full(60, 3.0)), 4), atol=1e-4)


def test_singular_vectors_span_the_matrix_and_are_zero_beyond_its_rank():
    draw = np.random.default_rng(0)
    dense = (draw.normal(size=(30, 3)) @ draw.normal(size=(3, 20))).astype(np.float32)
    vectors = singular_vectors(sparse.csr_array(dense), 32)
    np.testing.assert_allclose(dense @ vectors @ vectors.T, dense, atol=1e-3)
    assert vectors.shape == (20, 32) and not vectors[:, 3:].any()

"""The compiler against a few lines of plain Python, on generated tables."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import TASK, Compiled, as_dense, with_task

SCHEMA = f"""
tables:
  t: {{key: id, columns: {{c: category, s: {{type: set, sep: "|"}}, n: number, f: {{ref: t, dangling: drop}}}}}}
{TASK}
"""
words = st.text("ab'\";,[]%_ é漢\n", max_size=3)
rows = st.lists(
    st.tuples(words, st.lists(words, max_size=3), st.integers(-5, 5).map(str) | st.just(""), st.integers(0, 9)),
    min_size=2,
    max_size=8,
)


def table_of(rows):
    categories, sets, numbers, parents = zip(*rows, strict=True)
    return with_task(c=categories, s=["|".join(items) for items in sets], n=numbers, f=parents)


@given(rows)
def test_edges_are_those_of_plain_python(rows):
    with tempfile.TemporaryDirectory() as folder:
        compiled = Compiled(Path(folder), SCHEMA, {"t": table_of(rows)})
        keyed = [(str(key), *row) for key, row in enumerate(rows, 1)]
        assert compiled.edges("t.c") == {(key, c.strip()) for key, c, *_ in keyed if c.strip()}
        assert compiled.edges("t.s") == {(key, s.strip()) for key, _, items, *_ in keyed for s in items if s.strip()}
        assert compiled.edges("t.f") == {(key, str(f)) for key, *_, f in keyed if 1 <= f <= len(rows)}
        assert compiled.weights("t/numbers") == {(key, "n"): float(n) if n else None for key, _, _, n, _ in keyed}
        assert sorted(key for key, _ in compiled.edges("t/quantiles")) == [key for key, _, _, n, _ in keyed if n]


@settings(max_examples=15)
@given(rows, st.randoms(use_true_random=False))
def test_row_order_and_threads_change_nothing(rows, draw):
    table = table_of([(c.replace("\n", ""), [s.replace("\n", "") for s in items], *rest) for c, items, *rest in rows])
    header, *lines = table.splitlines(keepends=True)
    draw.shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        first = Compiled(Path(folder, "a"), SCHEMA, {"t": table}, threads=1)
        second = Compiled(Path(folder, "b"), SCHEMA, {"t": header + "".join(lines)}, threads=3)
        assert first.fingerprint == second.fingerprint
        for one, other in zip(first.graph().arcs, second.graph().arcs, strict=True):
            assert as_dense(one.weights).tolist() == as_dense(other.weights).tolist()


def test_swapping_two_cells_changes_the_fingerprint(build):
    rows = [["p", ["p"], "1", 1], ["q", ["q"], "2", 2]]
    fingerprints = {build(SCHEMA, t=table_of(rows)).fingerprint}
    for column in range(4):
        rows[0][column], rows[1][column] = rows[1][column], rows[0][column]
        fingerprints.add(build(SCHEMA, t=table_of(rows)).fingerprint)
    assert len(fingerprints) == 5

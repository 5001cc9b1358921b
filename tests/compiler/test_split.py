import pytest

from hinctl import InputError
from hinctl.tasks import load_for_evaluation
from tests.support import with_task


def schema(split, key="key: id, "):
    return f"tables: {{t: {{{key}columns: {{x: category}}}}}}\ntask: {{predict: t.y, split: {split}}}"


def test_random_split_has_its_shares(build):
    split = build(schema("{}"), t=with_task(x=range(5000))).result["split"]
    assert split == pytest.approx({"train": 3000, "valid": 1000, "test": 1000, "unseen": 200}, abs=70)


def test_random_split_depends_on_keys_and_seed_alone(build):
    table = with_task(x=range(60))
    header, *rows = table.splitlines(keepends=True)
    parts = build(schema("{}"), t=table).parts()
    assert (
        build(schema("{}"), t=header + "".join(reversed(rows[10:])).replace('"a"', '"c"')).parts().items()
        < parts.items()
    )
    assert build(schema("{seed: 1}"), t=table).parts() != parts


@pytest.mark.parametrize(("split", "key"), [("{group: x}", "key: id, "), ("{}", "")])
def test_groups_and_keyless_copies_stay_together(build, split, key):
    parts = build(schema(split, key), t=with_task(x=[row // 2 for row in range(200)])).parts()
    assert all(parts[str(row)] == parts[str(row + 1)] for row in range(1, 200, 2))
    assert set(parts.values()) == {"train", "valid", "test"}


def test_split_column(build):
    table = "id,x,y,part\n1,p,a,Train\n2,p,b,validation\n3,p,a,TEST\n4,p,b,\n"
    assert build(schema("{column: part}"), t=table).parts() == {"1": "train", "2": "valid", "3": "test"}
    with pytest.raises(InputError, match=r"'tset' \(data row 3\) is not a part"):
        build(schema("{column: part}"), t=table.replace("TEST", "tset"))


def test_validation_rows_are_drawn_where_the_column_has_none(build):
    split = build(schema("{column: part}"), t=with_task(x=range(500)).replace("valid", "test")).result["split"]
    assert split["test"] == 1
    assert split["valid"] == pytest.approx(100, abs=25)


def test_classes_come_from_training_and_validation_rows(build):
    compiled = build(schema("{column: part}"), t="id,x,y,part\n1,p,10,train\n2,p,9,valid\n3,p,new,test\n4,p,,train\n")
    assert compiled.manifest.target.classes == ["9", "10"]
    task, graph, test = load_for_evaluation(compiled.path)
    assert (graph.sizes["t"], len(task.train)) == (4, 1)
    assert test.labels.tolist() == [[False, False, True]]


def test_unseen_rows_and_their_descendants_shape_nothing(build):
    compiled = build(
        """
        tables:
          t: {key: id, columns: {x: category, n: number}}
          child: {key: id, columns: {t: {ref: t}, p: {ref: p, dangling: keep}}}
          grandchild: {columns: {child: {ref: child}, x: category}}
          p: {key: id, columns: {}}
        task: {predict: t.y, split: {column: part, unseen: 1}}
        """,
        t="id,x,n,y,part\n0,new,100,a,test\n1,old,1,a,train\n2,old,3,b,valid\n",
        child="id,t,p\nc0,0,ghost\nc1,1,real\n",
        grandchild="child,x\nc0,secret\nc1,open\n",
        p="id\nreal\n",
    )
    keys = {name: keys.to_pylist() for name, keys in compiled.graph().keys.items()}
    assert [keys[name] for name in ("t", "t.x", "child", "grandchild.x", "p")] == [
        ["1", "2"],
        ["old"],
        ["c1"],
        ["open"],
        ["real"],
    ]
    _, graph, test = load_for_evaluation(compiled.path)
    assert graph.keys["t"].to_pylist() == ["1", "2", "0"]
    assert test.rows.tolist() == [2]
    numbers = next(arc for arc in graph.arcs if arc.relation.name == "t/numbers")
    assert numbers.weights[:, 0].tolist() == [-1, 1, 5]

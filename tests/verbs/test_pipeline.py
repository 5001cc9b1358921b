import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import hinctl
from hinctl import InputError
from tests.support import BRIEF, QUICK, SHOP, Compiled, one_column, with_task


def weights(path):
    return {name: tensor.tobytes() for name, tensor in load_file(path).items()}


def test_the_shop_is_learned_from_related_rows(in_shop):
    hinctl.train(model="srgcn")
    hinctl.distill(plus=True, settings={"made_up_rows": 5000})
    for model in ("teacher.model", "student.model"):
        metrics = hinctl.evaluate(model)["metrics"]
        assert list(metrics) == ["valid", "test", "test_seen", "test_unseen"]
        assert metrics["valid"] == pytest.approx(hinctl.inspect(model)["metrics"]["valid"], abs=1e-5)
        assert min(part["accuracy"] for part in metrics.values()) > 0.6
    assert hinctl.distill(inputs="features")["metrics"]["valid"]["accuracy"] < 0.45


def test_multilabel_end_to_end(build, monkeypatch, tmp_path):
    labels = ["a", "b", "a|b", "c|a", ""]
    rows = "".join(f"{row},v{row % 5},{labels[row % 5]}\n" for row in range(300))
    build("tables: {t: {key: id, columns: {x: category}}}\ntask: {predict: t.y, sep: '|'}", t="id,x,y\n" + rows)
    monkeypatch.chdir(tmp_path)
    hinctl.distill(plus=True)
    assert hinctl.evaluate("student.model")["metrics"]["test"]["macro_f1"] == 1


def test_the_same_seed_gives_the_same_bytes(inline, build, monkeypatch, tmp_path):
    build(one_column("[category, number]"), t=with_task(x=[row % 7 for row in range(60)]))
    monkeypatch.chdir(tmp_path)

    def run(seed):
        hinctl.refine(budget=3, tune=1, settings={"epochs": 6}, seed=seed, device="cpu")
        hinctl.distill(plus=True, settings=BRIEF, seed=seed, device="cpu")
        return [Path(name).read_bytes() for name in ("refined.yaml", "teacher.model", "student.model")]

    first, other, again = run(1), run(2), run(1)
    assert first == again
    assert run(1) == first, "a teacher that is already there changes the student"
    assert all(one != two for one, two in zip(first, other, strict=True))


def test_test_labels_and_unseen_rows_change_no_weight(in_shop, monkeypatch):
    def trained(folder):
        monkeypatch.chdir(folder)
        hinctl.train(selection="atomic", settings=QUICK, device="cpu")
        hinctl.distill(plus=True, settings=BRIEF, device="cpu")
        cards = [hinctl.inspect(name)["calibration"] for name in ("teacher.model", "student.model")]
        return weights("teacher.model"), weights("student.model"), cards

    schema, tables = (
        (SHOP / "schema.yaml").read_text(),
        {file.name: file.read_text("utf-8") for file in SHOP.glob("*.csv")},
    )
    before = Compiled(in_shop / "before", schema, tables)
    test = {key for key, part in before.parts().items() if part == "test"}
    unseen = {key for (key,) in before.query("SELECT key FROM nodes WHERE type = 'customer' AND unseen")}

    def changed(name, change):
        return "".join(",".join(change(line.split(","))) + "\n" for line in tables[name].splitlines())

    def customer(row):
        row = [row[0], "Atlantis", "999", "1900-01-01", row[4]] if row[0] in unseen else row
        return [*row[:4], "knitting"] if row[0] in test else row

    tables["customer.csv"] = changed("customer.csv", customer)
    tables["order.csv"] = changed(
        "order.csv", lambda row: [*row[:2], "P0000", "99", row[4]] if row[1] in unseen else row
    )
    tables["wish.csv"] = changed("wish.csv", lambda row: [row[0], "P0001", "50"] if row[0] in unseen else row)
    after = Compiled(in_shop / "after", schema, tables)
    assert unseen and before.fingerprint != after.fingerprint
    assert trained(in_shop / "before") == trained(in_shop / "after")


def test_an_edited_selection_is_used(in_shop):
    Path("refined.yaml").write_text("depth: 1\nnodes: {word: true, tag: no}\nedges: {wish: true}")
    assert hinctl.train(settings=QUICK)["selection"] == {"nodes": ["word"], "edges": ["wish"], "depth": 1}
    Path("refined.yaml").write_text("depth: 1\nnodes:\n  wrod: true")
    with pytest.raises(InputError, match=r"refined\.yaml, line 3.*Did you mean 'word'"):
        hinctl.train()


def test_stale_inputs_name_the_command_to_run(in_shop):
    hinctl.train(model="srgcn", settings=QUICK)
    mine = Path("teacher.model").read_bytes()
    Path("refined.yaml").write_text("depth: 0\nnodes: {word: true}")
    with pytest.raises(InputError, match=r"earlier selection.*hinctl train"):
        hinctl.distill()
    Path("refined.yaml").write_text("graph: other\ndepth: 0\nnodes: {word: true}")
    with pytest.raises(InputError, match=r"another graph.*hinctl refine"):
        hinctl.train()
    hinctl.atomize(SHOP, seed=1)
    for verb in (hinctl.distill, lambda: hinctl.evaluate("teacher.model")):
        with pytest.raises(InputError, match=r"another graph.*hinctl train"):
            verb()
    assert Path("teacher.model").read_bytes() == mine


def test_distill_retrains_only_its_own_teacher(in_shop):
    for node in ("word", "brand"):
        Path("refined.yaml").write_text(f"depth: 0\nnodes: {{{node}: true}}")
        hinctl.distill(settings=BRIEF)
        assert hinctl.inspect("teacher.model")["selection"]["nodes"] == [node]
    with pytest.raises(InputError, match="is a student"):
        hinctl.distill(teacher="student.model", output="other.model")


def test_damaged_and_foreign_files(in_shop):
    hinctl.train(model="srgcn", settings=QUICK)
    for name in ("teacher.model", "atomic.hin"):
        Path(f"cut-{name}").write_bytes(Path(name).read_bytes()[:20_000])
        with pytest.raises(InputError, match=f"cut-{name}"):
            hinctl.inspect(f"cut-{name}")
    with pytest.raises(InputError, match="not a hinctl model"):
        hinctl.evaluate("atomic.hin")
    with pytest.raises(InputError, match="not a hinctl graph"):
        hinctl.train(SHOP / "order.csv")


def test_no_output_replaces_an_input_and_a_failure_keeps_the_old_output(in_shop):
    shutil.copytree(SHOP, "tables")
    before = Path("atomic.hin").read_bytes()
    for overwrite in (
        lambda: hinctl.atomize("tables", output="tables/order.csv"),
        lambda: hinctl.train(output="atomic.hin"),
    ):
        with pytest.raises(InputError, match="Give -o another name"):
            overwrite()
    Path("tables/wish.csv").write_text("customer_id,product_id,priority\nghost,P0000,1\n")
    with pytest.raises(InputError, match="ghost"):
        hinctl.atomize("tables")
    assert Path("atomic.hin").read_bytes() == before
    assert sorted(path.name for path in in_shop.iterdir()) == ["atomic.hin", "tables"]

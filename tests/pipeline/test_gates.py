import pytest

from hinctl import InputError
from hinctl.artifacts.record import Record
from hinctl.pipeline.gates import Earlier, Gate, verdicts
from hinctl.pipeline.recipe import read_recipe


def scores(student, teacher, metric="accuracy"):
    return {"student": {"test": {metric: student}}, "teacher": {"test": {metric: teacher}}}


def record_of(now, **others):
    costs = {"size": 2e6}
    return Record(name="", started="", versions={}, recipe={}, seeds=[0], scores=now, costs=costs, **others)


def judged(now, earlier=None, **gate):
    gate = Gate(**{"metric": "accuracy", "split": "test", **gate})
    (verdict,) = verdicts(gate, record_of(now), earlier and Earlier(earlier, now, ""))
    return verdict.outcome, None if verdict.value is None else round(verdict.value, 6)


@pytest.mark.parametrize(("unseen", "outcome"), [(0.37, "failed"), (0.8, "failed"), (0.86, "passed")])
def test_a_limit_on_test_rows_holds_on_unseen_ones_within_their_noise(unseen, outcome):
    now = {"student": {"test": {"accuracy": [0.92]}, "test_unseen": {"accuracy": [unseen]}}}
    intervals = {"test": {"accuracy": [0.9, 0.94]}, "test_unseen": {"accuracy": [unseen - 0.05, unseen + 0.05]}}
    record = record_of(now, rows={"test": 400, "test_unseen": 100}, intervals={"student": intervals})
    (verdict,) = verdicts(Gate(metric="accuracy", split="test", least=0.9), record, None)
    assert verdict.outcome == outcome
    assert ("100 unseen rows" in verdict.message) == (outcome == "failed")


def test_a_limit_holds_for_the_mean_and_for_the_first_seed():
    assert judged(scores([0.8, 0.6], [1, 1]), least=0.7) == ("passed", 0.7)
    assert judged(scores([0.8, 0.5], [1, 1]), least=0.7) == ("failed", 0.65)
    assert judged(scores([0.6, 0.9], [1, 1]), least=0.7) == ("failed", 0.6)
    assert judged(scores([0.6], [0.9]), least=0.7, model="teacher") == ("passed", 0.9)


def test_gaps_and_drops_know_which_way_is_worse():
    assert judged(scores([0.7], [0.8]), gap=0.1) == ("passed", 0.1)
    assert judged(scores([0.7], [0.8]), gap=0.05) == ("failed", 0.1)
    assert judged(scores([7], [5], "rmse"), metric="rmse", gap=1) == ("failed", 2)
    assert judged(scores([5], [7], "rmse"), metric="rmse", gap=1) == ("passed", -2)
    assert judged(scores([7], [5], "rmse"), scores([4], [5], "rmse"), metric="rmse", drop=1) == ("failed", 3)
    assert judged(scores([0.5, 0.9], [1, 1]), scores([0.5, 0.9], [1, 1]), drop=0) == ("passed", 0)


def test_a_missing_figure_never_passes():
    assert judged(scores([0.7], [0.8]), drop=0.1) == ("skipped", None)
    assert judged(scores([0.7], [0.8]), {"teacher": {}}, drop=0.1) == ("failed", None)
    assert judged(scores([0.7], [0.8]), metric="roc_auc", least=0.1) == ("failed", None)


def test_a_size_has_units():
    assert judged(scores([1], [1]), metric="size", split=None, most="2MB") == ("passed", 2e6)
    assert judged(scores([1], [1]), metric="size", split=None, most="1999 kB") == ("failed", 2e6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gates: [{metric: acuracy, split: test, least: 0.5}]", "Did you mean 'accuracy'"),
        ("gates: [{metric: accuracy, split: test, least: 80}]", "write 0.8"),
        ("gates: [{metric: accuracy, least: 0.5}]", "Add 'split'"),
        ("gates: [{metric: accuracy, split: test}]", "'least', 'gap', 'drop'"),
        ("gates: [{metric: rmse, split: test, least: 1}]", "'most'"),
        ("gates: [{metric: size, most: big}]", "'big' is not a size"),
        ("distill: false\ngates: [{metric: size, most: 1MB}]", "about the student"),
        ("tables: .\nrefine: {budgit: 3}", r"line 2 \(refine.budgit\).*'budget'"),
        ("seeds: [1, 1]", "twice"),
        ("tables: {t: {}}\ntask: {predict: t.y}", "is a schema"),
        ("- a", "name: value"),
    ],
)
def test_slips_in_a_recipe(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_recipe(tmp_path / "r.yaml", {})


def test_changes_to_a_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text("refine: {budget: 9}")
    _, recipe = read_recipe(tmp_path / "r.yaml", {"refine.tune": "0", "train.set.srgcn.lr": "0.1", "seeds": "1,2"})
    assert (recipe.refine.budget, recipe.refine.tune, recipe.seeds) == (9, 0, [1, 2])
    assert recipe.train.settings == {"srgcn.lr": "0.1"}
    with pytest.raises(InputError, match=r"--set 'refine\.tun': unknown setting"):
        read_recipe(tmp_path / "r.yaml", {"refine.tun": "0"})

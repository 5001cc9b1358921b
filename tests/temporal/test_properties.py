"""No example sees its future, and no weight sees the test period. A planted leak has to fail each check."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hinctl
from hinctl.artifacts.card import read_arrays, read_card
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.new_tables import InMemory
from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.data.staging import Staged
from hinctl.data.store import read_manifest
from hinctl.graph.attach import attach
from hinctl.graph.selection import atomic
from hinctl.models.config import ModelConfig
from hinctl.models.registry import TEACHERS
from hinctl.schema.models import read_schema
from hinctl.tasks import RowTask, load_task
from hinctl.temporal.build import TimedTask
from hinctl.temporal.candidates import candidates
from hinctl.temporal.clock import DAY
from hinctl.temporal.new_examples import inputs_of, new_examples
from hinctl.temporal.sql import query_of
from hinctl.temporal.timeline import Timeline
from tests.support import BRIEF
from tests.temporal.databases import START, TASKS, TEST, another_future, database, with_other_labels, written

FEW = settings(max_examples=2, deadline=None, phases=[Phase.generate])
SEEDS = st.integers(0, 10**6)
OF_ROWS = [name for name, model in TEACHERS.items() if model.supports(RowTask)]
MODELS = [*((name, {}) for name in OF_ROWS), ("srgcn", {"mode": "precomputed"}), ("rsage", {"mode": "sampled"})]


def fitted_models(hin):
    task = load_task(hin)
    for name, changes in MODELS:
        config = ModelConfig.named(name, task.KIND)
        quick = {key: value for key, value in {"epochs": 2, "width": 8}.items() if key in config.settings()}
        selection = atomic(task.graph.manifest, 2)
        config = config.changed(quick | changes).sized(task, [selection], torch.device("cpu"))
        yield config.fit(task, selection, (task.train, task.valid), 0, torch.device("cpu"))


class Fitted:
    def __init__(self, folder, task, tables):
        self.task = task
        self.hin = folder / "atomic.hin"
        self.student = folder / "student.model"
        hinctl.atomize(written(folder / "tables", tables, task), output=self.hin)
        self.models = list(fitted_models(self.hin))
        teacher = folder / "teacher.model"
        hinctl.train(self.hin, output=teacher, model="trees", selection="atomic", settings={"leaves": 4})
        hinctl.distill(self.hin, output=self.student, teacher=teacher, plus=True, settings=BRIEF)

    def weights(self):
        return [*(model.save() for model in self.models), read_arrays(self.student, read_card(self.student))]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return cache(lambda task: Fitted(tmp_path_factory.mktemp(task), task, database(0)))


def with_every_feature(folder, manifest):
    """Not only those that were chosen: a spread of all that could be."""
    from hinctl.temporal.features import as_json

    with open_workspace(folder / ".all") as workspace:
        schema = read_schema(folder / "schema.yaml")
        task = TimedTask(schema, load_tables(workspace, folder, schema))
        found = candidates(task.timeline, task.examples.rows_at).features
        found += task.forecast.earlier_label_features(["false", "true"]) if task.forecast else []
    kinds = {(one.aggregate, one.window.kind, one.term.kind): one for one in found}
    terms = {(one.path, one.term): one for one in found if one.aggregate in ("mean", "count")}
    timing = manifest.timing.model_copy(update={"features": as_json(list({*kinds.values(), *terms.values()}))})
    return manifest.model_copy(update={"timing": timing})


@pytest.fixture(scope="module")
def broad(fitted):
    return cache(lambda task: with_every_feature(fitted(task).hin.with_name("tables"), read_manifest(fitted(task).hin)))


def examples_in(folder, manifest, task, moment):
    with open_workspace(folder / ".work") as workspace:
        names = list(inputs_of(manifest.timing)[1])
        return new_examples(workspace, manifest, names, folder, str(moment) if task == "forecast" else None).inputs


def up_to(frame, moment):
    return frame[pd.to_datetime(frame["#cutoff"]) <= moment].set_index("#key").sort_index()


def observed(folder, tables, fitted, broad, moment):
    """The features of the examples up to `moment`, and every model's scores for them."""
    written(folder, tables, fitted.task)
    features = up_to(examples_in(folder, broad, fitted.task, moment).to_pandas(), moment)
    graph = fitted.models[0].task.graph
    inputs = examples_in(folder, graph.manifest, fitted.task, moment)
    with open_workspace(folder / ".rows") as workspace:
        reader = RowReader(workspace, graph.manifest, graph.keys, InMemory({graph.target: inputs}), "cpu")
        whole, numbers, _ = attach(graph.database, reader.nodes()[0])
    scores = inputs.select(["#key", "#cutoff"]).to_pandas()
    for place, model in enumerate(fitted.models):
        scores[place] = model.predict(whole, np.sort(numbers))[numbers.argsort().argsort(), 0]
    at = {"at": str(moment)} if fitted.task == "forecast" else {}
    hinctl.predict(fitted.student, folder, output=folder.with_suffix(".parquet"), **at)
    scores["student"] = pd.read_parquet(folder.with_suffix(".parquet")).iloc[:, -1]
    return features, up_to(scores, moment)


def check_future_is_unseen(root, fitted, broad, seed, day):
    tables = database(seed, sales=300)
    moment = START + pd.Timedelta(days=day)
    other = with_other_labels(another_future(tables, moment, seed), moment - pd.Timedelta(days=5))
    features, scores = observed(root / "one", tables, fitted, broad, moment)
    other_features, other_scores = observed(root / "two", other, fitted, broad, moment)
    assert len(features) > 10
    pd.testing.assert_frame_equal(features, other_features, check_exact=True)
    pd.testing.assert_frame_equal(scores, other_scores, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
@FEW
@given(seed=SEEDS, day=st.integers(100, 220))
def test_nothing_after_a_cutoff_changes_its_features_or_any_models_score(
    tmp_path_factory, fitted, broad, task, seed, day
):
    check_future_is_unseen(tmp_path_factory.mktemp("future"), fitted(task), broad(task), seed, day)


def test_a_planted_look_ahead_fails_that_check(tmp_path, fitted, broad, monkeypatch):
    models = fitted("forecast"), broad("forecast")
    monkeypatch.setattr(Timeline, "limits", lambda self, cutoffs: cutoffs + DAY)
    with pytest.raises(AssertionError, match="are different"):
        check_future_is_unseen(tmp_path, *models, 0, 150)


def check_same_weights(first, second):
    for one, other in zip(first, second, strict=True):
        assert one.keys() == other.keys()
        for name in one:
            np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def other_test_period(seed):
    return with_other_labels(another_future(database(0), TEST, seed), TEST)


@pytest.mark.parametrize("task", TASKS)
def test_the_test_period_changes_no_weight(tmp_path, fitted, task):
    check_same_weights(fitted(task).weights(), Fitted(tmp_path, task, other_test_period(1)).weights())


def test_planted_scales_from_all_rows_fail_that_check(tmp_path, monkeypatch):
    monkeypatch.setattr(Staged, "unfitted", "false")

    def weights(name, tables):
        hinctl.atomize(written(tmp_path / name, tables, "rows"), output=tmp_path / f"{name}.hin")
        return [next(fitted_models(tmp_path / f"{name}.hin")).save()]

    first, second = weights("one", database(0)), weights("two", other_test_period(1))
    with pytest.raises(AssertionError):
        check_same_weights(first, second)


@pytest.mark.parametrize("task", TASKS)
def test_the_exported_query_makes_trainings_features(tmp_path, broad, task):
    tables = database(5, sales=200)
    moment = pd.Timestamp("2024-06-30")
    manifest = broad(task)
    wanted = examples_in(written(tmp_path, tables, task), manifest, task, moment).to_pandas()
    with duckdb.connect() as connection:
        for name in tables:
            connection.execute(f"CREATE VIEW {name} AS FROM '{tmp_path / name}.parquet'")
        connection.execute(f"SET VARIABLE cutoff = TIMESTAMP '{moment}'")
        found = connection.sql(query_of(manifest.timing, list(wanted))).to_arrow_table().to_pandas()
    assert len(wanted.columns) > 80
    assert found["#key"].tolist() == wanted["#key"].tolist()
    for name in wanted.columns[2:]:
        if name.startswith("latest("):
            assert [sorted(keys) for keys in found[name].map(lambda keys: [] if keys is None else keys)] == [
                sorted(keys) for keys in wanted[name]
            ], name
        elif wanted[name].dtype == float:
            np.testing.assert_allclose(found[name].astype(float), wanted[name], rtol=1e-7, atol=1e-9, err_msg=name)
        else:
            assert found[name].fillna("").tolist() == wanted[name].fillna("").tolist(), name

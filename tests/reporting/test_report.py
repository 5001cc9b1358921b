import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import hinctl
from hinctl.tasks import TASKS, confusion
from hinctl.tasks.task import Calibration
from tests.support import BRIEF, QUICK, graph_of

ODD = "<b>$x_$ 名"
NODES = f'tables: {{t: {{key: id, columns: {{"{ODD}": category, n: number, m: number}}}}}}\ntask: '
LINKS = "tables: {t: {edge: [id2, n], columns: {id2: category, n: category}}}\ntask: {link: t}"


def rows():
    lines = [f"id,{ODD},n,m,y,tags,size,id2"]
    for row, (n, m) in enumerate(np.random.default_rng(0).integers(30, size=(150, 2))):
        lines += [
            f"{row},{'pq'[row % 2]},{n},{m},{['<i>', 'b'][row % 2 if row % 7 else 0]},{'ab'[m % 2]}|c,{n + m / 2},{m}"
        ]
    return "\n".join(lines)


def pictures(page):
    """Each one's description, and the texts in it."""
    found = re.findall(r'<img alt="([^"]+)" src="data:image/svg\+xml;base64,([^"]+)"', page)
    return {alt: "".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for alt, svg in found}


@pytest.mark.parametrize(
    "schema", [NODES + "{predict: t.y}", NODES + '{predict: t.tags, sep: "|"}', NODES + "{predict: t.size}", LINKS]
)
def test_every_kind_of_task_gets_one_offline_page(build, inline, tmp_path, monkeypatch, schema):
    build(schema, t=rows())
    monkeypatch.chdir(tmp_path)
    hinctl.refine(budget=1, tune=0, model="srgcn", settings=QUICK)
    hinctl.distill(settings=BRIEF if schema != LINKS else QUICK)
    result, page = hinctl.report(), Path("report.html").read_text()
    has_classes = "t.y" in schema or "t.tags" in schema
    assert len(pictures(page)) == (10 if has_classes else 8)
    assert ("Calibration curve" in pictures(page)) == has_classes
    assert not re.search(r"https?:|<script|<b>\$|<i>", page)
    assert result["models"]["student"]["metrics"] == hinctl.evaluate("student.model")["metrics"]
    if schema != LINKS:
        assert list(result["models"])[:4] == ["student", "teacher", "mlp", "boosting"]
        assert set(result["worth"]) == {f"t.{ODD}", "t.n", "t.m"}
        assert ODD in pictures(page)["The tables, with the parts that were kept and dropped"]


def test_the_column_that_holds_the_label_is_worth_most(build, tmp_path, monkeypatch):
    build(NODES + "{predict: t.size}", t=rows())
    monkeypatch.chdir(tmp_path)
    assert len(pictures(Path(hinctl.report()["output"]).read_text())) == 1
    hinctl.train(model="ridge")
    hinctl.distill(settings={"made_up_rows": 3000})
    result = hinctl.report()
    assert list(result["worth"]) == ["t.n", "t.m", f"t.{ODD}"]
    assert result["models"]["boosting"]["metrics"]["test"]["r2"] > 0.9


def test_confusion_counts():
    labels, plain = np.eye(3, dtype=bool)[[0, 0, 1, 2]], Calibration(scale=[1], shift=[0], thresholds=[0.5])
    logits = np.array([[1, -1], [-1, 1], [-1, 1], [1, -1]])

    def of_rows(kind, logits, labels):
        """The graph names the classes a and b."""
        task = TASKS[kind](graph_of({"t": 1}, {}), None, None)
        return task.confusion(task.calibrated(logits, plain), labels)

    table = of_rows("classify", logits, labels)
    assert (table["rows"], table["counts"]) == (["a", "b", "(other)"], [[1, 1, 0], [0, 1, 0], [1, 0, 0]])
    assert of_rows("multilabel", logits, labels)["counts"] == [[1, 1, 1, 1], [1, 0, 1, 2]]
    values = np.arange(16.0)[:, None]
    assert of_rows("regress", values, values)["counts"] == (2 * np.eye(8)).tolist()
    assert confusion.of_links(values[8:, 0], values[:8, 0])["counts"] == [[0] * 4 + [2] * 4, [2] * 4 + [0] * 4]

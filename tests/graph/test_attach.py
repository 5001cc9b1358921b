import numpy as np
import pytest
import torch

import hinctl
from hinctl.artifacts.card import read_card
from hinctl.models.teacher import load_teacher
from hinctl.tasks import load_for_evaluation
from tests.support import logits_of

SCHEMA = """
tables: {t: {key: id, columns: {hub: category, own: category, tags: {type: set, sep: "|"}, n: number}}}
task: {predict: t.y, split: {column: part, unseen: 1}}
"""


@pytest.mark.parametrize("model", ["ridge", "srgcn"])
def test_new_rows_shift_no_score_and_score_as_their_seen_twins(build, tmp_path, model):
    """Each test row has a twin among the unlabelled seen rows, but for a value that only it has."""
    draw, lines = np.random.default_rng(0), ["id,hub,own,tags,n,y,part"]
    for row in range(300):
        hub, rest = "ab"[row % 2], f"{row % 3}|x{row % 4},{draw.normal():.2f},{'pq'[row % 3 > 0 and row % 7 > 0]}"
        parts = {"k": "valid" if row % 5 == 0 else "train"} | ({"s": "", "u": "test"} if row < 40 else {})
        lines += [f"{kind}{row:03},{hub},{kind}{row},{rest},{part}" for kind, part in parts.items()]
    lines += ["z,a,z,0|x0,1000,p,test"]
    compiled, path = build(SCHEMA, t="\n".join(lines)), tmp_path / "teacher.model"
    (tmp_path / "chosen.yaml").write_text(
        "depth: 1\nnodes: {t.tags: true, t/numbers: true}\nedges: {t.hub: true, t.own: true}"
    )
    hinctl.train(compiled.path, output=path, model=model, selection=tmp_path / "chosen.yaml")
    task, whole, _ = load_for_evaluation(compiled.path)
    teacher = load_teacher(path, read_card(path), task, torch.device("cpu"))
    before, after = logits_of(teacher, task.graph), logits_of(teacher, whole)
    np.testing.assert_allclose(after[:340], before, atol=1e-4)
    np.testing.assert_allclose(after[340:380], before[300:], atol=0.05 * before.std())

from pathlib import Path

import numpy as np
import pytest

import hinctl
from hinctl import InputError
from hinctl.compiler.sentences import CachedEncoder
from tests.support import one_column, with_task, write_tables


class Encoder:
    def encode(self, texts, **_):
        weight = float(Path("encoder/weights.txt").read_text())
        return np.array([[len(text), weight * text.count("a")] for text in texts])


def test_a_retrained_local_encoder_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HINCTL_CACHE", "cache")
    monkeypatch.setattr(CachedEncoder, "_model", Encoder())
    schema = one_column("{type: text, encoder: encoder}")
    write_tables(tmp_path / "tables", {"t": with_task(x=["a", "bb", "aa", "bbb"] * 3), "schema.yaml": schema})
    write_tables(tmp_path / "encoder", {"weights.txt": "1"})
    Path("r.yaml").write_text("{tables: tables, refine: false, train: {model: ridge}, distill: false, report: false}")
    before = hinctl.run("r.yaml")["graph"]
    published = {"model": "runs/r/published/teacher.model", "hin": "runs/r/published/atomic.hin"}
    assert hinctl.predict(rows="tables", **published)["rows"] == 12

    Path("encoder/weights.txt").write_text("-20")
    with pytest.raises(InputError, match="has changed since training"):
        hinctl.predict(rows="tables", **published)
    result = hinctl.run("r.yaml")
    assert result["graph"] != before and not any(stage["cached"] for stage in result["stages"])

import numpy as np
import pytest

from hinctl.compiler.sentences import CachedEncoder
from tests.support import one_column, with_task

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def test_sentences_become_vectors_and_are_cached_by_content(build, tmp_path, monkeypatch):
    library = pytest.importorskip("sentence_transformers")
    try:
        model = library.SentenceTransformer(MODEL, device="cpu")
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    monkeypatch.setenv("HINCTL_CACHE", str(tmp_path / "cache"))
    schema, texts = one_column(f"{{type: text, encoder: {MODEL}}}"), ["a cat purrs", "stocks fell", "", "a cat purrs"]
    weights = build(schema, t=with_task(x=texts)).weights("t.x")
    assert {key for key, _ in weights} == {"1", "2", "4"}
    np.testing.assert_allclose([weights["2", str(index)] for index in range(384)], model.encode(texts[1]), atol=1e-5)

    monkeypatch.setattr(CachedEncoder, "_model", None)
    reordered = build(schema, t=with_task(x=texts[1::-1])).weights("t.x")
    assert reordered["1", "0"] == weights["2", "0"]

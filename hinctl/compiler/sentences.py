"""Text as vectors from a sentence encoder, cached on disk by content."""

import hashlib
import os
import sqlite3
from contextlib import closing
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.data.staging import Staged
from hinctl.errors import InputError, missing_extra, quoted
from hinctl.progress import progress

BATCH_TEXTS = 512


def encode_column(staged: Staged, text: str, encoder_name: str, device: str) -> tuple[str, int]:
    """A table of each distinct `text` and its `vector`, and the vectors' width."""
    workspace = staged.workspace
    encoder = CachedEncoder(encoder_name, device)
    texts, vectors = workspace.new_name("texts"), workspace.new_name("vectors")
    # A vector's last digits depend on its batch, so seen texts are batched in an order that no unseen row affects.
    count = workspace.value(
        f"""CREATE TEMP TABLE {texts} AS SELECT {text} AS text, bool_and({staged.unseen}) AS unseen
        FROM {staged.sql} WHERE text IS NOT NULL GROUP BY text ORDER BY unseen, length(text), text"""
    )
    seen = workspace.value(f"SELECT count(*) FROM {texts} WHERE NOT unseen")
    starts = [*range(0, seen, BATCH_TEXTS), *range(seen, count, BATCH_TEXTS), count]
    workspace.run(f"CREATE TEMP TABLE {vectors} (text VARCHAR, vector FLOAT[])")
    width = 0
    with closing(encoder.cache), progress("sentences", len(starts) - 1) as advance:
        for start, end in pairwise(starts):
            batch = workspace.column(
                f"SELECT text FROM {texts} WHERE rowid >= {start} AND rowid < {end} ORDER BY rowid"
            )
            encoded = encoder.encode(batch)
            width = encoded.shape[1]
            rows = pa.table({"text": batch, "vector": pa.FixedSizeListArray.from_arrays(encoded.ravel(), width)})
            workspace.connection.from_arrow(rows).insert_into(vectors)
            advance(encoder_name)
    return vectors, width


class CachedEncoder:
    def __init__(self, name: str, device: str) -> None:
        self.name = name
        self.device = device
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        home = os.environ.get("HINCTL_CACHE") or Path(caches, "hinctl")
        Path(home).mkdir(parents=True, exist_ok=True)
        self.cache = sqlite3.connect(Path(home, f"sentences-{encoder_identity(name)}.sqlite"), timeout=60)
        self.cache.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)")

    def encode(self, texts: list[str]) -> np.ndarray:
        digests = {text: hashlib.sha256(text.encode()).digest() for text in texts}
        lookup = f"SELECT digest, vector FROM vectors WHERE digest IN ({', '.join('?' * len(digests))})"
        found = dict(self.cache.execute(lookup, list(digests.values())))
        if new := [text for text, digest in digests.items() if digest not in found]:
            vectors = self._model.encode(new, show_progress_bar=False).astype("<f4")
            fresh = {digests[text]: vector.tobytes() for text, vector in zip(new, vectors, strict=True)}
            with self.cache:
                self.cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", fresh.items())
            found |= fresh
        return np.stack([np.frombuffer(found[digests[text]], "<f4") for text in texts])

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise missing_extra("A column with an 'encoder'", "text") from error
        from hinctl.device import choose_device

        device = str(choose_device(self.device))
        try:
            return SentenceTransformer(self.name, device=device)
        except (OSError, ValueError) as error:
            remedy = "Give the name of a model on Hugging Face, or the path of a folder that holds one."
            raise InputError(f"Cannot load the sentence encoder {quoted(self.name)}. {remedy}") from error


def encoder_identity(name: str) -> str:
    """A model in a folder is known by its files, so that retraining it in place cannot bring back old vectors."""
    files = sorted(path for path in Path(name).rglob("*") if path.is_file()) if Path(name).is_dir() else []
    digest = hashlib.sha256(b"" if files else name.encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]

"""Writing outputs so that a failed or killed run leaves the previous file whole."""

import hashlib
import json
import os
import pickletools
import re
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from filelock import FileLock, Timeout

from hinctl.errors import InputError

PathLike = str | os.PathLike[str]

SCRATCH_PREFIX = ".hinctl-"
# A scratch folder this young may belong to a run that has not locked it yet.
SECONDS_TO_LOCK = 5
FEATURES_MARK = {b"hinctl": b"features"}
HEAD_BYTES = 1 << 12
DGL_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")


def check_folder(tables: PathLike) -> Path:
    if not Path(tables).is_dir():
        raise InputError(f"{tables} is not a folder. Give the folder that holds the tables.")
    return Path(tables)


def check_output(path: Path, *inputs: Path, kind: str | None = None) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy a file of another kind."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give -o a file name.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give -o a file name.")
    if any(path.exists() and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command. Give -o another name.")
    if kind and path.is_file() and path.stat().st_size and not is_kind(path, kind):
        raise InputError(f"{path} exists, and is not a {kind} that hinctl wrote. Give -o another name, or delete it.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is not a writable folder. Give -o another place.")


def is_kind(path: Path, kind: str) -> bool:
    """By the file's structure. A word that it merely holds proves nothing."""
    with suppress(Exception), path.open("rb") as file:  # Each parser has errors of its own.
        return KINDS[kind](path, file.read(HEAD_BYTES))
    return False


def _has_role(head: bytes, role: str) -> bool:
    """A safetensors file starts with its description, so one that was cut short can be replaced too."""
    start = rb'(?s).{8}\{"__metadata__":\{"hinctl":"\{\\"format_version\\":\d+,\\"role\\":\\"'
    return re.match(start + role.encode(), head) is not None


def _is_selection(path: Path, head: bytes) -> bool:
    """One that a slip of the hand has broken is still known by the first line that refine wrote."""
    if head.startswith(b"# The schema that 'hinctl refine' chose."):
        return True
    return path.stat().st_size < 1 << 24 and {"depth", "nodes"} <= yaml.safe_load(path.read_bytes()).keys()


def _parquet_schema(path: Path) -> Any:
    import pyarrow.parquet  # Slow to import.

    return pyarrow.parquet.read_schema(path)


def _is_pyg(path: Path, head: bytes) -> bool:
    """Lists the pickle's first texts, and runs none of it."""
    with zipfile.ZipFile(path) as archive:
        pickled = archive.open(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
        texts = (value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str))
        return list(islice(texts, 3)) == ["_global_store", "generator", "hinctl"]


KINDS: dict[str, Callable[[Path, bytes], bool]] = {
    # A whole one is told by its manifest. This lets a damaged one be replaced.
    "graph": lambda path, head: path.suffix == ".hin",
    "selection": _is_selection,
    "model": lambda path, head: _has_role(head, ""),
    "teacher": lambda path, head: _has_role(head, "teacher"),
    "student": lambda path, head: _has_role(head, "student"),
    "network": lambda path, head: head[2:].startswith(b"\x12\x06hinctl"),
    "report": lambda path, head: (
        head.lower().startswith(b"<!doctype html>") and b'<meta name="generator" content="hinctl' in head
    ),
    "table of embeddings": lambda path, head: _parquet_schema(path).names == ["type", "key", "embedding"],
    "table of features": lambda path, head: FEATURES_MARK.items() <= _parquet_schema(path).metadata.items(),
    "query": lambda path, head: head.startswith(b"-- The inputs of a hinctl model"),
    "DGL graph": lambda path, head: head.startswith(DGL_MAGIC),
    "PyG graph": _is_pyg,
}


def file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def write_json(path: Path, content: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Give a new name.")
    check_output(folder / "schema.yaml")


def _clear_abandoned(folder: Path) -> None:
    """A killed run leaves its scratch folder, which may be large. One in use is locked."""
    for scratch in folder.glob(SCRATCH_PREFIX + "*"):
        with suppress(Timeout, OSError):
            if time.time() - (scratch / "lock").stat().st_mtime > SECONDS_TO_LOCK:
                with FileLock(scratch / "lock", timeout=0):
                    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name in a scratch folder beside `path`, and rename it to `path` if the block succeeds."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent)
    with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch, FileLock(Path(scratch, "lock")):
        draft = Path(scratch) / "draft"
        yield draft
        if draft.is_file():
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)

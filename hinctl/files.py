"""Writing outputs so that a failed or killed run leaves the previous file whole."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from hinctl.errors import InputError

PathLike = str | os.PathLike[str]

SCRATCH_PREFIX = ".hinctl-"
# A scratch folder this young may belong to a run that has not locked it yet.
SECONDS_TO_LOCK = 5
# How each kind of file is told: by the end of its name, where only hinctl uses that, or by a mark near its start.
KINDS = {
    "graph": (".hin", None),
    "selection": ("refined.yaml", b"depth:"),
    "model": (None, b'{"hinctl":'),
    "teacher": (None, rb"\"role\":\"teacher"),
    "student": (None, rb"\"role\":\"student"),
    "network": (None, b"\x12\x06hinctl"),
    "report": (None, b'name="generator" content="hinctl'),
    "table of embeddings": ("embeddings.parquet", None),
    "DGL graph": (".dgl", None),
    "PyG graph": (None, b"hinctl"),
}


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
    ending, mark = KINDS[kind]
    with path.open("rb") as file:
        return bool(ending and path.name.endswith(ending)) or bool(mark and mark in file.read(1 << 16))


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

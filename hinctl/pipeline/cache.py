"""The cache of a run folder. An entry is named by the content of its stage's inputs and settings."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import psutil

import hinctl
from hinctl.files import file_fingerprint, write_json
from hinctl.progress import log

LIBRARIES = ("duckdb", "lightgbm", "numpy", "onnx", "onnxruntime", "optuna", "scikit-learn", "scipy", "torch")
# Of each stage, besides those of the latest run.
ENTRIES_KEPT = 3
KEY_DIGITS = 20
# A file this young could be changed again within the same tick of its clock.
SECONDS_TO_SETTLE = 2


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    # What the verb wrote, and a hash of it. Empty for a verb that only gives a result.
    output: Path
    fingerprint: str
    result: dict[str, Any]
    seconds: float
    cached: bool


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:KEY_DIGITS]


class Cache:
    """For one run at a time: the caller holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.used = dict[Path, Entry]()
        self._remembered: dict[str, list[Any]] = _read(folder / "files.json")
        self._hashed: dict[str, list[Any]] = {}
        # A build from git keeps its version number while its code changes.
        package = Path(hinctl.__file__).parent
        code = digest(*(file_fingerprint(file) for file in sorted(package.rglob("*.*")) if file.suffix != ".pyc"))
        self.versions = {"hinctl": hinctl.__version__, "code": code, "python": python_version()}
        # A large graph's mode, and so its model, follows from the machine's memory.
        self.memory = round(psutil.virtual_memory().total / 2**30)
        self.versions |= {name: version(name) for name in LIBRARIES}

    def stage(self, name: str, inputs: Any, output: str, make: Callable[[Path], dict[str, Any]], title: str) -> Entry:
        """`make` works in the entry's own folder, where a search that was killed finds its journal."""
        key = digest(name, inputs, self.versions, self.memory)
        folder = self.folder / f"{name}-{key}"
        if folder in self.used:
            return self.used[folder]
        path = folder / output
        stored = _read(folder / "result.json")
        is_complete = set(stored) == {"fingerprint", "result", "seconds"}
        cached = is_complete and stored["fingerprint"] == (self.fingerprint(path) if output else "")
        log.info("%s: %s", title, "cached" if cached else "running")
        if cached:
            os.utime(folder)
        else:
            if output and path.is_dir():
                shutil.rmtree(path)
            elif output:
                path.unlink(missing_ok=True)
            started = time.perf_counter()
            result = make(path)
            fingerprint = self.fingerprint(path) if output else ""
            stored = {"fingerprint": fingerprint, "result": result, "seconds": time.perf_counter() - started}
            write_json(folder / "result.json", stored)
        self.used[folder] = Entry(name, key, path, cached=cached, **stored)
        return self.used[folder]

    def fingerprint(self, path: Path) -> str:
        """Of a file's or a folder's content. A file whose size and times are as they were is not read again."""
        if path.is_dir():
            return self.fingerprints(path, path.rglob("*"))
        if not path.is_file():
            return "absent"
        name = str(path.absolute())
        stat = path.stat()
        marks = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        *before, fingerprint = self._remembered.get(name, [""])
        if before != marks:
            fingerprint = file_fingerprint(path)
        if time.time() - max(stat.st_mtime, stat.st_ctime) > SECONDS_TO_SETTLE:
            self._hashed[name] = [*marks, fingerprint]
        return fingerprint

    def fingerprints(self, folder: Path, files: Iterable[Path]) -> str:
        """Of files with their names within `folder`, which may itself be anywhere."""
        return digest({os.path.relpath(file, folder): self.fingerprint(file) for file in files if file.is_file()})

    def tidy(self) -> None:
        write_json(self.folder / "files.json", self._hashed)
        for stage in {entry.stage for entry in self.used.values()}:
            entries = self.folder.glob(f"{stage}-{'[0-9a-f]' * KEY_DIGITS}")
            others = [other for other in entries if other not in self.used]
            for folder in sorted(others, key=lambda other: -other.stat().st_mtime)[ENTRIES_KEPT:]:
                shutil.rmtree(folder, ignore_errors=True)


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}

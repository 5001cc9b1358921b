"""A run folder: its lock, its record, and what it has published."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hinctl.artifacts.record import RECORD, Record, record_in
from hinctl.errors import InputError
from hinctl.files import check_output, replacing, write_json
from hinctl.pipeline.summary import summary_of
from hinctl.progress import log

CACHE, PUBLISHED, SUMMARY, REPORT = "cache", "published", "summary.md", "report.html"
# The standard mark by which backup programs skip a cache. It also marks the folder as a run's.
TAG = Path(CACHE, "CACHEDIR.TAG")
SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """A second run waits for the first, and then finds its stages cached."""
    others = (path for path in folder.rglob("*") if path.is_file() and path.relative_to(folder).parts[0] != PUBLISHED)
    if (folder.is_file() or any(others)) and not (folder / TAG).exists() and not record_in(folder):
        raise InputError(f"{folder} exists, and is not a run folder. Give -o a new or an empty folder.")
    if any((folder / PUBLISHED).glob("*")) and not (folder / TAG).exists() and not record_in(folder / PUBLISHED):
        raise InputError(f"{folder / PUBLISHED} is not from a run. Give -o a new or an empty folder.")
    check_output(folder / TAG)
    (folder / CACHE).mkdir(parents=True, exist_ok=True)
    (folder / TAG).write_text(SIGNATURE)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Another run is at work in %s. Waiting for it to end.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / RECORD, record.model_dump(mode="json"))
    with replacing(folder / SUMMARY) as draft:
        draft.write_text(summary_of(record), encoding="utf-8")


def publish(folder: Path, record: Record, files: list[Path]) -> None:
    """Each file stands alone, and replaces the earlier one atomically. The user's own files stay."""
    place = folder / PUBLISHED
    earlier = record_in(folder / PUBLISHED)
    for file in files:
        with replacing(place / file.name) as draft:
            shutil.copyfile(file, draft)
    for name in set(earlier.published if earlier else ()) - set(record.published):
        (place / Path(name).name).unlink(missing_ok=True)
    beside = {role: Path(path).name for role, path in record.files.items() if Path(path).name in record.published}
    write_json(place / RECORD, record.model_dump(mode="json") | {"files": beside})

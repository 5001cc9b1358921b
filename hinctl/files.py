"""Writing outputs so that a failed or killed run leaves the previous file whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hinctl.errors import InputError

PathLike = str | os.PathLike[str]


def check_folder(tables: PathLike) -> Path:
    if not Path(tables).is_dir():
        raise InputError(f"{tables} is not a folder. Give the folder that holds the tables.")
    return Path(tables)


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give -o a file name.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give -o a file name.")
    if any(path.exists() and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command. Give -o another name.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is not a writable folder. Give -o another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name in a scratch folder beside `path`, and rename it to `path` if the block succeeds."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".hinctl-", dir=path.parent) as scratch:
        draft = Path(scratch) / "draft"
        yield draft
        if draft.is_file():
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)

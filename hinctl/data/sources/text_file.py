"""Opening a text file, gzipped or not, in the table's encoding."""

import gzip
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hinctl.data.sources.source import Request
from hinctl.errors import InputError


def wrong_encoding(place: object, encoding: str | None) -> InputError:
    remedy = "Set the table's 'encoding' (for init, --encoding) to one such as cp1252 or utf-16, or save it as UTF-8."
    return InputError(f"{place} is not {encoding or 'UTF-8'} text. {remedy}")


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig", newline="") as file:
            yield file
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except (gzip.BadGzipFile, EOFError, zlib.error, PermissionError) as error:
        raise InputError(f"Cannot read {path} ({error}). Check the file, or copy it again.") from error


def as_utf8(path: Path, request: Request, without_mark: bool = False) -> Path:
    """The file itself, or a UTF-8 copy of it. `without_mark` is for a reader that trips on a byte-order mark."""
    if not request.table.encoding and not without_mark:
        return path
    copy = request.workspace.scratch_file(".txt")
    with open_text(path, request.table.encoding) as text, copy.open("w", encoding="utf-8", newline="") as written:
        shutil.copyfileobj(text, written)
    return copy

"""Messages and progress bars. Both go to stderr, so that stdout holds results alone."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 15

log = logging.getLogger("hinctl")
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class Advance(Protocol):
    def __call__(self, status: str, steps: int = 1) -> None: ...


@contextmanager
def progress(title: str | None, total: int) -> Iterator[Advance]:
    """Yield a function to call with a status after each step. Without a title nothing is shown.

    A terminal gets a bar; anything else gets a log line now and then.
    """
    if title is None:
        yield lambda status, steps=1: None
    elif console.is_terminal and log.isEnabledFor(logging.INFO):
        name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}"))
        with Progress(
            name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), note, console=console, transient=True
        ) as bar:
            task = bar.add_task(title, total=total, status="")
            yield lambda status, steps=1: bar.update(task, advance=steps, status=status)
    else:
        yield _periodic_lines(title, total)


def _periodic_lines(title: str, total: int) -> Advance:
    done = 0
    last_line = time.monotonic()

    def advance(status: str, steps: int = 1) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            log.info("%s: %d/%d%s", title, done, total, status and f", {status}")
            last_line = time.monotonic()

    return advance

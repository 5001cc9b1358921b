"""The entry point: messages to stderr, and an exit status for every way of ending."""

import logging
import os
import signal
import sys

from hinctl.cli.commands import app
from hinctl.errors import GateFailure, InputError
from hinctl.progress import console, log
from hinctl.wording import printable

GATE_FAILED, BAD_INPUT, FAILED, INTERRUPTED = 1, 2, 3, 130


class _ToConsole(logging.Handler):
    """Through the console, so that a message appears above a live progress bar and not across it."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(printable(record.getMessage()), soft_wrap=True)


def main() -> None:
    log.handlers = [_ToConsole()]
    log.propagate = False
    log.setLevel(logging.INFO)
    signals: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        # Ending by an exception lets scratch files be removed.
        signals.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        app(prog_name="hinctl")
    except GateFailure as failure:
        log.error("%s", failure)
        sys.exit(GATE_FAILED)
    except InputError as error:
        log.error("error: %s", error)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        # DuckDB swallows the interrupt, and raises an error of its own.
        if signals:
            sys.exit(INTERRUPTED)
        if os.environ.get("HINCTL_DEBUG"):
            raise
        reason = str(error).strip().partition("\n")[0]
        log.error("error: %s: %s\nSet HINCTL_DEBUG=1 to see where.", type(error).__name__, reason)
        sys.exit(FAILED)

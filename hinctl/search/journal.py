"""What a search has found out so far. A search is a function of these results, so resuming is running it again."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hinctl import __version__


class Journal:
    """One line of JSON for each result, in a file beside the output. Results for another `context` are never found."""

    def __init__(self, output: Path, *context: object) -> None:
        self.path = output.with_name(f".{output.name}.journal")
        self._context = [__version__, *context]
        self._entries: dict[str, Any] = {}
        # How many of an earlier run's results have been asked for.
        self.reused = 0
        with suppress(FileNotFoundError):
            for line in self.path.read_bytes().splitlines():
                # A kill can cut a line short.
                with suppress(ValueError, TypeError):
                    self._entries.update(json.loads(line))
        self._earlier = set(self._entries)

    def get(self, key: str) -> Any:
        digest = self._digest(key)
        if digest in self._earlier:
            self.reused += 1
            self._earlier.remove(digest)
        return self._entries.get(digest)

    def put(self, key: str, result: Any) -> None:
        entry = {self._digest(key): result}
        self._entries |= entry
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _digest(self, key: str) -> str:
        return hashlib.sha256(json.dumps([self._context, key]).encode()).hexdigest()[:24]

"""A student's `.model` as NumPy arrays. It holds the keys that it looks up, and so needs no graph."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from hinctl.artifacts.card import Card, read_arrays, read_card
from hinctl.data.manifest import Manifest
from hinctl.errors import InputError
from hinctl.graph.reads import Read, reads_of

Arrays = dict[str, np.ndarray]


def packed(name: str, texts: pa.Array) -> Arrays:
    """Texts as their bytes end to end, and where each starts."""
    encoded = [text.encode() for text in texts.to_pylist()]
    starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return {f"{name}.text": np.frombuffer(b"".join(encoded), np.uint8).copy(), f"{name}.starts": starts}


@dataclass(frozen=True)
class StudentFile:
    card: Card
    arrays: Arrays

    @classmethod
    def read(cls, path: Path) -> Self:
        card = read_card(path)
        if card.role != "student":
            raise InputError(f"{path} is a teacher, which needs its graph. Run: hinctl distill --teacher {path}")
        student = cls(card, read_arrays(path, card))
        try:
            for tower in student.manifest.targets:
                student.keys(tower)
        except (KeyError, ValueError) as error:
            raise InputError(f"The keys in {path} are damaged. Distil it again.") from error
        return student

    @property
    def manifest(self) -> Manifest:
        if self.card.manifest is None:
            raise KeyError("manifest")
        return self.card.manifest

    def reads(self, tower: str) -> list[Read]:
        return reads_of(self.manifest, tower, self.card.settings["inputs"] == "keys")

    def weight(self, tower: str, name: str) -> np.ndarray:
        return self.arrays[f"nets.{self.manifest.targets.index(tower)}.{name}"]

    def keys(self, tower: str) -> dict[str, pa.Array]:
        """For each type that a tower looks up, in the order of its vectors."""
        return {read.sender: self.texts(f"keys.{tower}.{read.sender}") for read in self.reads(tower) if read.is_bag}

    def texts(self, name: str) -> pa.Array:
        text, starts = self.arrays[f"{name}.text"], self.arrays[f"{name}.starts"]
        array = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(text))
        array.validate(full=True)
        return array.cast(pa.string())

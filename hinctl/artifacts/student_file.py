"""A student's `.model` as NumPy arrays. It holds the keys that it looks up, and so needs no graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hinctl.artifacts.card import Card, read_arrays, read_card
from hinctl.data.manifest import Manifest
from hinctl.errors import InputError
from hinctl.features.encoded import EncodedFeatures
from hinctl.features.feature import as_array, from_array
from hinctl.features.inputs import Input, inputs_in, inputs_of
from hinctl.graph.selection import Selection

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class TowerInputs:
    """All that a student reads about a node of one type."""

    node_type: str
    inputs: list[Input]
    # For each type that it looks up, the keys in the order of their vectors.
    keys: dict[str, pa.Array]
    encoded: EncodedFeatures

    @classmethod
    def stored(cls, node_type: str, inputs: list[Input], arrays: Arrays) -> Self:
        keys = {path.end: texts(arrays, f"keys.{node_type}.{path.end}") for path in inputs if path.is_bag}
        if "features" not in arrays:
            return cls(node_type, inputs, keys, EncodedFeatures())
        encoded = EncodedFeatures(from_array(arrays["features"]), arrays["knots"], arrays["centres"])
        parent_keys = {name: texts(arrays, f"parent_keys.{name}") for name in encoded.parent_features}
        parent_values = {name: arrays[f"parent_values.{name}"] for name in parent_keys}
        return cls(node_type, inputs, keys, replace(encoded, parent_keys=parent_keys, parent_values=parent_values))

    def arrays(self) -> Arrays:
        parts: dict[str, Any] = {f"keys.{self.node_type}.{name}": keys for name, keys in self.keys.items()}
        encoded = self.encoded
        if encoded.features:
            parts |= {"features": as_array(encoded.features), "knots": encoded.knots, "centres": encoded.centres}
            parts |= {f"parent_keys.{name}": keys for name, keys in encoded.parent_keys.items()}
            parts |= {f"parent_values.{name}": values for name, values in encoded.parent_values.items()}
        return packed(parts)


def inputs_for(manifest: Manifest, node_type: str, setting: str, selection: Selection) -> list[Input]:
    """What `--inputs` means."""
    if setting == "auto":
        # A link teacher has learned from the predicted links, even where they carry no messages.
        predicted = (relation.name for relation in manifest.predicted)
        return inputs_in(manifest, node_type, replace(selection, edges=(*selection.edges, *predicted)))
    return inputs_of(manifest, node_type, with_keys=setting == "keys")


def packed(parts: Mapping[str, Any]) -> Arrays:
    """Arrow arrays of text become their bytes end to end, and where each starts."""
    arrays = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
        else:
            encoded = [text.encode() for text in part.to_pylist()]
            arrays[f"{name}.text"] = np.frombuffer(b"".join(encoded), np.uint8)
            arrays[f"{name}.starts"] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return arrays


def texts(arrays: Arrays, name: str) -> pa.Array:
    starts = arrays[f"{name}.starts"]
    buffers = pa.py_buffer(starts), pa.py_buffer(arrays[f"{name}.text"])
    array = pa.LargeStringArray.from_buffers(len(starts) - 1, *buffers)
    array.validate(full=True)
    return array.cast(pa.string())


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
            _ = student.towers
        except (KeyError, ValueError) as error:
            raise InputError(f"The keys in {path} are damaged. Distil it again.") from error
        return student

    @property
    def manifest(self) -> Manifest:
        if self.card.manifest is None:
            raise KeyError("manifest")
        return self.card.manifest

    @cached_property
    def towers(self) -> dict[str, TowerInputs]:
        choice = self.card.settings["inputs"], self.card.selection
        return {
            name: TowerInputs.stored(name, inputs_for(self.manifest, name, *choice), self.arrays)
            for name in self.manifest.targets
        }

    def weights(self, tower: str) -> Arrays:
        prefix = f"nets.{self.manifest.targets.index(tower)}."
        return {name.removeprefix(prefix): self.arrays[name] for name in self.arrays if name.startswith(prefix)}

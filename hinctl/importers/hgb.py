"""The Heterogeneous Graph Benchmark's files, in a zip or a folder."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hinctl.errors import InputError, quoted
from hinctl.importers.foreign import Edges, Foreign, Labels, Nodes

Folder = Path | zipfile.Path
# The benchmark's own loader keeps this share of each training file for validation.
VALIDATION_PARTS = 5
# Of the training links, as in the Atomic HINs paper.
LINK_VALIDATION_PARTS = 10


def read(source: Path, target: str | None) -> Foreign:
    if target:
        raise InputError("An HGB dataset states its own task. Remove --target.")
    with _folder(source) as folder:
        info = _info(folder)
        reader = _Reader(folder, info)
        edges = reader.edges()
        if (folder / "label.dat").exists():
            return Foreign(reader.nodes, edges, reader.labels())
        if not any(relation.parts is not None for relation in edges):
            raise InputError(f"{source} has neither label.dat nor link.dat.test, so there is nothing to predict.")
        return Foreign(reader.nodes, edges, None, negatives="two_hop")


@contextmanager
def _folder(source: Path) -> Iterator[Folder]:
    def holding_nodes(root: Folder) -> Folder:
        found = [place for place in (root, *root.iterdir()) if place.is_dir() and (place / "node.dat").exists()]
        if len(found) != 1:
            raise InputError(
                f"{source} holds {len(found)} HGB datasets. Give the zip or folder of one, with its node.dat."
            )
        return found[0]

    if source.is_dir():
        yield holding_nodes(source)
        return
    try:
        with zipfile.ZipFile(source) as archive:
            yield holding_nodes(zipfile.Path(archive))
    except zipfile.BadZipFile as error:
        raise InputError(f"{source} is not a whole zip file ({error}). Download it again.") from error


def _info(folder: Folder) -> dict[str, Any]:
    """info.dat only lends names. Some datasets have none, or one in prose; their types go by number."""
    try:
        return json.loads((folder / "info.dat").read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return {}


class _Reader:
    def __init__(self, folder: Folder, info: dict[str, Any]) -> None:
        self.folder = folder
        self.info = info
        # From the files' ids, which run across all types, to a type and a number within it.
        self.places: dict[str, tuple[str, int]] = {}
        self.nodes = self._nodes()

    def edges(self) -> list[Edges]:
        rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for name, part in (("link.dat", "train"), ("link.dat.test", "test")):
            with self._lines(name, 4) as lines:
                for head, tail, relation, weight, *_ in lines:
                    rows[relation].append((self.places[head], self.places[tail], float(weight), part, 1))
        for file in self.folder.iterdir():
            # The benchmark's fixed test list for one relation: heads, tails and labels on three lines.
            if file.name.endswith("_label.txt") and (relation := file.name.split("_")[-2]) in rows:
                with self._lines(file.name, 1) as lines:
                    listed = zip(*(line[0].split() for line in lines), strict=True)
                    rows[relation] += [
                        (self.places[h], self.places[t], 1.0, "test", 0) for h, t, y in listed if y == "0"
                    ]
        numbers = sorted(rows, key=lambda number: (len(number), number))
        return [self._relation(number, rows[number]) for number in numbers]

    def labels(self) -> Labels:
        rows = []
        for name, part in (("label.dat", "train"), ("label.dat.test", "test")):
            with self._lines(name, 4) as lines:
                of_file = [(self.places[node], kind, classes.split(",")) for node, _, kind, classes, *_ in lines]
            validation = len(of_file) // VALIDATION_PARTS if part == "train" else 0
            rows += [(*row, "valid" if index < validation else part) for index, row in enumerate(of_file)]
        if len({node_type for (node_type, _), *_ in rows}) != 1:
            raise InputError(f"{self.folder / 'label.dat'} must label the nodes of exactly one type.")
        node_type = rows[0][0][0]
        is_multilabel = any(len(classes) > 1 for _, _, classes, part in rows if part != "test")
        names = self._names("label.dat", "node type").get(rows[0][1])
        names = names if isinstance(names, dict) else {}
        values: list[Any] = [None] * self.nodes[node_type].count
        parts = list(values)
        for (_, number), _, classes, part in rows:
            named = [str(names.get(label, label)) for label in classes]
            values[number] = named if is_multilabel else ",".join(named)
            parts[number] = part
        return Labels(node_type, "multilabel" if is_multilabel else "classify", values, parts)

    def _nodes(self) -> dict[str, Nodes]:
        type_names = self._names("node.dat", "node type")
        nodes: dict[str, Nodes] = {}
        features: dict[str, list[tuple[int, np.ndarray, np.ndarray, int]]] = defaultdict(list)
        with self._lines("node.dat", 3) as lines:
            for node, name, kind, *rest in lines:
                node_type = str(type_names.get(kind, f"type_{kind}"))
                of_type = nodes.setdefault(node_type, Nodes(0, notes={"hgb_id": [], "name": []}))
                self.places[node] = node_type, of_type.count
                of_type.notes["hgb_id"].append(node)
                of_type.notes["name"].append(name)
                if rest and rest[0]:
                    vector = np.array(rest[0].split(","), np.float64)
                    features[node_type].append(
                        (of_type.count, np.flatnonzero(vector), vector[vector != 0], len(vector))
                    )
                of_type.count += 1
        for node_type, rows in features.items():
            numbers, columns, values, widths = zip(*rows, strict=True)
            entries = np.repeat(numbers, [len(row) for row in columns]), np.concatenate(columns)
            nodes[node_type].features["feature"] = sparse.csr_array(
                (np.concatenate(values), entries), (nodes[node_type].count, max(widths))
            )
        return nodes

    def _relation(self, number: str, rows: list[tuple[Any, ...]]) -> Edges:
        heads, tails, weights, parts, labels = zip(*rows, strict=True)
        if len({head[0] for head in heads}) > 1 or len({tail[0] for tail in tails}) > 1:
            raise InputError(
                f"{self.folder / 'link.dat'}: link type {quoted(number)} joins several pairs of node types."
            )
        described = self._names("link.dat", "link type").get(number)
        name = described.get("meaning") if isinstance(described, dict) else None
        pairs = np.array([[head[1] for head in heads], [tail[1] for tail in tails]]).T
        edges = Edges(name or f"{heads[0][0]}_{tails[0][0]}", heads[0][0], tails[0][0], pairs, np.array(weights))
        if "test" in parts:
            edges.parts = np.array(parts)
            edges.labels = np.array(labels)
            train = np.random.default_rng(0).permutation(np.flatnonzero(edges.parts == "train"))
            edges.parts[train[: len(train) // LINK_VALIDATION_PARTS]] = "valid"
        return edges

    def _names(self, file: str, section: str) -> dict[str, Any]:
        described = self.info.get(file, {})
        return described.get(section, described)

    @contextmanager
    def _lines(self, name: str, min_fields: int) -> Iterator[Iterator[list[str]]]:
        """A file's tab-separated lines; none if it is absent. A fault while using one is reported with its line."""
        path = self.folder / name
        number = 0

        def lines() -> Iterator[list[str]]:
            nonlocal number
            if path.exists():
                with path.open("r", encoding="utf-8-sig") as file:
                    for line in file:
                        number += 1
                        if line.strip():
                            yield line.rstrip("\r\n").split("\t")

        try:
            yield lines()
        except KeyError as error:
            raise InputError(f"{path}, line {number}: node {error} is not in node.dat. Download it again.") from error
        except ValueError as error:
            expected = f"UTF-8 text with {min_fields} or more tab-separated fields"
            raise InputError(f"{path}, line {number}: not in HGB's format of {expected} ({quoted(error)}).") from error

"""From one table's raw columns to the entries that its rows name, and its standardised numbers, in ONNX."""

from collections.abc import Callable
from functools import cache

import numpy as np
from onnx import numpy_helper

from hinctl.columns.text import WORD
from hinctl.compiler.blocks import quantile_keys
from hinctl.data.manifest import Encoder, Manifest, Relation
from hinctl.graph.load import LARGEST_DEVIATION
from hinctl.onnx_builder import OnnxBuilder, ints
from hinctl.runtime.dates import CALENDAR, dates_in
from hinctl.runtime.signature import Column

# Entry 0 is no key at all. Each relation then has an entry for unknown keys, followed by one for each key.
NOTHING = 0


class Lookups:
    """`columns` are those of one group of rows, and `source` gives the tensor of each."""

    def __init__(
        self, op: OnnxBuilder, manifest: Manifest, columns: list[Column], source: Callable[[Column], str]
    ) -> None:
        self.op, self.manifest, self.columns, self.source = op, manifest, columns, source
        self._dates = cache(lambda name: dates_in(op, name))
        self._numbers = cache(self._raw_numbers)

    def column_of(self, relation: Relation) -> Column | None:
        """None for a table's numbers and their quantiles, which have many."""
        return next((each for each in self.columns if each.relation == relation.name and each.form != "parent"), None)

    def entries(self, relation: Relation, keys: list[str], unknown: int) -> str:
        """A matrix with a row of entries for each row."""
        op, column = self.op, self.column_of(relation)
        entry_of = dict(zip(keys, range(unknown + 1, unknown + 1 + len(keys)), strict=True))

        # Parquet, pandas and spreadsheets each spell a truth value in their own way.
        truths = {key.lower(): entry for key, entry in entry_of.items() if key.lower() in ("true", "false")}
        entry_of = {spelt(key): truths[key] for key in truths for spelt in (str.lower, str.title, str.upper)} | entry_of

        def among(names: list[str], places: str) -> str:
            return op("Gather", ints(*(entry_of.get(name, unknown) for name in names), NOTHING), places)

        def looked_up(texts: str, spellings: dict[str, int]) -> str:
            tensors = np.array(list(spellings), object), np.array(list(spellings.values()), np.int64), ints(unknown)
            names = "keys_tensor", "values_tensor", "default_tensor"
            return op("LabelEncoder", texts, **dict(zip(names, map(numpy_helper.from_array, tensors), strict=True)))

        if not column:
            return among(*self._quantiles(relation))
        texts = self.source(column)
        if column.form == "date":
            return among(CALENDAR, self._dates(texts).calendar)
        if column.form == "key":
            missing = entry_of.get("", unknown) if column.reading.missing == "node" else NOTHING
            return op("Unsqueeze", looked_up(texts, entry_of | {"": missing}), ints(1))
        if column.form == "words":
            # The C locale is the one that every machine has. It lowers ASCII letters only.
            cased = {_ascii_lower(form(word)): entry_of[word] for word in keys for form in (str.upper, str.title)}
            texts = op("StringNormalizer", texts, case_change_action="LOWER", locale="C", is_case_sensitive=1)
            words = op("Tokenizer", texts, mark=0, mincharnum=1, pad_value="", tokenexp=WORD)
            return looked_up(words, cased | entry_of | {"": NOTHING})
        spaced = {f" {key}": entry for key, entry in entry_of.items()} if column.sep in (",", ";") else {}
        is_node = column.reading.missing == "node"
        texts = op("StringConcat", texts, op.text(column.sep)) if is_node else texts
        items = op("StringSplit", texts, delimiter=column.sep, outputs=2)
        entries = looked_up(items, spaced | entry_of | {"": NOTHING, " ": NOTHING})
        if not is_node:
            return entries
        is_empty = op("Equal", op("ReduceMax", entries, ints(1)), np.int64(NOTHING))
        return op.joined([entries, op("Where", is_empty, np.int64(entry_of.get("", unknown)), np.int64(NOTHING))], 1)

    def mapped(self, relation: Relation, weights: np.ndarray, start: str | np.ndarray) -> str:
        """`start`, plus a dense block as `standardised` gives it, times `weights`."""
        op, column = self.op, self.column_of(relation)
        mean, scale = np.concatenate([[each.mean, each.scale] for each in self._encoders(relation.name)], axis=1)
        # ThresholdedRelu turns NaN into 0, and is far quicker than Where.
        if column:
            # A vector's dimensions share one scale, which the weights take over.
            limit, weights = np.float32(LARGEST_DEVIATION * scale[0]), weights / scale[0]
            centred = op("Sub", self.source(column), mean.astype(np.float32))
            held = op("Clip", op("ThresholdedRelu", centred, alpha=float(np.finfo(np.float32).min)), -limit, limit)
        else:
            centred = op("Sub", op("Div", self._numbers(relation.source), scale), mean / scale)
            # A number less itself is 0, but infinity gives NaN.
            held = op("Add", op("Clip", centred, -LARGEST_DEVIATION, LARGEST_DEVIATION), op("Sub", centred, centred))
            held = op("ThresholdedRelu", op.cast(held, np.float32), alpha=-2 * LARGEST_DEVIATION)
        return op("Gemm", held, (weights / np.sqrt(len(mean))).astype(np.float32), start)

    def _encoders(self, relation: str) -> list[Encoder]:
        return [each for each in self.manifest.encoders if each.relation == relation]

    def _raw_numbers(self, table: str) -> str:
        columns = (each for each in self.columns if each.form in ("number", "date"))
        by_reading = {(each.column, each.reading.type): each for each in columns}
        parts = [
            self._dates(self.source(each)).days
            if each.form == "date"
            else self.op("Unsqueeze", self.source(each), ints(1))
            for encoder in self._encoders(f"{table}/numbers")
            for each in [by_reading[encoder.column, encoder.type]]
        ]
        return self.op.joined(parts, axis=1)

    def _quantiles(self, relation: Relation) -> tuple[list[str], str]:
        """The keys of all of a table's quantiles, and each number's place among them, or -1."""
        op, encoders, numbers = self.op, self._encoders(f"{relation.source}/numbers"), self._numbers(relation.source)
        names = [quantile_keys(each.column, each.cuts) for each in encoders]
        most = max(map(len, names))
        cuts = np.array([each.cuts + [np.inf] * (most - len(each.cuts)) for each in encoders])
        above = op.cast(op("Greater", op("Unsqueeze", numbers, ints(2)), cuts), np.int64)
        places = op("Add", op("ReduceSum", above, ints(2), keepdims=0), np.cumsum([0, *map(len, names)])[:-1])
        is_finite = op("Less", op("Abs", numbers), np.inf)
        return [name for of_column in names for name in of_column], op("Where", is_finite, places, np.int64(-1))


def _ascii_lower(text: str) -> str:
    return text.encode().lower().decode()

"""Writing an ONNX graph as ordinary calls."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

# StringSplit needs opset 20, which ONNX Runtime has from 1.18.
OPSETS = {"": 20, "ai.onnx.ml": 4, "com.microsoft": 1}
DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}
IR_VERSION = 9


Result = TypeVar("Result")
# For each result of a choice: its value if the condition holds, its value otherwise, and its type.
Branches = list[tuple[Any, Any, type]]


class OnnxBuilder:
    """`op("Add", x, np.float32(1))` adds a node. A text names a tensor, and anything else is a constant."""

    def __init__(self) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "student", [], []),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="hinctl",
        )
        self._graph = self.model.graph
        self._count = 0
        self._domains = {""}
        self._made: dict[tuple[Any, ...], Any] = {}

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Gives the node's first output."""
        return self.all_outputs(operator, outputs, *inputs, **attributes)[0]

    def all_outputs(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        results = [self._new_name() for _ in range(count)]
        self._domains.add(DOMAINS.get(operator, ""))
        self._graph.node.append(helper.make_node(operator, names, results, domain=DOMAINS.get(operator), **attributes))
        return results

    def constant(self, value: Any) -> str:
        name = self._new_name()
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def text(self, *values: str) -> str:
        return self.constant(np.array(values, object))

    def look_up(self, texts: str, entries: dict[str, int], default: int) -> str:
        arrays = np.array(list(entries), object), np.array(list(entries.values()), np.int64), np.array([default])
        keys, values, otherwise = map(numpy_helper.from_array, arrays)
        return self("LabelEncoder", texts, keys_tensor=keys, values_tensor=values, default_tensor=otherwise)

    def filled(self, shape: str, value: np.generic) -> str:
        return self("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value])))

    def once(self, make: Callable[..., Result], *inputs: Hashable, key: Hashable = None) -> Result:
        """`make(self, *inputs)`, whose nodes are added only the first time. `key` names a `make` that is made anew."""
        call = key or make, *inputs
        if call not in self._made:
            self._made[call] = make(self, *inputs)
        return self._made[call]

    def if_else(self, condition: str, make: Callable[[], Branches]) -> list[str]:
        """The nodes that `make` adds run only if `condition` holds, and may not be used afterwards."""
        start, made = len(self._graph.node), dict(self._made)
        results = make()
        branches = {}
        for side, name in enumerate(("then_branch", "else_branch")):
            outputs = [
                helper.make_tensor_value_info(self("Identity", values[side]), _element(dtype), None)
                for *values, dtype in results
            ]
            branches[name] = helper.make_graph(self._graph.node[start:], name, [], outputs)
            del self._graph.node[start:]
        self._made = made
        return self.all_outputs("If", len(results), condition, **branches)

    def tokens(self, texts: str, pattern: str) -> str:
        """The matches in each text, filled up with empty ones: [texts, matches]."""
        return self("Tokenizer", texts, mark=0, mincharnum=1, pad_value="", tokenexp=pattern)

    def joined(self, parts: list[str], axis: int) -> str:
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=axis)

    def cast(self, value: str, dtype: type) -> str:
        return self("Cast", value, to=_element(dtype))

    def input(self, name: str, dtype: type, shape: list[str | int], meaning: str) -> None:
        self._graph.input.append(helper.make_tensor_value_info(name, _element(dtype), shape, meaning))

    def output(self, name: str, value: str, dtype: type, shape: list[str | int]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _element(dtype), shape))

    def finished(self, metadata: dict[str, str]) -> onnx.ModelProto:
        for unused in [opset for opset in self.model.opset_import if opset.domain not in self._domains]:
            self.model.opset_import.remove(unused)
        helper.set_model_props(self.model, metadata)
        return self.model

    def _new_name(self) -> str:
        self._count += 1
        # No column's name starts with a blank.
        return f" {self._count}"


def _element(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

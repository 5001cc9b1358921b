"""A label that a user wrote as a SQL expression: the columns that it reads, and the same over other names."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import duckdb

from hinctl.errors import InputError, quoted

# A column as the expression names it, such as ("invoice", "kind").
Reference = tuple[str, ...]
Node = dict[str, Any]


class Expression:
    """It is read by DuckDB's own parser, so its text can neither end a statement nor start one."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._tree = _parsed(f"SELECT {duckdb.SQLExpression(text)}")
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0]
            remedy = 'A name that is a word of SQL needs double quotes, as in "order".kind.'
            raise InputError(f"The label {quoted(text)} is not one SQL expression. {reason}. {remedy}") from error
        self.references: list[Reference] = []
        _transformed(_selected(self._tree), self._note)

    @property
    def listed(self) -> Reference | None:
        """The column of an expression such as list(product_id), which may have a FILTER."""
        node = _selected(self._tree)
        if node["class"] != "FUNCTION" or node["function_name"].lower() not in ("list", "array_agg"):
            return None
        # DuckDB 2 wraps each argument.
        arguments = node.get("children") or [argument["expression"] for argument in node.get("arguments", [])]
        return tuple(arguments[0]["column_names"]) if [one["class"] for one in arguments] == ["COLUMN_REF"] else None

    def over(self, names: Mapping[Reference, str]) -> str:
        """With these names for its columns, and with 0 for the sum of no rows."""
        return self._sql(_selected(self._tree), names)

    def filter_over(self, names: Mapping[Reference, str]) -> str:
        """The condition of its FILTER, with these names for its columns."""
        condition = _selected(self._tree).get("filter")
        return self._sql(condition, names) if condition else "true"

    def _sql(self, part: Node, names: Mapping[Reference, str]) -> str:
        def renamed(node: Node) -> Node:
            if node["class"] == "COLUMN_REF" and (name := names.get(tuple(node["column_names"]))):
                return node | {"column_names": [name]}
            if node["class"] == "FUNCTION" and node["function_name"] == "sum":
                or_zero = _selected(_parsed("SELECT coalesce(0, 0)"))
                return or_zero | {"children": [node, or_zero["children"][1]]}
            return node

        tree = _parsed("SELECT 0")
        tree["statements"][0]["node"]["select_list"] = [_transformed(part, renamed)]
        return _call("json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT ")

    def _note(self, node: Node) -> Node:
        if node["class"] in ("SUBQUERY", "WINDOW") or "columns" in node:
            remedy = "Compute that in a table's 'sql'."
            raise InputError(f"The label {quoted(self.text)} has a subquery, a window or a star. {remedy}")
        if node["class"] == "COLUMN_REF" and tuple(node["column_names"]) not in self.references:
            self.references.append(tuple(node["column_names"]))
        return node


def check_label_type(dtype: str, expression: Expression) -> None:
    if dtype.startswith(("INTERVAL", "DATE", "TIME")):
        remedy = "Make it a number, as date_diff('day', A, B) does."
        raise InputError(f"The label {quoted(expression.text)} is a time or an interval. {remedy}")


def is_expression(text: str) -> bool:
    """Whether it may be more than a column's name."""
    if text.replace(".", "_").isidentifier():
        return False
    try:
        duckdb.SQLExpression(text)
    except duckdb.Error:
        return False
    return True


@cache
def _call(function: str, argument: str) -> str:
    with duckdb.connect() as connection:
        return connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]


def _parsed(query: str) -> Node:
    return json.loads(_call("json_serialize_sql", query))


def _selected(tree: Node) -> Node:
    return tree["statements"][0]["node"]["select_list"][0]


def _transformed(part: Any, change: Callable[[Node], Node]) -> Any:
    if isinstance(part, list):
        return [_transformed(item, change) for item in part]
    if not isinstance(part, dict):
        return part
    node = {name: _transformed(value, change) for name, value in part.items()}
    return change(node) if "class" in node else node

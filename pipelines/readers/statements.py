"""What a source's `query` does, as DuckDB parses it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection
from liftline.pipelines.errors import InputError

Node = dict[str, Any]

TABLE = "source"
READING_NODES = ("SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE")
# Any other table function may read a file that the run does not record, or change a setting.
PLAIN_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
# These treat text otherwise than the number or time that it spells.
ORDERINGS = ("ORDER_DEFAULT", "ASCENDING", "DESCENDING", "COMPARE_BETWEEN", "COMPARE_LESS", "COMPARE_GREATER")
ARITHMETIC = {"min", "max", "arg_min", "arg_max", "min_by", "max_by", "least", "greatest", "median", "sum", "avg"}
ARITHMETIC |= {"+", "-", "*", "/"}


@dataclass(frozen=True)
class Statement:
    """Columns are named by `column_key`."""

    sql: str
    tables: set[str]
    columns: set[str]
    ordered: set[str]
    """The columns that it sorts, compares by size or computes with."""
    has_star: bool


def parse_select(con: Connection, sql: str, setting: str) -> Statement:
    """Refuses anything but one SELECT that only reads tables."""
    tree = json.loads(con.execute("select json_serialize_sql(?::varchar)", [sql]).fetchall()[0][0])
    if tree.get("error_type") == "parser":
        raise InputError(f"{setting} is not valid SQL: {tree['error_message']}. Correct it, in DuckDB's dialect.")
    nodes = list(_nodes(tree))
    kinds = {node["type"] for node in nodes if str(node.get("type")).endswith("_NODE")}
    if len(tree.get("statements", ())) != 1 or not kinds.issubset(READING_NODES):
        raise InputError(f"{setting} must be one SELECT, which changes nothing. Remove any other statement.")
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION" and node["function"].get("function_name") not in PLAIN_TABLE_FUNCTIONS:
            name = node["function"].get("function_name")
            raise InputError(f"{setting} calls {name}(). It may read only what 'path' names, as the table '{TABLE}'.")
    own = {column_key(cte["key"]) for node in nodes if "cte_map" in node for cte in node["cte_map"]["map"]}
    return Statement(
        _bare(sql),
        tables={column_key(node["table_name"]) for node in nodes if node.get("type") == "BASE_TABLE"} - own,
        columns=_columns(tree) | {column_key(name) for node in nodes for name in node.get("using_columns", ())},
        ordered=set().union(*(_columns(node, below_calls=False) for node in nodes if _orders(node))),
        has_star=any(node.get("type") == "STAR" for node in nodes),
    )


def as_subquery(sql: str, source: str | None) -> str:
    """For an engine other than DuckDB. Nothing but one SELECT is valid in that place."""
    named = f"with {TABLE} as (select * from {source}) " if source else ""
    return f"({named}select * from ({_bare(sql)}) as given)"


def _bare(sql: str) -> str:
    """Fit to stand in brackets: with no final semicolon, and a line break to end a comment."""
    return re.sub(r";(\s*(;|--[^\n']*\n))*\s*\Z", "\n", sql + "\n")


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    for child in _children(tree):
        yield from _nodes(child)


def _children(tree: Any) -> list[Any]:
    return list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, list) else []


def _orders(node: Node) -> bool:
    return str(node.get("type")).startswith(ORDERINGS) or node.get("function_name") in ARITHMETIC


def _columns(tree: Any, below_calls: bool = True) -> set[str]:
    """A cast or a function is the user's own reading of a column."""
    found: set[str] = set()
    for child in _children(tree):
        kind = child.get("class") if isinstance(child, dict) else None
        if kind == "COLUMN_REF":
            found.update(map(column_key, child["column_names"]))
        elif below_calls or kind not in ("CAST", "FUNCTION"):
            found |= _columns(child, below_calls)
    return found

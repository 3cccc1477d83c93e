"""A user's SQL condition, which DuckDB parses. It is one expression on one row, and can read nothing else."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from liftline.pipelines.core.catalog import NO_WORDS, YES_WORDS, column_key
from liftline.pipelines.core.database import Connection, connect, first_row, literal
from liftline.pipelines.errors import InputError

AS_OF = "as_of"
EXAMPLE = "order_recency_days > 90 and country = 'GB'"
FORBIDDEN = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "a *",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column's number",
}
# SQL writes these functions without brackets, so the parser takes them for columns.
CLOCKS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")

Node = dict[str, Any]


@dataclass(frozen=True)
class Condition:
    clauses: dict[str, list[str]]
    """The parts that `and` joins, as SQL, each with the names that it reads."""
    flags: set[str]
    """The `column_key` of each name that is compared with a word for yes or no."""

    @property
    def names(self) -> list[str]:
        """Each once, as first spelt."""
        spellings = [name for names in self.clauses.values() for name in names]
        return list({column_key(name): name for name in reversed(spellings)}.values())[::-1]


def parse_condition(text: str, setting: str) -> Condition:
    with connect() as con:
        query = _parse(con, unicodedata.normalize("NFC", text), setting)
        (expression,) = query["select_list"]
        _refuse_other_rows(expression, setting)
        _refuse_unrepeatable(con, expression, setting)
        clauses = {_as_sql(con, query, clause): _names(clause) for clause in _clauses(expression)}
    return Condition(clauses, {column_key(name) for node in _nodes(expression) for name in _flags(node)})


def _serialized(con: Connection, text: str) -> Node:
    return dict(json.loads(first_row(con, f"select json_serialize_sql({literal(f'select {text}')})")[0]))


def _parse(con: Connection, text: str, setting: str) -> Node:
    parsed, (bare,) = _serialized(con, text), _serialized(con, "true")["statements"]
    way_on = f"Write one condition, as after SQL's where: {EXAMPLE}. A name with spaces goes in double quotes."
    if parsed["error"]:
        raise InputError(f"{setting} is not valid SQL: {parsed['error_message']}. {way_on}")
    query, *others = (statement["node"] for statement in parsed["statements"])
    has_more_clauses = query | {"select_list": None} != bare["node"] | {"select_list": None}
    if others or has_more_clauses or len(query["select_list"]) != 1 or query["select_list"][0].get("alias"):
        raise InputError(f"{setting} is more than one expression. {way_on}")
    return dict(query)


def _refuse_other_rows(expression: Node, setting: str) -> None:
    for node in _nodes(expression):
        if node["class"] in FORBIDDEN:
            raise InputError(
                f"{setting} holds {FORBIDDEN[node['class']]}, and may read only the person's own values. Work that "
                "out as a column, in the source's 'query'."
            )


def _refuse_unrepeatable(con: Connection, expression: Node, setting: str) -> None:
    """The same inputs must give the same list. This also rules out every function with a side effect."""
    unstable = con.execute("""
        select function_name, len(parameters) from duckdb_functions()
        group by all having bool_and(stability <> 'CONSISTENT')""").fetchall()
    # With one argument, age counts from today.
    unstable.append(("age", 1))
    calls = [node for node in _nodes(expression) if node["class"] == "FUNCTION"]
    found = [call["function_name"] for call in calls if (call["function_name"], len(call["arguments"])) in unstable]
    if found := found + [name for name in _names(expression) if column_key(name) in CLOCKS]:
        raise InputError(
            f"{setting} uses {found[0]}, whose value changes from one attempt to the next. For the time of the list, "
            f"write {AS_OF}, as in joined < {AS_OF} - interval 30 days."
        )


def _nodes(tree: Any) -> Iterator[Node]:
    """Every expression within it."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _clauses(expression: Node) -> list[Node]:
    if expression["type"] != "CONJUNCTION_AND":
        return [expression]
    return [clause for child in expression["children"] for clause in _clauses(child)]


def _names(expression: Node) -> list[str]:
    return [".".join(node["column_names"]) for node in _nodes(expression) if node["class"] == "COLUMN_REF"]


def _flags(node: Node) -> list[str]:
    if not node["type"].startswith("COMPARE_"):
        return []
    words = [each["literal"].get("text", "").lower() for each in _nodes(node) if each["class"] == "CONSTANT"]
    return _names(node) if set(words) & {*YES_WORDS, *NO_WORDS} else []


def _as_sql(con: Connection, query: Node, expression: Node) -> str:
    statement = {"error": False, "statements": [{"node": query | {"select_list": [expression]}}]}
    return str(first_row(con, f"select json_deserialize_sql({literal(json.dumps(statement))})")[0][len("select ") :])

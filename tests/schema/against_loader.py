"""Checks that the schema and the loader accept the same graphs: against_loader.py LOAD_LINES"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "ops/graph.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]

# What a schema cannot see: whether one part of a graph agrees with another.
BEYOND_A_SCHEMA = re.compile(
    "is no graph input|is defined twice|has a cycle|needs a flat list|does not fit the type"
    "|of concat cannot be left out"
)
PLAIN: list[Any] = [None, True, 1, -2, 0.5, 1e20, "", "1", "-inf", "word", {}]
VALUES: list[Any] = [*PLAIN, [], [1], [2, 3.0], [0.5], ["x"], [True], [1] * 9]
SAMPLE = {
    "$schema": "graph.schema.json",
    "graft": 1,
    "weights": "w.safetensors",
    "metadata": 0,
    "inputs": [{"name": "x", "dtype": "f32", "shape": [1, "H"], "metadata": 0}],
    "constants": [{"name": "k", "dtype": "f32", "shape": [1], "values": [1], "metadata": 0}],
    "nodes": [
        {"name": "n", "op": "elu", "inputs": ["x"], "outputs": ["t"], "attrs": {}, "metadata": 0},
        {"op": "vendor.op", "inputs": ["k"], "outputs": ["y", "z"], "attrs": {"a": 1}},
    ],
    "outputs": ["y"],
}


def changes(item: Any) -> Iterator[Any]:
    """The item with one of its parts replaced, removed or added."""
    yield from VALUES
    if isinstance(item, dict):
        yield {**item, "unknown": 1}
        for key, value in item.items():
            yield {other: kept for other, kept in item.items() if other != key}
            yield from ({**item, key: changed} for changed in changes(value))
    if isinstance(item, list):
        yield item + item
        for i, value in enumerate(item):
            yield from ([*item[:i], changed, *item[i + 1 :]] for changed in changes(value))


def nodes_of(op: str) -> Iterator[dict[str, Any]]:
    """Nodes with each number of inputs, and with each attribute at each kind of value."""
    rule = DEFINITIONS.get(f"op_{op}", DEFINITIONS["op_unary_function"])["properties"]
    offered = rule["attrs"]["properties"]
    attrs = {name: entry.get("enum", [1])[0] for name, entry in offered.items()}
    node = {"op": op, "inputs": ["x"] * rule["inputs"]["minItems"], "outputs": ["y"]}
    for count in range(7):
        yield {**node, "inputs": ["x"] * count, "attrs": attrs}
        yield {**node, "inputs": ["x"] * count}
        if f"op_{op}" in DEFINITIONS:
            yield {**node, "inputs": ["x", "", "x", "x", "", ""][:count], "attrs": attrs}
    if f"op_{op}" not in DEFINITIONS:
        return
    yield {**node, "attrs": {**attrs, "unknown": 1}}
    for name, entry in offered.items():
        yield {**node, "attrs": {other: kept for other, kept in attrs.items() if other != name}}
        for value in entry["enum"] + PLAIN if "enum" in entry else VALUES:
            yield {**node, "attrs": {**attrs, name: value}}


def corpus() -> Iterator[Any]:
    yield from changes(SAMPLE)
    for choice in DEFINITIONS["node"]["properties"]["op"]["anyOf"]:
        for node in nodes_of(choice["const"]) if "const" in choice else []:
            yield {"graft": 1, "inputs": SAMPLE["inputs"], "nodes": [node], "outputs": ["y"]}


def main() -> int:
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft7Validator(SCHEMA)
    for path in [*ROOT.glob("graphs/*.json"), *ROOT.glob("examples/*/*.json")]:
        validator.validate(json.loads(path.read_text()))
    lines = list(dict.fromkeys(json.dumps(graph) for graph in corpus()))
    said = subprocess.check_output(sys.argv[1:], input="\n".join(lines), text=True).splitlines()
    disagreements = 0
    for line, verdict in zip(lines, said, strict=True):
        if BEYOND_A_SCHEMA.search(verdict):
            continue
        if validator.is_valid(json.loads(line)) != (verdict == "ok"):
            print(f"only the {'loader' if verdict == 'ok' else 'schema'} takes {line}: {verdict}")
            disagreements += 1
    good = said.count("ok")
    bad = sum(not BEYOND_A_SCHEMA.search(verdict) for verdict in said) - good
    print(f"{good} good graphs, {bad} bad ones, {disagreements} disagreements")
    return 1 if disagreements or not good or not bad else 0


if __name__ == "__main__":
    sys.exit(main())

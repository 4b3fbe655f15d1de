"""Reads JSON on stdin, and prints one line for each fact about its members.

With --openapi, the JSON is the daemon's OpenAPI document, and the lines describe the routes.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

TYPE_NAMES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
# Programs compare the values of these members, so the values are facts too.
SIGNIFICANT_VALUES = (".error.kind", ".tools[].name")


def value_facts(path: str, value: object) -> Iterator[str]:
    yield f"{path} exists"
    if value is not None:
        yield f"{path} is {TYPE_NAMES[type(value)]}"
    if path.endswith(SIGNIFICANT_VALUES):
        yield f"{path} = {json.dumps(value)}"
    if isinstance(value, dict):
        for name, member in value.items():
            yield from value_facts(f"{path}.{name}", member)
    if isinstance(value, list):
        for item in value:
            yield from value_facts(f"{path}[]", item)


def schema_facts(path: str, schema: Json | bool, components: Json) -> Iterator[str]:
    yield f"{path} exists"
    if isinstance(schema, bool):
        return
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        # A recursive type is followed only once.
        yield from schema_facts(path, components[name], components | {name: True})
    types = schema.get("type", [])
    for name in [types] if isinstance(types, str) else types:
        yield f"{path} is {name}"
    for value in [schema["const"]] if "const" in schema else schema.get("enum", []):
        yield f"{path} = {json.dumps(value)}"
    for name in schema.get("required", []):
        yield f"{path}.{name} required"
    for name, member in schema.get("properties", {}).items():
        yield from schema_facts(f"{path}.{name}", member, components)
    for item in [schema["items"]] if "items" in schema else schema.get("prefixItems", []):
        yield from schema_facts(f"{path}[]", item, components)
    if schema.get("additionalProperties"):
        yield from schema_facts(f"{path}.*", schema["additionalProperties"], components)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for variant in schema.get(keyword, []):
            yield from schema_facts(path, variant, components)


def route_facts(document: Json) -> Iterator[str]:
    for route, methods in document["paths"].items():
        operation = methods["post"]
        parts = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
        for line in operation["responses"]["200"]["content"]["application/x-ndjson"]["schema"]["oneOf"]:
            parts |= line["properties"]
        for name, schema in parts.items():
            # All routes have the same caller, notices and errors.
            path = f"{route}:{name}" if name in ("params", "result") else name
            yield from schema_facts(path, schema, document["components"]["schemas"])


if __name__ == "__main__":
    given = json.load(sys.stdin)
    facts = route_facts(given) if "--openapi" in sys.argv else value_facts("$", given)
    print(*sorted(set(facts)), sep="\n")

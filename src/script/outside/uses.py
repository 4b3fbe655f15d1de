"""Prints a script's uses of globals as JSON, as syntax/uses.rs finds them in TypeScript. It runs none of it.

Usage: uses.py FILE [EXPORT]
"""

from __future__ import annotations

import ast
import builtins
import itertools
import json
import keyword
import math
import sys
from typing import Any

Json = dict[str, Any]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def unreserved(name: str) -> str:
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def value_of(node: ast.AST, pointer: str, literal: Json) -> object:
    if (
        isinstance(node, ast.Constant)
        and isinstance(node.value, (str, int, float, type(None)))
        and node.value != math.inf
    ):
        return node.value
    if isinstance(node, (ast.List, ast.Tuple)) and not any(isinstance(item, ast.Starred) for item in node.elts):
        return [value_of(item, f"{pointer}/{at}", literal) for at, item in enumerate(node.elts)]
    if not isinstance(node, ast.Dict):
        literal["unknown"].append(pointer)
        return None
    members: Json = {}
    for at, value in enumerate(node.values):
        key = text_of(node.keys[at])
        if key is None:
            literal["open"].append(pointer)
            literal["unknown"].extend(inside(pointer, earlier) for earlier in members)
        else:
            members[key] = value_of(value, inside(pointer, key), literal)
    return members


def inside(pointer: str, key: str) -> str:
    return pointer + "/" + key.replace("~", "~0").replace("/", "~1")


def literal_of(node: ast.AST) -> Json:
    literal: Json = {"unknown": [], "open": []}
    return {"value": value_of(node, "", literal), **literal}


def arguments(call: ast.Call, leading: int) -> list[Json]:
    """The leading ones, and then all the others as one object."""
    merged = ast.Dict([], [])
    for given in call.args[leading:]:
        merged.keys += given.keys if isinstance(given, ast.Dict) else [None]
        merged.values += given.values if isinstance(given, ast.Dict) else [given]
    merged.keys += [ast.Constant(unreserved(named.arg)) if named.arg else None for named in call.keywords]
    merged.values += [named.value for named in call.keywords]
    return [literal_of(node) for node in [*call.args[:leading], merged]]


class Script:
    def __init__(self, text: str, export: str | None) -> None:
        self.nodes = list(ast.walk(ast.parse(text)))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.starts = [0, *itertools.accumulate(map(len, text.encode().splitlines(keepends=True)))]
        self.read = {node.id for node in self.nodes if isinstance(node, ast.Name)} | {export}
        self.can_catch = any(map(catches, self.nodes))

    def bound(self) -> set[object]:
        """Each name that the script binds anywhere, other than to mcpx's own."""
        names: set[object] = set(dir(builtins)) | {"__file__"}
        for node in self.nodes:
            if isinstance(node, ast.alias):
                is_ours = getattr(self.parents[node], "module", None) == "mcpx" and not node.asname
                names |= set() if is_ours else {(node.asname or node.name).split(".")[0]}
            elif isinstance(node, ast.Name):
                names |= set() if isinstance(node.ctx, ast.Load) else {node.id}
            elif not isinstance(node, ast.keyword):
                names |= {
                    name for field in ("name", "arg", "rest") if isinstance(name := getattr(node, field, None), str)
                }
        return names

    def doubt(self, node: ast.AST) -> str:
        doubt = "none"
        while parent := self.parents.get(node):
            is_idle = isinstance(parent, FUNCTIONS) and getattr(parent, "name", "") not in self.read | {""}
            is_handed_on = isinstance(parent, (*FUNCTIONS, ast.GeneratorExp)) and self.can_catch
            if is_idle or is_handed_on or (catches(parent) and node in getattr(parent, "body", [])):
                return "harmless"
            is_branch = type(parent).__name__ in ("If", "IfExp", "BoolOp", "match_case", "ExceptHandler")
            doubt = "conditional" if is_branch and node is not getattr(parent, "test", None) else doubt
            node = parent
        return doubt

    def use(self, name: ast.Name) -> Json:
        path, node = [name.id], name
        outer: ast.AST = node
        while True:
            parent = self.parents[outer]
            if isinstance(parent, ast.Attribute):
                path.append(unreserved(parent.attr))
            elif isinstance(parent, ast.Subscript) and parent.value is outer and (key := text_of(parent.slice)):
                path.append(key)
            else:
                break
            outer = parent
        args = (
            arguments(parent, int(path in (["call"], ["batch"])))
            if isinstance(parent, ast.Call) and parent.func is outer
            else None
        )
        offset = self.starts[name.lineno - 1] + name.col_offset
        return {"path": path, "args": args, "doubt": self.doubt(name), "offset": offset}

    def uses(self) -> list[Json]:
        bound = self.bound()
        # After `import *` or `exec`, any name may be the script's own.
        is_open = "*" in bound or bool({"exec", "globals"} & self.read)
        names = [node for node in self.nodes if isinstance(node, ast.Name) and node.id not in bound]
        found = [self.use(name) for name in names if name.id == "tools" or not is_open]
        return sorted(found, key=lambda use: use["offset"])


def catches(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any(word in ast.dump(item).lower() for item in node.items for word in ("suppress", "raises", "executor"))
    return bool(getattr(node, "handlers", None))


def main() -> None:
    with open(sys.argv[1], encoding="utf-8", newline="") as file:
        text = file.read()
    try:
        reading: Json = {"uses": Script(text, sys.argv[2] if sys.argv[2:] else None).uses()}
    except SyntaxError as error:
        reading = {"syntaxError": [error.msg, [error.lineno or 1, error.offset or 1]]}
    sys.stdout.buffer.write(json.dumps(reading, ensure_ascii=False).encode(errors="replace"))


main()

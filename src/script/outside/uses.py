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
DOUBTS = ["none", "conditional", "harmless"]
LOOPS = (ast.For, ast.AsyncFor, ast.While)
EXITS = ("exit", "_exit", "quit")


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
        self.read = {node.id for node in self.nodes if isinstance(node, ast.Name)}
        self.export = export
        self.can_catch = any(catches(node) or hands_off(node) for node in self.nodes)
        self.loads: dict[str, list[ast.Name]] = {}
        for node in self.nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.loads.setdefault(node.id, []).append(node)
        self.functions: dict[ast.AST, str] = {}
        # For each function, loop or file that can be left early, the place from which that may have happened.
        self.guards: dict[ast.AST, tuple[int, int]] = {}
        for node in self.nodes:
            if isinstance(node, (ast.Break, ast.Continue)):
                self.leave(node, LOOPS)
            elif isinstance(node, (ast.Return, ast.Raise)) or callee(node) in EXITS:
                function = self.leave(node, FUNCTIONS)
                # To call a function that exits is to exit.
                if callee(node) in EXITS or (isinstance(node, ast.Raise) and "SystemExit" in ast.dump(node)):
                    for name in self.loads.get(getattr(function, "name", ""), []):
                        self.leave(name, FUNCTIONS)

    def leave(self, way_out: Any, kinds: tuple[type, ...]) -> ast.AST:
        scope, end = self.parents[way_out], (way_out.end_lineno, way_out.end_col_offset)
        while not isinstance(scope, kinds) and scope in self.parents:
            scope = self.parents[scope]
        self.guards[scope] = min(end, self.guards.get(scope, end))
        return scope

    def imported(self) -> dict[str, list[str]]:
        """What each name that the script imports from mcpx stands for."""
        names: dict[str, list[str]] = {}
        for node in self.nodes:
            if isinstance(node, ast.ImportFrom) and node.module == "mcpx":
                names.update({alias.asname or alias.name: [alias.name] for alias in node.names})
            elif isinstance(node, ast.Import):
                names.update({alias.asname or alias.name: [] for alias in node.names if alias.name == "mcpx"})
        return names

    def bound(self) -> set[object]:
        """Each name that the script binds anywhere, other than to mcpx's own."""
        names: set[object] = set(dir(builtins)) | {"__file__"}
        for node in self.nodes:
            if isinstance(node, ast.alias):
                is_ours = getattr(self.parents[node], "module", node.name) == "mcpx"
                names |= set() if is_ours else {(node.asname or node.name).split(".")[0]}
            elif isinstance(node, ast.Name):
                names |= set() if isinstance(node.ctx, ast.Load) else {node.id}
            elif not isinstance(node, ast.keyword):
                names |= {
                    name for field in ("name", "arg", "rest") if isinstance(name := getattr(node, field, None), str)
                }
        return names

    def doubt(self, name: ast.Name) -> str:
        doubt, start = "none", (name.lineno, name.col_offset)
        node: ast.AST = name
        while parent := self.parents.get(node):
            if catches(parent) and node in getattr(parent, "body", []):
                return "harmless"
            test = getattr(parent, "test", None)
            is_branch = type(parent).__name__ in ("If", "IfExp", "BoolOp", "match_case", "ExceptHandler")
            is_main = test and not self.export and ast.unparse(test) == "__name__ == '__main__'"
            is_guarded = parent in self.guards and self.guards[parent] <= start
            if is_guarded or (is_branch and node is not test and not (is_main and node in getattr(parent, "body", []))):
                doubt = "conditional"
            if isinstance(parent, (ast.FunctionDef, ast.AsyncFunctionDef)):
                return max(doubt, self.of_function(parent), key=DOUBTS.index)
            if isinstance(parent, (ast.Lambda, ast.GeneratorExp)) and self.can_catch:
                return "harmless"
            node = parent
        return doubt

    def of_function(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
        """For a failure that leaves it: the least doubt among its uses."""
        if isinstance(self.parents[function], ast.ClassDef) or (function.decorator_list and self.can_catch):
            return "harmless"
        if function.name == self.export:
            return "none"
        if function not in self.functions:
            # What its calls to itself come to.
            self.functions[function] = "harmless"
            is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))

            def runs_there(name: ast.Name) -> bool:
                call = self.parents[name]
                outer = self.parents[call]
                is_awaited = isinstance(outer, ast.Await) or callee(outer) == "run"
                is_called = isinstance(call, ast.Call) and call.func is name
                return is_called and not is_generator and (is_awaited or isinstance(function, ast.FunctionDef))

            names = [name for name in self.loads.get(function.name, []) if runs_there(name) or not self.can_catch]
            self.functions[function] = min(map(self.doubt, names), key=DOUBTS.index, default="harmless")
        return self.functions[function]

    def use(self, name: ast.Name, root: list[str]) -> Json:
        path = [*root]
        outer: ast.AST = name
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
        bound, imported = self.bound(), self.imported()
        # After `import *` or `exec`, any name may be the script's own.
        is_open = "*" in bound or bool({"exec", "globals"} & self.read)
        names = [node for node in self.nodes if isinstance(node, ast.Name) and node.id not in bound]
        names = [name for name in names if name.id == "tools" or name.id in imported or not is_open]
        found = [self.use(name, imported.get(name.id, [name.id])) for name in names]
        found = [use for use in found if use["path"] and not use["path"][0].startswith("__")]
        return sorted(found, key=lambda use: use["offset"])


def catches(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any(word in ast.dump(item).lower() for item in node.items for word in ("suppress", "raises", "executor"))
    return not all(map(gives_up, getattr(node, "handlers", [])))


def gives_up(handler: ast.ExceptHandler) -> bool:
    """Whether it is sure to raise again, or to exit with a failure."""
    for statement in handler.body:
        call = getattr(statement, "value", None)
        if isinstance(statement, ast.Raise):
            return "SystemExit" not in ast.dump(statement)
        if isinstance(call, ast.Call) and callee(call) in EXITS:
            return any(isinstance(code, ast.Constant) and code.value for code in call.args)
        if not isinstance(statement, (ast.Expr, ast.Assign)):
            break
    return False


def hands_off(node: ast.AST) -> bool:
    """Whether it runs functions whose failure does not end the script."""
    return callee(node) in ("Thread", "Timer", "Process", "submit", "gather", "wait", "create_task")


def callee(node: ast.AST) -> str | None:
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


def main() -> None:
    with open(sys.argv[1], encoding="utf-8", newline="") as file:
        text = file.read()
    try:
        reading: Json = {"uses": Script(text, sys.argv[2] if sys.argv[2:] else None).uses()}
    except SyntaxError as error:
        reading = {"syntaxError": [error.msg, [error.lineno or 1, error.offset or 1]]}
    sys.stdout.buffer.write(json.dumps(reading, ensure_ascii=False).encode(errors="replace"))


main()

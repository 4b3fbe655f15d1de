"""Prints a Python script's uses of globals as JSON, without running the script.

syntax/uses.rs does the same for TypeScript.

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


def unescape_keyword(name: str) -> str:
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
        return [value_of(item, f"{pointer}/{index}", literal) for index, item in enumerate(node.elts)]
    if not isinstance(node, ast.Dict):
        literal["unknown"].append(pointer)
        return None
    members: Json = {}
    for index, value in enumerate(node.values):
        key = text_of(node.keys[index])
        if key is None:
            literal["open"].append(pointer)
            literal["unknown"].extend(child_pointer(pointer, earlier) for earlier in members)
        else:
            members[key] = value_of(value, child_pointer(pointer, key), literal)
    return members


def child_pointer(pointer: str, key: str) -> str:
    return pointer + "/" + key.replace("~", "~0").replace("/", "~1")


def literal_of(node: ast.AST) -> Json:
    literal: Json = {"unknown": [], "open": []}
    return {"value": value_of(node, "", literal), **literal}


def arguments(call: ast.Call, leading: int) -> list[Json]:
    """Returns the first `leading` arguments, followed by all other arguments merged into one object."""
    merged = ast.Dict([], [])
    for given in call.args[leading:]:
        merged.keys += given.keys if isinstance(given, ast.Dict) else [None]
        merged.values += given.values if isinstance(given, ast.Dict) else [given]
    merged.keys += [ast.Constant(unescape_keyword(named.arg)) if named.arg else None for named in call.keywords]
    merged.values += [named.value for named in call.keywords]
    return [literal_of(node) for node in [*call.args[:leading], merged]]


class Script:
    def __init__(self, text: str, export: str | None) -> None:
        self.nodes = list(ast.walk(ast.parse(text)))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.starts = [0, *itertools.accumulate(map(len, text.encode().splitlines(keepends=True)))]
        self.read = {node.id for node in self.nodes if isinstance(node, ast.Name)}
        self.export = export
        self.can_catch = any(catches(node) or starts_task(node) for node in self.nodes)
        self.loads: dict[str, list[ast.Name]] = {}
        for node in self.nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.loads.setdefault(node.id, []).append(node)
        self.functions: dict[ast.AST, str] = {}
        # For each function, loop or file that can be left early, the position just after its first early
        # exit.
        self.early_exits: dict[ast.AST, tuple[int, int]] = {}
        for node in self.nodes:
            if isinstance(node, (ast.Break, ast.Continue)):
                self.record_exit(node, LOOPS)
            elif isinstance(node, (ast.Return, ast.Raise)) or callee(node) in EXITS:
                function = self.record_exit(node, FUNCTIONS)
                # A call to a function that exits is also an exit.
                if callee(node) in EXITS or (isinstance(node, ast.Raise) and "SystemExit" in ast.dump(node)):
                    for name in self.loads.get(getattr(function, "name", ""), []):
                        self.record_exit(name, FUNCTIONS)

    def record_exit(self, exit_node: Any, kinds: tuple[type, ...]) -> ast.AST:
        scope = self.parents[exit_node]
        end = (exit_node.end_lineno, exit_node.end_col_offset)
        while not isinstance(scope, kinds) and scope in self.parents:
            scope = self.parents[scope]
        self.early_exits[scope] = min(end, self.early_exits.get(scope, end))
        return scope

    def imported(self) -> dict[str, list[str]]:
        """Maps each name that the script imports from mcpx to the path that it refers to."""
        names: dict[str, list[str]] = {}
        for node in self.nodes:
            if isinstance(node, ast.ImportFrom) and node.module == "mcpx":
                names.update({alias.asname or alias.name: [alias.name] for alias in node.names})
            elif isinstance(node, ast.Import):
                names.update({alias.asname or alias.name: [] for alias in node.names if alias.name == "mcpx"})
        return names

    def bound(self) -> set[object]:
        """Lists the built-in names, and each name that the script binds other than by importing it from mcpx."""
        names: set[object] = set(dir(builtins)) | {"__file__"}
        for node in self.nodes:
            if isinstance(node, ast.alias):
                is_ours = getattr(self.parents[node], "module", node.name) == "mcpx"
                if not is_ours:
                    names.add((node.asname or node.name).split(".")[0])
            elif isinstance(node, ast.Name):
                if not isinstance(node.ctx, ast.Load):
                    names.add(node.id)
            elif not isinstance(node, ast.keyword):
                names |= {
                    name for field in ("name", "arg", "rest") if isinstance(name := getattr(node, field, None), str)
                }
        return names

    def doubt(self, name: ast.Name) -> str:
        """Decides whether the script could still be correct if the call that starts at this name fails."""
        doubt = "none"
        start = (name.lineno, name.col_offset)
        node: ast.AST = name
        while parent := self.parents.get(node):
            if catches(parent) and node in getattr(parent, "body", []):
                return "harmless"
            test = getattr(parent, "test", None)
            is_branch = type(parent).__name__ in ("If", "IfExp", "BoolOp", "match_case", "ExceptHandler")
            is_main = test and not self.export and ast.unparse(test) == "__name__ == '__main__'"
            may_be_skipped = parent in self.early_exits and self.early_exits[parent] <= start
            if may_be_skipped or (
                is_branch and node is not test and not (is_main and node in getattr(parent, "body", []))
            ):
                doubt = "conditional"
            if isinstance(parent, (ast.FunctionDef, ast.AsyncFunctionDef)):
                return max(doubt, self.of_function(parent), key=DOUBTS.index)
            if isinstance(parent, (ast.Lambda, ast.GeneratorExp)) and self.can_catch:
                return "harmless"
            node = parent
        return doubt

    def of_function(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
        """Analyzes an error that leaves this function. The result is the lowest doubt among the function's uses."""
        if isinstance(self.parents[function], ast.ClassDef) or (function.decorator_list and self.can_catch):
            return "harmless"
        if function.name == self.export:
            return "none"
        if function not in self.functions:
            # Store a value first, so that recursive calls find it and the analysis ends.
            self.functions[function] = "harmless"
            is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))

            def runs_at_call_site(name: ast.Name) -> bool:
                call = self.parents[name]
                outer = self.parents[call]
                is_awaited = isinstance(outer, ast.Await) or callee(outer) == "run"
                is_called = isinstance(call, ast.Call) and call.func is name
                return is_called and not is_generator and (is_awaited or isinstance(function, ast.FunctionDef))

            names = [
                name for name in self.loads.get(function.name, []) if runs_at_call_site(name) or not self.can_catch
            ]
            self.functions[function] = min(map(self.doubt, names), key=DOUBTS.index, default="harmless")
        return self.functions[function]

    def use(self, name: ast.Name, root: list[str]) -> Json:
        path = [*root]
        outer: ast.AST = name
        while True:
            parent = self.parents[outer]
            if isinstance(parent, ast.Attribute):
                path.append(unescape_keyword(parent.attr))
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
        imported = self.imported()
        # After `import *` or `exec`, the script may have defined any name.
        has_unknown_names = "*" in bound or bool({"exec", "globals"} & self.read)
        names = [node for node in self.nodes if isinstance(node, ast.Name) and node.id not in bound]
        names = [name for name in names if name.id == "tools" or name.id in imported or not has_unknown_names]
        found = [self.use(name, imported.get(name.id, [name.id])) for name in names]
        found = [use for use in found if use["path"] and not use["path"][0].startswith("__")]
        return sorted(found, key=lambda use: use["offset"])


def catches(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any(word in ast.dump(item).lower() for item in node.items for word in ("suppress", "raises", "executor"))
    return not all(map(always_fails, getattr(node, "handlers", [])))


def always_fails(handler: ast.ExceptHandler) -> bool:
    """Whether the handler always raises again, or always exits with a nonzero code."""
    for statement in handler.body:
        call = getattr(statement, "value", None)
        if isinstance(statement, ast.Raise):
            return "SystemExit" not in ast.dump(statement)
        if isinstance(call, ast.Call) and callee(call) in EXITS:
            return any(isinstance(code, ast.Constant) and code.value for code in call.args)
        if not isinstance(statement, (ast.Expr, ast.Assign)):
            break
    return False


def starts_task(node: ast.AST) -> bool:
    """Whether the node starts a thread or a task, in which an error does not end the script."""
    return callee(node) in ("Thread", "Timer", "Process", "submit", "gather", "wait", "create_task")


def callee(node: ast.AST) -> str | None:
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


def main() -> None:
    with open(sys.argv[1], encoding="utf-8", newline="") as file:
        text = file.read()
    try:
        analysis: Json = {"uses": Script(text, sys.argv[2] if sys.argv[2:] else None).uses()}
    except SyntaxError as error:
        analysis = {"syntaxError": [error.msg, [error.lineno or 1, error.offset or 1]]}
    sys.stdout.buffer.write(json.dumps(analysis, ensure_ascii=False).encode(errors="replace"))


main()

"""Runs a Python script with mcpx's globals. The first argument is the file that has the script's text."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import mcpx

SETUP = mcpx.SETUP


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the statements in this scope, at any depth, but not those in nested functions or classes."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.expr, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield child
            yield from statements(child)


def compiled(tree: ast.Module) -> types.CodeType:
    return compile(ast.fix_missing_locations(tree), SETUP["path"], "exec", dont_inherit=True)


def run_as_function(tree: ast.Module, scope: dict[str, Any]) -> object:
    """Runs the script as the body of a function, so that it can use `return`. Its variables stay global."""
    for node in statements(tree):
        if isinstance(node, ast.AnnAssign):
            # A function cannot annotate a global, except in the form `(name): int`.
            node.simple = 0
    wrapper = ast.parse("def __body(): pass")
    function = wrapper.body[0]
    assert isinstance(function, ast.FunctionDef)
    is_outer = [
        isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")
        for node in tree.body
    ]
    wrapper.body[:0] = [node for node, outer in zip(tree.body, is_outer) if outer]
    function.body = [node for node, outer in zip(tree.body, is_outer) if not outer]
    body_code = next(value for value in compiled(wrapper).co_consts if isinstance(value, types.CodeType))
    names = sorted({*body_code.co_varnames, *body_code.co_cellvars})
    if names:
        function.body.insert(0, ast.Global(names))
    exec(compiled(wrapper), scope)
    # Unlike a call, `eval` keeps the script's variables visible in `locals()`.
    return eval(scope.pop("__body").__code__, scope)


def run(text: str) -> object:
    module = types.ModuleType("script" if SETUP["export"] else "__main__")
    scope: dict[str, Any] = vars(module)
    scope.update({name: mcpx.namespace(name) for name in SETUP["namespaces"] if not hasattr(builtins, name)})
    scope.update({name: getattr(mcpx, name) for name in mcpx.__all__}, __file__=SETUP["path"])
    sys.modules[module.__name__] = module
    tree = ast.parse(text, SETUP["path"])
    has_result = any(isinstance(node, ast.Return) for node in statements(tree))
    result = run_as_function(tree, scope) if has_result else eval(compiled(tree), scope)
    if not SETUP["export"]:
        return result
    if callable(scope.get(SETUP["export"])):
        return scope[SETUP["export"]](*SETUP["args"])
    return mcpx.ask("fail", {"kind": "usage", "message": f"the script defines no function {SETUP['export']}"})


def fail(error: Exception) -> None:
    frames = []
    trace = error.__traceback__
    while trace:
        frames.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno))
    script_dir = os.path.dirname(SETUP["path"])
    own = [(path, line) for path, line in reversed(frames) if os.path.dirname(path) == script_dir][:4]
    lines = [
        f"\n  at {mcpx.shown_name(path)}:{line}: {linecache.getline(path, line).strip()[:120]}" for path, line in own
    ]
    known = (
        {key: getattr(error, key) for key in ("kind", "hint", "tool", "data")}
        if isinstance(error, mcpx.ToolError)
        else {}
    )
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    mcpx.ask("fail", {"name": type(error).__name__, "message": message, "trace": "".join(lines), **known})


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        text = file.read()
    linecache.cache[SETUP["path"]] = (len(text), None, text.splitlines(keepends=True), SETUP["path"])
    sys.argv[:] = [SETUP["path"], *SETUP["args"]]
    sys.path[0] = os.path.dirname(SETUP["path"])
    try:
        result = run(text)
        if isinstance(result, types.CoroutineType):
            # asyncio is slow to import, so it is imported only when needed.
            import asyncio

            result = asyncio.run(result)
        if result is not None:
            mcpx.ask("finish", {"abandoned": 0, "result": result})
        sys.stdout.flush()
    except BrokenPipeError:
        # A closed pipe is not an error.
        os._exit(0)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        fail(error)


main()

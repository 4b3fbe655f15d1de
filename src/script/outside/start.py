"""Runs the script in the file that the first argument names, with mcpx's globals."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import sys
import types
from typing import Any

import mcpx

SETUP = mcpx.SETUP


def returns(node: ast.AST) -> bool:
    """Whether it has a `return` of its own."""
    inner = (
        child for child in ast.iter_child_nodes(node) if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef))
    )
    return isinstance(node, ast.Return) or any(
        isinstance(child, ast.Return) or returns(child) for child in inner if not isinstance(child, ast.expr)
    )


def as_function(tree: ast.Module) -> ast.Module:
    """The same script as the body of `__body`, with its variables still global."""
    wrapper = ast.parse("def __body(): pass")
    function = wrapper.body[0]
    assert isinstance(function, ast.FunctionDef)
    is_outer = [
        isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")
        for node in tree.body
    ]
    wrapper.body[:0] = [node for node, outer in zip(tree.body, is_outer) if outer]
    function.body = [node for node, outer in zip(tree.body, is_outer) if not outer]
    shared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    function.body[:0] = [ast.Global(sorted(shared))] if shared else []
    return ast.fix_missing_locations(wrapper)


def run(text: str) -> object:
    module = types.ModuleType("script" if SETUP["export"] else "__main__")
    scope: dict[str, Any] = vars(module)
    scope.update({name: mcpx.namespace(name) for name in SETUP["namespaces"] if not hasattr(builtins, name)})
    scope.update({name: getattr(mcpx, name) for name in mcpx.__all__}, __file__=SETUP["path"])
    sys.modules[module.__name__] = module
    tree = ast.parse(text, SETUP["path"])
    has_result = returns(tree)
    exec(compile(as_function(tree) if has_result else tree, SETUP["path"], "exec", dont_inherit=True), scope)
    if not SETUP["export"]:
        return scope["__body"]() if has_result else None
    if callable(scope.get(SETUP["export"])):
        return scope[SETUP["export"]](*SETUP["args"])
    return mcpx.ask("fail", {"kind": "usage", "message": f"the script defines no function {SETUP['export']}"})


def fail(error: Exception) -> None:
    frames, trace = [], error.__traceback__
    while trace:
        frames.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno))
    home = os.path.dirname(SETUP["path"])
    own = [(path, line) for path, line in reversed(frames) if os.path.dirname(path) == home][:4]
    lines = [
        f"\n  at {mcpx.shown_name(path)}:{line}: {linecache.getline(path, line).strip()[:120]}" for path, line in own
    ]
    known = {key: getattr(error, key) for key in ("kind", "hint", "tool", "data")} if isinstance(error, mcpx.ToolError) else {}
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
        if result is not None:
            mcpx.ask("finish", {"abandoned": 0, "result": result})
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader that has gone away is no failure.
        os._exit(0)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        fail(error)


main()

"""What one caller's heavy input costs the others: their time, and the daemon's memory."""

import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import median

from rig import BENCHES, Home, home, table, took_ms

SIZE = (64 << 20) - 100
ARGUMENTS: dict[str, Callable[[], str]] = {
    "one string": lambda: '{"a":"' + "x" * SIZE + '"}',
    "records": lambda: '{"a":[' + '{"no":12345,"name":"some name"},' * (SIZE // 32) + "{}]}",
    "`1,1,…`": lambda: '{"a":[' + "1," * (SIZE // 2) + "1]}",
}
DIRECTORIES = 300
ROUNDS = 5
Work = Callable[[], object]


def sink(tools: int, *more: str) -> dict[str, object]:
    return {"command": sys.executable, "args": ["-IS", str(BENCHES / "sink.py"), str(tools), *more]}


SERVERS = {"mcpServers": {"quiet": sink(0), "heavy": sink(0)}}


def bystander_ms(sandbox: Home, work: Work) -> list[float]:
    """The times of one call every millisecond on a kept socket, for as long as `work` runs."""
    request, times = sandbox.request("quiet.take", {}), list[float]()
    with sandbox.connect() as line, ThreadPoolExecutor() as threads:

        def call() -> None:
            line.sendall(request)
            assert b"taken" in line.recv(4096)

        done = threads.submit(work)
        while not done.done():
            times.append(took_ms(call))
            time.sleep(0.001)
        done.result()
    return times


def exits_with(code: int, sandbox: Home, *command: str) -> None:
    quiet = subprocess.DEVNULL
    assert subprocess.run(command, env=sandbox.env(), cwd=sandbox.path, stdout=quiet, stderr=quiet).returncode == code


def bystander(mcpx: str) -> str:
    with home(mcpx, SERVERS) as sandbox:
        run = partial(exits_with, 0, sandbox, mcpx)
        for tool in ("quiet.take", "heavy.take"):
            run("call", tool)
        run("stats")
        for number, text in enumerate(ARGUMENTS.values()):
            (sandbox.path / f"{number}.json").write_text(text())
        (sandbox.path / "bad.json").write_text(json.dumps([{"tool": "heavy.take", "args": {"n": "x"}}] * 1000))

        def lock_databases() -> None:
            with closing(sqlite3.connect(sandbox.path / "state/stats-1.db")) as database:
                database.execute("BEGIN EXCLUSIVE")
                exits_with(1, sandbox, mcpx, "stats")

        def nested_schema() -> None:
            for _ in range(20):
                run("call", "heavy.nested", "a=text")

        endless = ["exec", "--remote", "--timeout", "1s", "for (;;) new Promise(() => { for (;;); })"]
        loads: dict[str, Work] = {
            "nothing, for a second": partial(time.sleep, 1),
            **{
                f"64 MiB of arguments: {name}": partial(run, "call", "heavy.take", f"@{n}.json")
                for n, name in enumerate(ARGUMENTS)
            },
            "a result of 32 MiB": partial(run, "call", "heavy.give"),
            "a schema of 20 nested `allOf` with `unevaluatedProperties`": nested_schema,
            "a locked database": lock_databases,
            "a batch of 1,000 calls with bad arguments": partial(exits_with, 1, sandbox, mcpx, "batch", "@bad.json"),
            "a script that never yields": partial(exits_with, 124, sandbox, mcpx, *endless),
        }
        rounds = [{name: bystander_ms(sandbox, work) for name, work in loads.items()} for _ in range(ROUNDS)]
    rows = []
    for name in loads:
        usual = median(ms for times in rounds for ms in times[name])
        slowest = [max(times[name]) for times in rounds]
        rows.append([name, f"{usual:.2f}", f"{median(slowest):.1f}", f"{max(slowest):.1f}"])
    return table(["a bystander's call, beside", "median, ms", "slowest in a typical round", "slowest of all"], rows)


def memory(mcpx: str) -> str:
    rows = []
    for name, text in ARGUMENTS.items():
        with home(mcpx, SERVERS) as sandbox:
            (sandbox.path / "args.json").write_text(text())
            sandbox.run(mcpx, "call", "heavy.take")
            before = sandbox.memory_mib(mcpx)
            assert sandbox.run(mcpx, "call", "heavy.take", "@args.json") == "taken\n"
            rows.append(
                [name, f"{sandbox.memory_mib(mcpx, 'VmHWM') / 64:.1f}", f"{sandbox.memory_mib(mcpx) - before:.1f}"]
            )
    config = {"mcpServers": {"many": sink(500, "${workspaceFolder}")}, "pool": {"idleTimeout": "1s"}}
    with home(mcpx, config) as sandbox:
        sandbox.run(mcpx, "ls")
        before = sandbox.memory_mib(mcpx)
        for number in range(DIRECTORIES):
            (directory := sandbox.path / str(number)).mkdir()
            subprocess.run(
                [mcpx, "call", "many.take"], env=sandbox.env(), cwd=directory, check=True, capture_output=True
            )
        after = sandbox.memory_mib(mcpx)
        sandbox.run(mcpx, "stop")
        disk = sum(path.stat().st_size for path in sandbox.path.glob("state/catalogs-*")) / (1 << 20)
    return (
        table(["64 MiB of arguments", "the daemon's peak, times their size", "MiB kept"], rows)
        + f"\n\nA server with 500 tools, used from {DIRECTORIES} directories, took the daemon from {before:.1f} to"
        + f" {after:.1f} MiB, and its cache on disk to {disk:.1f} MiB."
    )

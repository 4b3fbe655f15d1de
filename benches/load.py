"""The daemon without a process for each call: kept connections, many clients, large results, and idling."""

import json
import selectors
import socket
import sys
import time
from contextlib import closing
from functools import partial

from rig import (
    BENCHES,
    ECHO,
    EVERYTHING,
    SERVER,
    WARM_UP,
    Direct,
    Home,
    home,
    interleaved,
    rpc,
    status,
    table,
    took_ms,
    typical_ms,
)

CLIENTS = 64
BATCH = 5000
# This relay only copies bytes, so it is the cheapest possible process between a caller and a server.
RELAY = ["socat", "STDIO", f"EXEC:{' '.join(SERVER)},pipes"]
SCRIPT = """
const began = performance.now();
for (let n = 0; n < 1000; n++) await everything.echo({ message: "hi" });
return (performance.now() - began) / 1000;
"""


def read_echo(line: socket.socket) -> None:
    reply = b""
    while not reply.endswith(b"}\n"):
        reply += line.recv(4096)
    assert b"Echo: hi" in reply, reply


def pipelined(direct: Direct) -> float:
    """Calls a second, with as many in flight as there are clients."""
    lines = [rpc(number, "tools/call", ECHO) for number in range(BATCH)]

    def work() -> None:
        direct.send(b"".join(lines[:CLIENTS]))
        for line in lines[CLIENTS:] + [b""] * CLIENTS:
            assert b"Echo: hi" in direct.stdout.readline()
            direct.send(line)

    return BATCH / took_ms(work) * 1000


def concurrent(sandbox: Home) -> float:
    request, selector = sandbox.request("everything.echo", ECHO["arguments"]), selectors.DefaultSelector()
    lines = [sandbox.connect() for _ in range(CLIENTS)]

    def work() -> None:
        for line in lines:
            selector.register(line, selectors.EVENT_READ, line)
            line.sendall(request)
        answered = 0
        while answered < BATCH:
            for key, _ in selector.select():
                read_echo(key.data)
                answered += 1
                if answered <= BATCH - CLIENTS:
                    key.data.sendall(request)

    rate = BATCH / took_ms(work) * 1000
    for line in lines:
        line.close()
    return rate


def calls(mcpx: str) -> str:
    with home(mcpx, EVERYTHING) as sandbox, closing(Direct()) as direct, closing(Direct(RELAY)) as relay:
        sandbox.run(mcpx, "refresh")
        request = sandbox.request("everything.echo", ECHO["arguments"])
        with sandbox.connect() as line:

            def kept() -> None:
                line.sendall(request)
                read_echo(line)

            def mean_ms(server: Direct) -> float:
                return took_ms(partial(typical_ms, server.echo, 1000)) / 1000

            trips = interleaved(*(partial(typical_ms, echo, WARM_UP) for echo in (direct.echo, relay.echo, kept)))
            means = interleaved(
                partial(mean_ms, direct), partial(mean_ms, relay), lambda: float(sandbox.run(mcpx, "exec", SCRIPT))
            )
        rates = interleaved(partial(pipelined, direct), partial(pipelined, relay), partial(concurrent, sandbox))
        before = sandbox.memory_mib(mcpx)
        for _ in range(200_000 // BATCH):
            concurrent(sandbox)
        after, pid = sandbox.memory_mib(mcpx), json.loads(sandbox.run(mcpx, "status", "--json"))["pid"]
        time.sleep(1)
        switches = status(pid, "voluntary_ctxt_switches")
        time.sleep(20)
        wakeups = status(pid, "voluntary_ctxt_switches") - switches
    rows = [
        [name, f"{alone:{form}}", *(f"{figure:{form}} ({figure / alone:.2f})" for figure in others)]
        for name, form, (alone, *others) in [
            ("a call on a kept socket, median ms", ".3f", trips),
            ("a call from a script, mean ms", ".3f", means),
            (f"calls a second, {CLIENTS} at once", ",.0f", rates),
        ]
    ]
    return (
        table(["no process for each call", "directly", "through a bare relay (ratio)", "through mcpx (ratio)"], rows)
        + f"\n\nOver 200,000 further calls the daemon went from {before:.1f} to {after:.1f} MiB."
        + f" Idle for 20 s, it woke {wakeups} times."
    )


def fetched_ms(direct: Direct, size: int) -> float:
    def fetch() -> None:
        direct.send(rpc(1, "tools/call", {"name": "big", "arguments": {"bytes": size}}))
        assert len(direct.stdout.readline()) > size

    return took_ms(fetch)


def large(mcpx: str) -> str:
    command = [sys.executable, str(BENCHES.parent / "tests/fixtures/server.py")]
    fixture = {"command": command[0], "args": command[1:]}
    rows = []
    for mib in (4, 8, 16, 32):
        with home(mcpx, {"mcpServers": {"fix": fixture}}) as sandbox, closing(Direct(command)) as direct:
            sandbox.run(mcpx, "call", "fix.big", "bytes=1")
            before, call = sandbox.memory_mib(mcpx), [mcpx, "call", "fix.big", f"bytes={mib << 20}"]
            assert len(sandbox.run(*call)) > mib << 20
            alone, ms = interleaved(partial(fetched_ms, direct, mib << 20), partial(sandbox.median_ms, call, 0, 2))
            peak, after = sandbox.memory_mib(mcpx, "VmHWM"), sandbox.memory_mib(mcpx)
        rows.append(
            [f"{mib} MiB", *(f"{figure:.1f}" for figure in (alone / mib, ms / mib, peak / mib, after - before))]
        )
    head = ["a result of", "ms a MiB, directly", "by `mcpx call`", "the daemon's peak, times its size", "MiB kept"]
    return table(head, rows)

"""The daemon without a process for each call: kept connections, many clients, large results, and rest."""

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
    in_turns,
    rpc,
    status,
    table,
    took_ms,
    typical_ms,
)

CLIENTS = 64
BATCH = 5000
# It only copies bytes, so no process between a caller and a server can cost less.
RELAY = ["socat", "STDIO", f"EXEC:{' '.join(SERVER)},pipes"]
SCRIPT = """
const began = performance.now();
for (let n = 0; n < 1000; n++) await everything.echo({ message: "hi" });
return (performance.now() - began) / 1000;
"""


def echoed(line: socket.socket) -> None:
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


def concurrent(place: Home) -> float:
    request, selector = place.request("everything.echo", ECHO["arguments"]), selectors.DefaultSelector()
    lines = [place.connect() for _ in range(CLIENTS)]

    def work() -> None:
        for line in lines:
            selector.register(line, selectors.EVENT_READ, line)
            line.sendall(request)
        answered = 0
        while answered < BATCH:
            for key, _ in selector.select():
                echoed(key.data)
                answered += 1
                if answered <= BATCH - CLIENTS:
                    key.data.sendall(request)

    rate = BATCH / took_ms(work) * 1000
    for line in lines:
        line.close()
    return rate


def calls(mcpx: str) -> str:
    with home(mcpx, EVERYTHING) as place, closing(Direct()) as direct, closing(Direct(RELAY)) as relay:
        place.run(mcpx, "refresh")
        request = place.request("everything.echo", ECHO["arguments"])
        with place.connect() as line:

            def kept() -> None:
                line.sendall(request)
                echoed(line)

            def mean_ms(server: Direct) -> float:
                return took_ms(partial(typical_ms, server.echo, 1000)) / 1000

            trips = in_turns(*(partial(typical_ms, echo, WARM_UP) for echo in (direct.echo, relay.echo, kept)))
            means = in_turns(
                partial(mean_ms, direct), partial(mean_ms, relay), lambda: float(place.run(mcpx, "exec", SCRIPT))
            )
        rates = in_turns(partial(pipelined, direct), partial(pipelined, relay), partial(concurrent, place))
        before = place.memory_mib(mcpx)
        for _ in range(200_000 // BATCH):
            concurrent(place)
        after, pid = place.memory_mib(mcpx), json.loads(place.run(mcpx, "status", "--json"))["pid"]
        time.sleep(1)
        switches = status(pid, "voluntary_ctxt_switches")
        time.sleep(20)
        wakings = status(pid, "voluntary_ctxt_switches") - switches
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
        + f" Idle for 20 s, it woke {wakings} times."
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
        with home(mcpx, {"mcpServers": {"fix": fixture}}) as place, closing(Direct(command)) as direct:
            place.run(mcpx, "call", "fix.big", "bytes=1")
            before, call = place.memory_mib(mcpx), [mcpx, "call", "fix.big", f"bytes={mib << 20}"]
            assert len(place.run(*call)) > mib << 20
            alone, ms = in_turns(partial(fetched_ms, direct, mib << 20), partial(place.median_ms, call, 0, 2))
            peak, after = place.memory_mib(mcpx, "VmHWM"), place.memory_mib(mcpx)
        rows.append(
            [f"{mib} MiB", *(f"{figure:.1f}" for figure in (alone / mib, ms / mib, peak / mib, after - before))]
        )
    head = ["a result of", "ms a MiB, directly", "by `mcpx call`", "the daemon's peak, times its size", "MiB kept"]
    return table(head, rows)

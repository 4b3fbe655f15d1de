"""Whole commands: a warm call beside its peers, a cold one, and the start of a module."""

import json
import shlex
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import chart
from rig import EVERYTHING, PEERS, SERVER, TRUE, WARM_UP, Direct, Home, home, interleaved, table, took_ms, typical_ms

CALL = ["call", "everything.echo", "message=hi"]


@dataclass
class Peer:
    name: str
    call: list[str]
    start: list[str] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)

    def warm_ms(self, sandbox: Home) -> float:
        try:
            if self.start:
                sandbox.run(*self.start)
            assert "Echo: hi" in sandbox.run(*self.call), self.name
            return sandbox.median_ms(self.call, 5, 30)
        finally:
            sandbox.run(*self.stop)


MCPORTER = ["mcporter", "--config", ".mcpx.json"]
PEER_CONFIG = {
    "imports": [],
    "mcpServers": {"everything": {**EVERYTHING["mcpServers"]["everything"], "lifecycle": "keep-alive"}},
}
OTHERS = [
    Peer(
        "mcp2cli",
        ["mcp2cli", "--session", "e", "echo", "--message", "hi"],
        ["mcp2cli", "--mcp-stdio", shlex.join(SERVER), "--session-start", "e"],
        ["mcp2cli", "--session-stop", "e"],
    ),
    Peer("mcporter", [*MCPORTER, *CALL], stop=[*MCPORTER, "daemon", "stop"]),
    Peer(
        "mcpc",
        ["mcpc", "@e", "tools-call", "echo", "message:=hi"],
        ["mcpc", "connect", ".mcpx.json:everything", "@e"],
        ["mcpc", "@e", "close"],
    ),
]


def warm(mcpx: str, picture: Path | None) -> str:
    ours = [[mcpx, *CALL], [mcpx, "exec", 'return await everything.echo({ message: "hi" })']]
    with home(mcpx, EVERYTHING) as sandbox, closing(Direct()) as direct:
        (sandbox.path / "empty.js").touch()
        assert all("Echo: hi" in sandbox.run(*command) for command in ours)
        sandbox.median_ms(ours[0], WARM_UP, 2)
        typical_ms(direct.echo, WARM_UP)
        commands = [[TRUE], [str(PEERS / "node_modules/.bin/bun"), "empty.js"], *ours]
        timers = [partial(sandbox.median_ms, command) for command in commands]
        trip, true, *times = interleaved(partial(typical_ms, direct.echo, 100), *timers)
    peers = {}
    for peer in OTHERS:
        with home(mcpx, PEER_CONFIG) as sandbox:
            peers[peer.name] = peer.warm_ms(sandbox)
    floor, fastest = true + trip, min(peers.values())
    names = ["bun, running an empty file", "`mcpx call`", "`mcpx exec`, one call"]
    rows = [(f"the floor: `true` ({true:.2f}) + a direct round trip ({trip:.2f})", floor)]
    rows += [*zip(names, times, strict=True), *peers.items()]
    if picture:
        bars = sorted(((name.partition(":")[0].replace("`", ""), ms) for name, ms in rows), key=lambda bar: bar[1])
        picture.write_text(chart.svg("One warm call, as a whole process (median, logarithmic axis)", bars))
    return table(
        ["warm call", "median, ms", "times the floor", "times faster than the fastest peer"],
        ([name, f"{ms:.2f}", f"{ms / floor:.1f}", f"{fastest / ms:.1f}"] for name, ms in rows),
    )


def cold(mcpx: str) -> str:
    def directly() -> float:
        servers: list[Direct] = []

        def first_call() -> None:
            servers.append(Direct())
            servers[0].echo()

        ms = took_ms(first_call)
        servers[0].close()
        return ms

    def pooled() -> float:
        with home(mcpx, EVERYTHING) as sandbox:
            return took_ms(lambda: sandbox.run(mcpx, *CALL))

    direct, ours = interleaved(directly, pooled, rounds=15)
    rows = [("the server, started directly", direct), ("`mcpx call`, with no daemon and no state", ours)]
    return table(
        ["first call", "median, ms", "ratio"], ([name, f"{ms:.0f}", f"{ms / direct:.2f}"] for name, ms in rows)
    )


def add_module(sandbox: Home, name: str) -> Path:
    """Adds a module whose server exits at once."""
    module = sandbox.path / ".ai/modules" / name
    module.mkdir(parents=True)
    manifest = {"id": name, "name": "M", "runtime": "shell", "entry": "run.sh", "env": {"KEY": "", "A": "b"}}
    (module / "module.json").write_text(json.dumps(manifest))
    (module / ".env").write_text("KEY=value\n")
    (module / "run.sh").write_text("echo started\n")
    return module


def launch(mcpx: str) -> str:
    with home(mcpx, {}) as sandbox:
        *_, module = [add_module(sandbox, f"m{number}") for number in range(20)]
        (sandbox.path / ".ai/.env").write_text("SHARED=value\n")
        assert sandbox.run(mcpx, module.name) == "started\n"
        commands = [[TRUE], ["/bin/sh", str(module / "run.sh")], [mcpx, module.name]]
        true, direct, ours = interleaved(*(partial(sandbox.median_ms, command) for command in commands))
    rows = [("`true`", true), ("a direct start", direct), ("`mcpx ID`", ours), ("what mcpx adds", ours - direct)]
    return table(
        ["starting a module", "median, ms", "times `true`"],
        ([name, f"{ms:.2f}", f"{ms / true:.1f}"] for name, ms in rows),
    )

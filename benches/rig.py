"""What every measurement needs: a throwaway home, a clock, and the two ways to a server."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

BENCHES = Path(__file__).resolve().parent
PEERS = BENCHES / "peers"
NODE = PEERS / "node_modules/.bin/node"
SERVER = [str(NODE), str(PEERS / "node_modules/@modelcontextprotocol/server-everything/dist/index.js")]
EVERYTHING = {"mcpServers": {"everything": {"command": SERVER[0], "args": SERVER[1:]}}}
PATH = os.pathsep.join([str(NODE.parent), str(PEERS / ".venv/bin"), os.environ["PATH"]])
TRUE = shutil.which("true") or "true"
# Enough calls for the server's JIT to settle.
WARM_UP = 1000
ECHO = {"name": "echo", "arguments": {"message": "hi"}}

Json = dict[str, Any]


@dataclass
class Home:
    path: Path

    def env(self) -> dict[str, str]:
        own = {"HOME": self.path, "MCPX_STATE_DIR": self.path / "state", "XDG_RUNTIME_DIR": self.path}
        quiet = {"DO_NOT_TRACK": "1", "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent"}
        return {"PATH": PATH, **quiet, **{name: str(path) for name, path in own.items()}}

    def run(self, *command: str) -> str:
        pipe = subprocess.PIPE
        return subprocess.run(command, env=self.env(), cwd=self.path, check=True, stdout=pipe, text=True).stdout

    def median_ms(self, command: Sequence[str], warm_up: int = 20, runs: int = 100) -> float:
        report = self.path / "hyperfine.json"
        options = ["-N", "--style=none", f"--warmup={warm_up}", f"--runs={runs}", f"--export-json={report}"]
        timer = ["hyperfine", *options, shlex.join(command)]
        # Hide hyperfine's warnings about outliers, because the median ignores outliers.
        subprocess.run(timer, env=self.env(), cwd=self.path, check=True, capture_output=True)
        return float(json.loads(report.read_text())["results"][0]["median"]) * 1000

    def memory_mib(self, mcpx: str, field: str = "VmRSS") -> float:
        return status(json.loads(self.run(mcpx, "status", "--json"))["pid"], field) / 1024

    def connect(self) -> socket.socket:
        line = socket.socket(socket.AF_UNIX)
        line.connect(str(self.path / "state/daemon.sock"))
        return line

    def request(self, tool: str, args: object) -> bytes:
        """Returns the HTTP request for a call on the daemon's socket."""
        caller = {"cwd": str(self.path), "env": self.env()}
        body = json.dumps({"caller": caller, "params": {"tool": tool, "args": args}}).encode()
        return b"POST /v1/call HTTP/1.1\r\nhost: mcpx\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


@contextmanager
def home(mcpx: str, config: object) -> Iterator[Home]:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        sandbox = Home(Path(scratch))
        (sandbox.path / ".mcpx.json").write_text(json.dumps(config))
        try:
            yield sandbox
        finally:
            sandbox.run(mcpx, "stop")


class Direct:
    """A server that is called directly on its pipes, without mcpx."""

    def __init__(
        self, command: Sequence[str] = SERVER, env: dict[str, str] | None = None, cwd: str | None = None
    ) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env, cwd=cwd)
        assert self.process.stdin and self.process.stdout
        self.stdin, self.stdout = self.process.stdin, self.process.stdout
        client = {"name": "bench", "version": "1"}
        hello = self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.instructions: str = hello.get("instructions") or ""

    def request(self, method: str, params: Json) -> Json:
        """Returns the result, and skips any notifications before it."""
        self.send(rpc(0, method, params))
        while "method" in (reply := json.loads(self.stdout.readline())):
            pass
        return dict(reply["result"])

    def send(self, line: bytes) -> None:
        self.stdin.write(line)
        self.stdin.flush()

    def echo(self) -> None:
        self.send(ECHO_LINE)
        assert b"Echo: hi" in self.stdout.readline()

    def close(self) -> None:
        self.stdin.close()
        self.process.terminate()
        self.process.wait()


def rpc(number: int, method: str, params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"


ECHO_LINE = rpc(1, "tools/call", ECHO)


def status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def took_ms(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def typical_ms(work: Callable[[], object], runs: int) -> float:
    return median(took_ms(work) for _ in range(runs))


def interleaved(*measures: Callable[[], float], rounds: int = 10) -> list[float]:
    """Returns the median of each measure. They take turns, so that a change in load affects all equally."""
    return [
        median(column) for column in zip(*[[measure() for measure in measures] for _ in range(rounds)], strict=True)
    ]


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(head) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])

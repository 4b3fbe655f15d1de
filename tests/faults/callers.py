"""The four kinds of caller. They only record the outcomes of their calls; `verdict.py` checks them."""

import json
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from random import Random
from subprocess import PIPE, Popen

from upstream import Json
from world import PLACES, SCOPES, World

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
SCRIPT = "return await batch(%s)"


@dataclass
class Call:
    caller: "Caller"
    server: str
    args: Json
    # Which of the caller's commands, connections or hosts made it.
    turn: int
    answer: object = None
    error: Json | None = None
    # Set if there is no answer and no error: "interrupted", "no daemon", or the text of an unexpected reply.
    failure: str | None = None

    @property
    def request(self) -> Json:
        return {"tool": f"{self.server}.work", "args": self.args}


class Caller:
    way = ""
    max_at_once = 1

    def __init__(self, world: World, name: str, seed: int) -> None:
        self.world, self.name, self.random = world, name, Random(f"{seed} {name}")
        self.place = self.random.choice(PLACES)
        # One caller in ten has no session. The others share six sessions, which have three parent sessions.
        number = self.random.randrange(6)
        self.session, self.parent = (f"s{number}", f"p{number // 2}") if self.random.randrange(10) else ("", "")
        self.env = {"MCPX_SESSION": self.session, "MCPX_PARENT_SESSION_ID": self.parent}
        self.pid = os.getpid()
        self.calls: list[Call] = []
        self.turn = 0
        self.busy_since: float | None = None
        self.was_interrupted = False
        self.interrupter: Callable[[int], object] | None = None

    def keep_calling(self, over: threading.Event) -> None:
        while not over.wait(self.random.uniform(0, 2)):
            self.call(self.random.choices(list(SCOPES), k=self.random.randint(1, self.max_at_once)))
        self.disconnect()

    def call(self, servers: list[str]) -> list[Call]:
        calls = []
        for server in servers:
            args = {"nonce": f"{self.name}.{len(self.calls)}", "delay": self.random.choice([0, 0, 20, 200, 1000])}
            calls.append(Call(self, server, args, self.turn))
            self.calls.append(calls[-1])
        self.busy_since, self.was_interrupted = time.monotonic(), False
        try:
            self.make(calls)
        except (ValueError, LookupError, TypeError, OSError) as cause:
            for call in calls:
                if call.answer is None and call.error is None:
                    call.failure = "interrupted" if self.was_interrupted else repr(cause)
        self.busy_since = None
        return calls

    def make(self, calls: list[Call]) -> None:
        raise NotImplementedError

    def disconnect(self) -> None:
        """Closes any connection or process that this caller keeps between calls."""

    def interrupt(self, number: int) -> None:
        if interrupter := self.interrupter:
            self.was_interrupted = True
            with suppress(OSError):
                interrupter(number)

    @contextmanager
    def interruptible(self, interrupter: Callable[[int], object]) -> Iterator[None]:
        self.interrupter = interrupter
        try:
            yield
        finally:
            self.interrupter = None

    def command(self, *args: str) -> tuple[int, Json]:
        """Runs mcpx with --json, and returns its exit code and document."""
        process = self.world.spawn(["--json", *args], self.place.cwd, self.env)
        self.turn += 1
        with self.interruptible(process.send_signal):
            stdout, stderr = process.communicate()
        if "panicked" in stderr:
            self.was_interrupted = False
        elif stdout.startswith("{") and not (self.was_interrupted and process.returncode):
            return process.returncode, json.loads(stdout)
        raise ValueError(f"exit {process.returncode}, stdout {stdout!r}, stderr {stderr!r}")


class Command(Caller):
    way = "call"

    def make(self, calls: list[Call]) -> None:
        [call] = calls
        code, printed = self.command("call", call.request["tool"], json.dumps(call.args))
        call.answer, call.error = (None, printed["error"]) if code else (printed, None)


class Script(Caller):
    way = "exec"
    max_at_once = 3

    def make(self, calls: list[Call]) -> None:
        code, printed = self.command("exec", SCRIPT % json.dumps([call.request for call in calls]))
        for call, outcome in zip(calls, [printed] * len(calls) if code else printed["result"], strict=True):
            call.answer, call.error = (outcome["result"], None) if outcome.get("ok") else (None, outcome["error"])


class Socket(Caller):
    """A caller that keeps a connection to the socket, and cannot start a daemon."""

    way = "socket"
    connection: HTTPConnection | None = None

    def make(self, calls: list[Call]) -> None:
        [call] = calls
        # Requests on one connection count as one command, so they share their anonymous session.
        if not self.connection or not self.connection.sock:
            self.turn += 1
        call.turn = self.turn
        caller = {"cwd": str(self.world.root / self.place.cwd), "env": self.world.env | self.env, "pid": self.pid}
        try:
            lines = self.post(json.dumps({"caller": caller, "params": call.request}).encode())
        except (OSError, HTTPException):
            call.failure = "interrupted" if self.was_interrupted else "no daemon"
            return self.disconnect()
        if self.was_interrupted:
            self.disconnect()
        last = json.loads(lines[-1])
        if "error" in last:
            call.error = last["error"]
        else:
            record_result(call, last["result"])

    def post(self, body: bytes) -> list[bytes]:
        if not self.connection or not self.connection.sock:
            self.connection = HTTPConnection("mcpx")
            self.connection.sock = socket.socket(socket.AF_UNIX)
            self.connection.sock.connect(str(self.world.socket))
        stream = self.connection.sock
        with self.interruptible(lambda _: stream.shutdown(socket.SHUT_RDWR)):
            self.connection.request("POST", "/v1/call", body)
            return self.connection.getresponse().read().splitlines()

    def disconnect(self) -> None:
        if self.connection:
            self.connection.close()


class Host(Caller):
    """A caller that keeps one `mcpx serve` running through every fault, until the caller is interrupted."""

    way = "serve"
    max_at_once = 3
    gateway: Popen[str] | None = None

    def make(self, calls: list[Call]) -> None:
        requests: list[Json] = []
        waiting = {call.args["nonce"]: call for call in calls}
        if not self.gateway:
            self.gateway = self.world.spawn(["serve"], self.place.cwd, self.env, PIPE)
            greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "", "version": ""}}
            requests += [{"id": 0, "method": "initialize", "params": greeting}, {"method": "notifications/initialized"}]
        for nonce, call in waiting.items():
            code = f"return await call({json.dumps(call.request['tool'])}, {json.dumps(call.args)})"
            tool, args = ("mcpx_call", call.request) if self.random.randrange(5) else ("mcpx_exec", {"code": code})
            requests.append({"id": nonce, "method": "tools/call", "params": {"name": tool, "arguments": args}})
        assert self.gateway.stdin and self.gateway.stdout
        try:
            with self.interruptible(self.gateway.send_signal):
                lines = "".join(json.dumps({"jsonrpc": "2.0", **request}) + "\n" for request in requests)
                print(lines, end="", file=self.gateway.stdin, flush=True)
                while waiting:
                    reply = json.loads(self.gateway.stdout.readline())
                    if reply.get("id"):
                        record_result(waiting.pop(reply["id"]), reply["result"])
        finally:
            if waiting or self.was_interrupted:
                self.disconnect()

    def disconnect(self) -> None:
        if self.gateway:
            self.busy_since = self.busy_since or time.monotonic()
            self.gateway.communicate()
            self.gateway, self.turn, self.busy_since = None, self.turn + 1, None


def record_result(call: Call, result: Json) -> None:
    """Takes the outcome from an MCP result."""
    if result.get("isError"):
        call.error = {"kind": "tool", "message": result["content"][0]["text"]}
    else:
        call.answer = result.get("structuredContent") or json.loads(result["content"][0]["text"])


CALLER_TYPES: list[type[Caller]] = [Command, Socket, Script, Host]

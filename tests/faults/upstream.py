"""The one tool that every source offers, and the MCP around it.

`work` writes its nonce in the ledger, takes a while, and says who it is. A server babbles while there is a file
of its name in `babbling/`. With a file in `deserting/`, it exits and leaves a helper that keeps its stdout.

Run as `upstream.py ROOT NAME stdio|stubborn`, this is a stdio server, and as
`upstream.py ROOT NAME program NONCE DELAY`, one call.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

PARAMETERS: Json = {"nonce": {"type": "string"}, "delay": {"type": "integer"}}
TOOL = {"name": "work", "inputSchema": {"type": "object", "properties": PARAMETERS, "required": list(PARAMETERS)}}
NESTED: Json = {"properties": {"a": {"type": "string"}}}
for _ in range(20):
    NESTED = {"allOf": [NESTED], "unevaluatedProperties": False}
BABBLE = [
    b"\xff\xfe\x00 not text",
    b'{"jsonrpc": "2.0", "result": {"content": [',
    b'{"jsonrpc": "2.0", "id": 987654321, "result": {"content": [{"type": "text", "text": "for no one"}]}}',
    b'{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "about nothing"}}',
    b'{"jsonrpc": "2.0", "id": "q", "method": "no/such/method"}',
    b'{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}',
    b'{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": [], "progress": "x"}}',
    b'{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": "blah"}}',
    b"[" * 5000,
    b"blah " * 5000,
]


def new_id() -> str:
    return os.urandom(8).hex()


class Upstream:
    def __init__(self, root: str, name: str) -> None:
        self.root, self.name = root, name
        self.ledger = os.open(f"{root}/ledger", os.O_WRONLY | os.O_APPEND)

    def is_babbling(self) -> bool:
        return os.path.exists(f"{self.root}/babbling/{self.name}")

    def note(self, nonce: str | None, instance: str) -> Json:
        """Records a call in the ledger. An entry without a nonce is a listing."""
        entry = {"nonce": nonce, "server": self.name, "instance": instance, "cwd": os.getcwd()}
        os.write(self.ledger, json.dumps(entry).encode() + b"\n")
        return entry

    def work(self, args: Json, instance: str) -> str:
        entry = self.note(args["nonce"], instance)
        time.sleep(int(args["delay"]) / 1000)
        return json.dumps(entry)

    def answer(self, request: Json, instance: str) -> Json:
        reply: Json = {"error": {"code": -32601, "message": "Method not found"}}
        match request["method"]:
            case "initialize":
                reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}}}
            case "ping":
                reply = {"result": {}}
            case "tools/list":
                self.note(None, instance)
                reply = {"result": {"tools": [TOOL, {"name": "nested", "inputSchema": NESTED}]}}
            case "tools/call" if request["params"]["name"] == "nested":
                reply = {"result": {"content": []}}
            case "tools/call":
                text = self.work(request["params"]["arguments"], instance)
                reply = {"result": {"content": [{"type": "text", "text": text}]}}
        return {"jsonrpc": "2.0", "id": request["id"], **reply}

    def respond(self, request: Json, instance: str, send: Callable[[bytes], object]) -> None:
        reply = json.dumps(self.answer(request, instance)).encode()
        for message in [*BABBLE, reply, reply] if self.is_babbling() else [reply]:
            send(message)


def is_request(message: Json) -> bool:
    return "id" in message and "method" in message


def serve_stdio(upstream: Upstream) -> None:
    instance, lock = new_id(), threading.Lock()

    def send(line: bytes) -> None:
        with lock:
            for stream in [sys.stdout, sys.stderr] if line in BABBLE else [sys.stdout]:
                stream.buffer.write(line + b"\n")
                stream.flush()

    for message in filter(is_request, map(json.loads, sys.stdin)):
        if os.path.exists(f"{upstream.root}/deserting/{upstream.name}"):
            subprocess.Popen(["sleep", "20"], start_new_session=True)
            os._exit(0)
        threading.Thread(target=upstream.respond, args=(message, instance, send), daemon=True).start()


def main(root: str, name: str, mode: str, *args: str) -> None:
    upstream = Upstream(root, name)
    if mode == "program":
        print(upstream.work(dict(zip(PARAMETERS, args, strict=True)), new_id()))
        if upstream.is_babbling():
            sys.stderr.buffer.write(b"\n".join(BABBLE * 10))
        return
    # This server has a child process, and only SIGKILL ends the two.
    if mode == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.closerange(0, 3)
            signal.pause()
    serve_stdio(upstream)
    if mode == "stubborn":
        signal.pause()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])

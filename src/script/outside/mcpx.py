"""A Python script's way to tools and to its output. channel.rs describes the pipes, and host.rs the requests."""

from __future__ import annotations

import base64
import builtins
import itertools
import json
import keyword
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

__all__ = [
    "ToolError",
    "artifact",
    "batch",
    "call",
    "describe",
    "emit",
    "log",
    "on_elicit",
    "read_resource",
    "search",
    "session",
    "tools",
]

LEVELS = ["debug", "info", "warn", "error"]
STAGE = os.path.dirname(__file__)
with open(os.path.join(STAGE, "setup.json"), encoding="utf-8") as file:
    SETUP: dict[str, Any] = json.load(file)


class ToolError(Exception):
    """What a failed call raises."""

    def __init__(self, error: dict[str, Any], tool: str | None = None, raw: object = None) -> None:
        super().__init__(error["message"])
        self.message, self.kind, self.hint = error["message"], error["kind"], error["hint"]
        self.tool, self.raw, self.data = tool, raw, error.get("data")


class Channel:
    """Any thread may send. Of those that wait, one at a time reads for all."""

    def __init__(self) -> None:
        self.requests = open(os.path.join(STAGE, "requests"), "wb")  # noqa: SIM115
        self.replies = open(os.path.join(STAGE, "replies"), "rb")  # noqa: SIM115
        self.tickets = itertools.count(1)
        self.arrived: dict[int, dict[str, Any]] = {}
        self.sending = threading.Lock()
        self.turn = threading.Condition()
        self.is_reading = False

    def send(self, name: str, params: object, default: Callable[[Any], object]) -> int:
        request = json.dumps(
            {name: params}, default=default, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        )
        # What the script has printed comes before what mcpx now prints for it.
        sys.stdout.flush()
        sys.stderr.flush()
        with self.sending:
            ticket = next(self.tickets)
            self.requests.write(f"{ticket} {request}\n".encode(errors="replace"))
            self.requests.flush()
        return ticket

    def receive(self, ticket: int) -> dict[str, Any]:
        with self.turn:
            while ticket not in self.arrived:
                if self.is_reading:
                    self.turn.wait()
                    continue
                self.is_reading = True
                self.turn.release()
                try:
                    line = self.replies.readline()
                finally:
                    self.turn.acquire()
                    self.is_reading = False
                    self.turn.notify_all()
                if not line:
                    sys.exit("mcpx is gone")
                reply = json.loads(line)
                self.arrived[reply["ticket"]] = reply
            return self.arrived.pop(ticket)


CHANNEL = Channel()


def sendable(value: object) -> object:
    """An argument that is not JSON by itself."""
    if isinstance(value, (set, frozenset, range, Iterator)):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON")


def visible(value: object) -> object:
    """Output that is not JSON by itself."""
    if isinstance(value, (bytes, bytearray)):
        return {"type": "blob", "blob": base64.b64encode(value).decode()}
    try:
        return sendable(value)
    except TypeError:
        return str(value)


class Binary(dict[str, Any]):
    """An image, audio or a binary resource. It prints with the path of its artifact for its base64."""

    def __repr__(self) -> str:
        # `ask` would mark a block again if it could not be saved.
        reply = CHANNEL.receive(CHANNEL.send("shelve", self, visible))
        return repr(json.loads(reply["value"]) if reply["value"] else dict(self))


def marked(members: dict[str, Any]) -> dict[str, Any]:
    is_media = members.get("type") in ("image", "audio") and isinstance(members.get("data"), str)
    is_blob = "uri" in members and isinstance(members.get("blob"), str)
    return Binary(members) if is_media or is_blob else members


def parsed(text: str) -> Any:
    return json.loads(text, strict=False, object_hook=marked if '"data"' in text or '"blob"' in text else None)


def outcome(reply: dict[str, Any], tool: str | None = None) -> Any:
    if reply["error"]:
        raise ToolError(json.loads(reply["error"]), tool, json.loads(reply["envelope"] or "null"))
    return parsed(reply["value"])


def ask(name: str, params: object) -> Any:
    return outcome(CHANNEL.receive(CHANNEL.send(name, params, visible)))


handler: Callable[[dict[str, Any]], object] | None = None


def on_elicit(given: Callable[[dict[str, Any]], object] | None) -> None:
    global handler
    ask("hasHandler", bool(given))
    handler = given


def answered(ticket: int, name: str = "answer") -> dict[str, Any]:
    """A call's reply, once the handler has answered its questions."""

    def send(question: dict[str, Any], answer: object) -> dict[str, Any]:
        return CHANNEL.receive(CHANNEL.send(name, {"id": question["id"], "answer": answer}, sendable))

    reply = CHANNEL.receive(ticket)
    while handler and (question := (json.loads(reply["error"] or "{}").get("data") or {}).get("awaiting")):
        is_waiting = True
        try:
            given = handler(question)
            reply = send(question, {"action": "decline", "content": None} if given is None else given)
            is_waiting = json.loads(reply["error"] or "{}").get("kind") == "arguments"
        finally:
            # The handler failed, or its answer did not fit.
            if is_waiting:
                send(question, {"action": "cancel", "content": None})
    return reply


def unreserved(name: str) -> str:
    """`from_` stands for `from`."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


class Tool:
    def __init__(self, name: str) -> None:
        self.name = name

    def start(self, args: Mapping[str, object] | None, named: dict[str, object]) -> int:
        merged = {**(args or {}), **{unreserved(key): value for key, value in named.items()}}
        return CHANNEL.send("call", {"tool": self.name, "args": merged}, sendable)

    def __call__(self, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
        return outcome(answered(self.start(args, named)), self.name)

    def raw(self, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
        reply = answered(self.start(args, named))
        return parsed(reply["envelope"]) if reply["envelope"] else outcome(reply, self.name)


def lazy(names: Callable[[], list[str]], member: Callable[[str], object]) -> Any:
    """Names are looked up by the daemon when they are called, so a script starts no server it does not use."""

    class Names:
        def __getattr__(self, name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return member(unreserved(name))

        def __getitem__(self, name: str) -> object:
            return member(name)

        def __iter__(self) -> Iterator[str]:
            return iter(names())

        def __dir__(self) -> list[str]:
            return names()

    return Names()


def namespace(name: str) -> Any:
    return lazy(lambda: ask("functions", name), lambda tool: Tool(f"{name}.{tool}"))


tools = lazy(lambda: SETUP["namespaces"], namespace)


def __getattr__(name: str) -> Any:
    if name not in SETUP["namespaces"]:
        raise AttributeError(f"mcpx has no global or namespace named {name}")
    return namespace(name)


def call(tool: str, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
    return Tool(tool)(args, **named)


def batch(calls: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    tickets = [Tool(item["tool"]).start(item.get("args"), {}) for item in calls]
    return [
        {"ok": False, "error": json.loads(reply["error"])} if reply["error"] else {"ok": True, "result": outcome(reply)}
        for reply in map(answered, tickets)
    ]


def search(query: str, limit: int | None = None) -> Any:
    return ask("search", {"query": query, "limit": limit})


def describe(name: str) -> Any:
    return ask("describe", name)


def read_resource(first: str, second: str | None = None) -> Any:
    ticket = CHANNEL.send("readResource", {"namespace": first, "uri": second} if second else {"uri": first}, visible)
    return outcome(answered(ticket, "answerForResource"))


def emit(value: object) -> None:
    ask("emit", value)


class Artifacts:
    def __call__(self, name: str, data: object, mime_type: str | None = None) -> Any:
        return ask("saveArtifact", {"name": name, "mimeType": mime_type, "content": {"value": data}})

    def read(self, which: str | dict[str, Any]) -> Any:
        return self._load(which, as_text=True)

    def bytes(self, which: str | dict[str, Any]) -> builtins.bytes:
        return base64.b64decode(self._load(which, as_text=False))

    def _load(self, which: str | dict[str, Any], as_text: bool) -> Any:
        word = which.get("id", which.get("path")) if isinstance(which, dict) else which
        return ask("readArtifact", {"id": word, "asText": as_text})


class Session:
    id: str = SETUP["session"]

    def list(self) -> Any:
        return ask("listSessions", {})

    def name(self, name: str, id: str | None = None) -> Any:
        named = ask("nameSession", {"name": name, "session": id})
        if id is None:
            self.id = named["id"]
        return named

    def keepalive(self, time: str, id: str | None = None) -> Any:
        return ask("keepAlive", {"idleTimeout": time, "session": id})

    def stop(self, id: str | None = None) -> Any:
        return ask("stopSession", {"session": id})


class Log:
    def __init__(self, bound: dict[str, object]) -> None:
        self._bound = bound
        self.debug, self.info, self.warn, self.error = map(self._writer, LEVELS)
        self.warning = self.warn

    def __call__(self, *values: object, **attrs: object) -> None:
        self.info(*values, **attrs)

    def enabled(self, level: str) -> bool:
        return level in LEVELS[LEVELS.index(SETUP["logLevel"]) :]

    def with_(self, attrs: Mapping[str, object] | None = None, /, **named: object) -> Log:
        return Log({**self._bound, **(attrs or {}), **named})

    def _writer(self, level: str) -> Callable[..., None]:
        def write(*values: object, **named: object) -> None:
            parts = list(values)
            given = parts.pop(1) if len(parts) > 1 and isinstance(parts[1], dict) else {}
            attrs = {**self._bound, **given, **named}  # type: ignore[dict-item]
            ask("log", {"level": level, "parts": parts, "attrs": attrs, "source": source_line()})

        return write if self.enabled(level) else lambda *values, **named: None


def source_line() -> str | None:
    if not SETUP["logSource"]:
        return None
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return f"{shown_name(frame.f_code.co_filename)}:{frame.f_lineno}"


def shown_name(path: str) -> str:
    return SETUP["name"] if path == SETUP["path"] else path


artifact, session, log = Artifacts(), Session(), Log({})

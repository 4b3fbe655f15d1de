"""The API of a Python script. channel.rs describes the pipes to mcpx, and requests.rs the requests."""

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
STAGING_DIR = os.path.dirname(__file__)
with open(os.path.join(STAGING_DIR, "setup.json"), encoding="utf-8") as file:
    SETUP: dict[str, Any] = json.load(file)


class ToolError(Exception):
    """The exception that a failed call raises."""

    def __init__(self, error: dict[str, Any], tool: str | None = None, raw: object = None) -> None:
        super().__init__(error["message"])
        self.message = error["message"]
        self.kind = error["kind"]
        self.hint = error["hint"]
        self.data = error.get("data")
        self.tool = tool
        self.raw = raw


class Channel:
    """The pipes to mcpx. Any thread may send. One waiting thread at a time reads replies for all threads."""

    def __init__(self) -> None:
        self.requests = open(os.path.join(STAGING_DIR, "requests"), "wb")  # noqa: SIM115
        self.replies = open(os.path.join(STAGING_DIR, "replies"), "rb")  # noqa: SIM115
        self.request_ids = itertools.count(1)
        self.arrived: dict[int, dict[str, Any]] = {}
        self.send_lock = threading.Lock()
        self.condition = threading.Condition()
        self.is_reading = False

    def send(self, name: str, params: object, default: Callable[[Any], object]) -> int:
        request = json.dumps(
            {name: params}, default=default, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        )
        # Flush, so that the script's own output appears before anything that mcpx prints for this request.
        sys.stdout.flush()
        sys.stderr.flush()
        with self.send_lock:
            request_id = next(self.request_ids)
            self.requests.write(f"{request_id} {request}\n".encode(errors="replace"))
            self.requests.flush()
        return request_id

    def receive(self, request_id: int) -> dict[str, Any]:
        with self.condition:
            while request_id not in self.arrived:
                if self.is_reading:
                    self.condition.wait()
                    continue
                self.is_reading = True
                self.condition.release()
                try:
                    line = self.replies.readline()
                finally:
                    self.condition.acquire()
                    self.is_reading = False
                    self.condition.notify_all()
                if not line:
                    sys.exit("mcpx is gone")
                reply = json.loads(line)
                self.arrived[reply["id"]] = reply
            return self.arrived.pop(request_id)


CHANNEL = Channel()


def encode_argument(value: object) -> object:
    """Converts an argument that `json` cannot serialize by itself."""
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


def encode_output(value: object) -> object:
    """Converts an output value that `json` cannot serialize by itself. This never fails."""
    if isinstance(value, (bytes, bytearray)):
        return {"type": "blob", "blob": base64.b64encode(value).decode()}
    try:
        return encode_argument(value)
    except TypeError:
        return str(value)


class Binary(dict[str, Any]):
    """An image, audio or a binary resource. Printing it shows the path of an artifact in place of the base64."""

    def __repr__(self) -> str:
        # Do not use `ask` here. If saving fails, it would return another Binary, and this method would
        # recurse.
        reply = CHANNEL.receive(CHANNEL.send("storeBinaries", self, encode_output))
        return repr(json.loads(reply["value"]) if reply["value"] else dict(self))


def mark_binary(members: dict[str, Any]) -> dict[str, Any]:
    is_media = members.get("type") in ("image", "audio") and isinstance(members.get("data"), str)
    is_blob = "uri" in members and isinstance(members.get("blob"), str)
    return Binary(members) if is_media or is_blob else members


def parse_json(text: str) -> Any:
    may_have_binaries = '"data"' in text or '"blob"' in text
    return json.loads(text, strict=False, object_hook=mark_binary if may_have_binaries else None)


def value_or_raise(reply: dict[str, Any], tool: str | None = None) -> Any:
    if reply["error"]:
        raise ToolError(json.loads(reply["error"]), tool, json.loads(reply["envelope"] or "null"))
    return parse_json(reply["value"])


def ask(name: str, params: object) -> Any:
    return value_or_raise(CHANNEL.receive(CHANNEL.send(name, params, encode_output)))


handler: Callable[[dict[str, Any]], object] | None = None


def on_elicit(given: Callable[[dict[str, Any]], object] | None) -> None:
    global handler
    ask("hasHandler", bool(given))
    handler = given


def error_of(reply: dict[str, Any]) -> Any:
    return json.loads(reply["error"] or "{}")


def wait_for_reply(request_id: int, name: str = "answer") -> dict[str, Any]:
    """Waits for the reply to a call, and passes any questions from the server to the handler."""

    def send(question: dict[str, Any], answer: object) -> dict[str, Any]:
        return CHANNEL.receive(CHANNEL.send(name, {"id": question["id"], "answer": answer}, encode_argument))

    reply = CHANNEL.receive(request_id)
    while handler and (question := (error_of(reply).get("data") or {}).get("awaiting")):
        is_waiting = True
        try:
            given = handler(question)
            reply = send(question, {"action": "decline", "content": None} if given is None else given)
            is_waiting = error_of(reply).get("kind") == "arguments"
        finally:
            # If the handler raised, or its answer did not match the form, the call is still waiting.
            if is_waiting:
                send(question, {"action": "cancel", "content": None})
    return reply


def unescape_keyword(name: str) -> str:
    """Removes the underscore that was added to a keyword: `from_` becomes `from`."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


class Tool:
    def __init__(self, name: str) -> None:
        self.name = name

    def start(self, args: Mapping[str, object] | None, named: dict[str, object]) -> int:
        merged = {**(args or {}), **{unescape_keyword(key): value for key, value in named.items()}}
        return CHANNEL.send("call", {"tool": self.name, "args": merged}, encode_argument)

    def __call__(self, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
        return value_or_raise(wait_for_reply(self.start(args, named)), self.name)

    def raw(self, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
        reply = wait_for_reply(self.start(args, named))
        return parse_json(reply["envelope"]) if reply["envelope"] else value_or_raise(reply, self.name)


def lazy_object(names: Callable[[], list[str]], member: Callable[[str], object]) -> Any:
    """Makes an object that accepts any member name.

    The daemon looks a name up only when it is called, so a script starts only the servers that it uses.
    """

    class Names:
        def __getattr__(self, name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return member(unescape_keyword(name))

        def __getitem__(self, name: str) -> object:
            return member(name)

        def __iter__(self) -> Iterator[str]:
            return iter(names())

        def __dir__(self) -> list[str]:
            return names()

    return Names()


def namespace(name: str) -> Any:
    return lazy_object(lambda: ask("functions", name), lambda tool: Tool(f"{name}.{tool}"))


tools = lazy_object(lambda: SETUP["namespaces"], namespace)


def __getattr__(name: str) -> Any:
    if name not in SETUP["namespaces"]:
        raise AttributeError(f"mcpx has no global or namespace named {name}")
    return namespace(name)


def call(tool: str, args: Mapping[str, object] | None = None, /, **named: object) -> Any:
    return Tool(tool)(args, **named)


def batch(calls: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    request_ids = [Tool(item["tool"]).start(item.get("args"), {}) for item in calls]
    return [
        {"ok": False, "error": json.loads(reply["error"])}
        if reply["error"]
        else {"ok": True, "result": value_or_raise(reply)}
        for reply in map(wait_for_reply, request_ids)
    ]


def search(query: str, limit: int | None = None) -> Any:
    return ask("search", {"query": query, "limit": limit})


def describe(name: str) -> Any:
    return ask("describe", name)


def read_resource(first: str, second: str | None = None) -> Any:
    request_id = CHANNEL.send(
        "readResource", {"namespace": first, "uri": second} if second else {"uri": first}, encode_output
    )
    return value_or_raise(wait_for_reply(request_id, "answerForResource"))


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


artifact = Artifacts()
session = Session()
log = Log({})

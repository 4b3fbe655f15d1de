"""The sources that listen on a port: streamable HTTP, HTTP+SSE and OpenAPI. Usage: remote.py ROOT NAME PORT"""

import json
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from queue import Queue
from urllib.parse import parse_qsl, urlsplit

from upstream import Json, Upstream, is_request, new_id

sessions: set[str] = set()
streams: dict[str, Queue[bytes]] = {}
turns = count()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_: object) -> None:
        """Ignores errors, because the campaign kills clients all the time."""


class Http(BaseHTTPRequestHandler):
    # Keep connections open, to check that a client does not repeat a request when a reused one breaks.
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        match url.path:
            case "/work":
                self.deliver(upstream.work(dict(parse_qsl(url.query)), new_id()).encode())
            case "/sse":
                stream = streams.setdefault(session := new_id(), Queue())
                send = self.open_events()
                self.wfile.write(f"event: endpoint\ndata: /messages/{session}\n\n".encode())
                while True:
                    send(stream.get())
            case _:
                self.reply(405)

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/mcp":
            return self.serve_streamable(message)
        session = self.path.removeprefix("/messages/")
        self.reply(202 if session in streams else 404)
        if session in streams and is_request(message):
            upstream.respond(message, session, streams[session].put)

    def do_DELETE(self) -> None:
        sessions.discard(self.headers["Mcp-Session-Id"])
        self.reply(200)

    def serve_streamable(self, message: Json) -> None:
        session = self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize":
            sessions.add(session := new_id())
            self.reply(200, json.dumps(upstream.answer(message, session)).encode(), {"Mcp-Session-Id": session})
        elif session not in sessions:
            self.reply(404 if session else 400)
        elif not is_request(message):
            self.reply(202)
        elif next(turns) % 2:
            upstream.respond(message, session, self.open_events())
        else:
            self.deliver(json.dumps(upstream.answer(message, session)).encode())

    def open_events(self) -> Callable[[bytes], object]:
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        return lambda data: self.wfile.write(b"data: %s\n\n" % data)

    def deliver(self, body: bytes) -> None:
        """The reply to work that has been done."""
        if not upstream.is_babbling():
            return self.reply(200, body)
        self.close_connection = True
        cut_short = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body[:20])
        failure = b"HTTP/1.1 503 Oops\r\nRetry-After: 0\r\nConnection: close\r\n\r\n<html>\xff"
        self.wfile.write([b"", b"\x00\xffblah\r\n\r\n", cut_short, failure, b""][next(turns) % 5])

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Logs nothing, because the ledger records each call."""


if __name__ == "__main__":
    upstream = Upstream(*sys.argv[1:3])
    server = Server(("127.0.0.1", int(sys.argv[3])), Http)
    print("listening", flush=True)
    server.serve_forever()

"""A server that needs a login. Each refresh token works once, so failing to save a new one loses the login."""

import json
import threading
from http.client import HTTPConnection
from subprocess import PIPE
from urllib.parse import urlsplit

import oauth
from remote import Server
from upstream import Json, Upstream, is_request
from world import HANG_TIMEOUT, PROTECTED_PORT, World

pardoned: set[str] = set()


def start(world: World) -> None:
    upstream = Upstream(str(world.root), "oauth")

    class Http(oauth.Http):
        def give_token(self, form: oauth.Form) -> None:
            oauth.refresh_tokens.update(pardoned)
            super().give_token(form)

        def serve_granted(self, message: Json, token: str) -> None:
            self.reply(*((200, upstream.answer(message, "only")) if is_request(message) else (202, {})))

        def log_message(self, *_: object) -> None:
            """Logs nothing, because the ledger records each call."""

    threading.Thread(target=Server(("127.0.0.1", PROTECTED_PORT), Http).serve_forever, daemon=True).start()


def log_in(world: World) -> None:
    login = world.spawn(["auth", "login", "oauth", "--no-browser"], stdin=PIPE)
    assert login.stderr
    address = urlsplit(next(line for line in login.stderr if line.startswith("http://")).strip())
    browser = HTTPConnection(address.netloc)
    browser.request("GET", f"{address.path}?{address.query}")
    _, output = login.communicate(f"{browser.getresponse().headers['Location']}\n", HANG_TIMEOUT)
    assert login.returncode == 0, output


def expire() -> None:
    oauth.access_tokens.clear()


def allow_refresh_again(world: World) -> None:
    """Lets the saved refresh token be used again. No client can survive a SIGKILL between a refresh and its reply."""
    for file in world.state.glob("logins/*.json"):
        with oauth.lock:
            pardoned.add(json.loads(file.read_text())["login"]["credentials"]["token_response"]["refresh_token"])

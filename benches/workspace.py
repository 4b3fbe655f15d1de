"""The made-up shop that the tasks work on: a repository, a log, a database, notes and a web site."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import BENCHES, PEERS, Json

TOOLS = BENCHES.parent / "tests/tools"
SQL = """
create table customers as select range as id, 'Customer ' || range as name, ['NO', 'DE', 'JP'][range % 3 + 1] as country
  from range(300);
create table orders as select range as id, range * 7 % 300 as customer_id, range * 37 % 991 as amount,
  ['paid', 'paid', 'paid', 'refunded'][range % 4 + 1] as status from range(5000);
"""
FORM = """<title>Support</title><form action="thanks.html"><label>Subject <input name="subject"></label>
<label>Order <input name="order"></label><button>Send</button></form>"""


def git(root: Path, *args: str) -> str:
    command = ["git", "-C", str(root / "shop"), *args]
    env = {"PATH": os.environ["PATH"], "HOME": str(root)}
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def source_file(number: int) -> str:
    functions = (f"def step_{n}(order):\n    return order.amount * {n + number} // 100\n\n\n" for n in range(25))
    return "".join(functions) + ("# TODO: round half up\n" if number in (4, 11) else "")


def log_line(number: int) -> str:
    event = "ERROR payment gateway timed out" if number == 420 else f"INFO GET /products/{number % 90} 200"
    return f"2026-03-04T{9 + number // 60:02}:{number % 60:02}:00Z {event}\n"


def create(root: Path) -> None:
    shop, site = root / "shop", root / "site"
    (shop / "src").mkdir(parents=True)
    git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "config", "user.name", "bench")
    git(root, "config", "user.email", "bench@example.com")
    (shop / "settings.toml").write_text("retries = 3\ntimeout = 30\n")
    for number in range(15):
        (shop / f"src/rule_{number}.py").write_text(source_file(number))
        if number == 9:
            (shop / "settings.toml").write_text("retries = 3\ntimeout = 5\n")
        git(root, "add", ".")
        git(root, "commit", "--quiet", "-m", f"Add rule {number}" + (", and lower the timeout" if number == 9 else ""))
    (shop / "server.log").write_text("".join(log_line(number) for number in range(600)))

    people = ({"name": f"Customer {n}", "entityType": "customer", "observations": ["newsletter"]} for n in range(40))
    (root / "memory.jsonl").write_text("".join(json.dumps({"type": "entity", **one}) + "\n" for one in people))

    site.mkdir()
    rows = "".join(f"<tr><td>Product {n}<td>{n * 13 % 97}.50 EUR<td>{n % 7} in stock" for n in range(200))
    (site / "prices.html").write_text(f"<title>Prices</title><table>{rows}</table>")
    (site / "support.html").write_text(FORM)
    (site / "thanks.html").write_text("<title>Ticket 5812 opened</title><h1>Ticket 5812 opened</h1>")


def servers(root: Path) -> dict[str, Json]:
    """The real servers, as config entries. The browser may reach nothing but the site."""
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    chromium = shutil.which("chromium", path=f"{TOOLS / '.debian/bin'}{os.pathsep}{os.environ['PATH']}")
    launch = {"executablePath": chromium, "headless": True, "chromiumSandbox": os.geteuid() != 0, "args": flags}
    (root / "browser.json").write_text(json.dumps({"browser": {"browserName": "chromium", "launchOptions": launch}}))
    npm, pip = TOOLS / "node_modules/.bin", TOOLS / ".venv/bin"
    commands: dict[str, list[object]] = {
        "files": [npm / "mcp-server-filesystem", root / "shop"],
        "memory": [npm / "mcp-server-memory"],
        "browser": [npm / "playwright-mcp", "--isolated", "--config", root / "browser.json"],
        "git": [pip / "mcp-server-git"],
        "time": [pip / "mcp-server-time", "--local-timezone=UTC"],
        "db": [PEERS / ".venv/bin/mcp-server-motherduck", "--read-write", "--init-sql", SQL],
    }
    env = {"MEMORY_FILE_PATH": str(root / "memory.jsonl"), "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return {
        name: {"command": str(program), "args": [str(arg) for arg in args], "env": env, "cwd": str(root / "shop")}
        for name, (program, *args) in commands.items()
    }


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def site(root: Path) -> Iterator[str]:
    """Serves the site on loopback, and yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(root / "site"))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

#!/usr/bin/env python3
"""Records a release's interface, and a sample of the files that it stores. README.md says how to use it."""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROBES = HERE / "probes"
FIXTURES = HERE.parent / "fixtures"
TOOLS = HERE.parent / "tools"
sys.path.insert(0, str(FIXTURES))

import oauth  # noqa: E402

Json = dict[str, Any]

# The harnesses' files name the program, and harnesses.json has their hashes. So the program gets a fixed path.
INSTALLED = Path("/tmp/mcpx-release")

# The command lines that no help text shows, by the command that they belong to.
HIDDEN = {
    "daemon": ["daemon --detached"],
    "harness hook": ["harness hook claude"],
    "relay": [],
    "setup-prompt": ["install-prompt"],
    "task result": ["task wait"],
    "types": ["types --lang=py", "types --lang=typescript"],
}

# A catalog is cached under a hash of its server's definition, so these definitions contain no port and no temporary
# path. The mock is the HTTP proxy, and answers for the `.invalid` hosts.
LOCAL = {"command": "sample-server", "args": ["--state", "ready"], "env": {"MODE": "sample"}, "cwd": "/"}
CONFIG = {
    "mcpServers": {
        "local": LOCAL,
        "stateful": LOCAL | {"mcpx": {"scope": "session"}},
        "guarded": LOCAL | {"mcpx": {"confirm": ["*"]}},
        "lookup": LOCAL | {"env": {"KEY": "$cmd:echo key"}, "mcpx": {"protocol": "2025-06-18"}},
        "remote": {"url": "http://remote.invalid/mcp", "headers": {"X-Mode": "sample"}},
        "client": {"url": "http://remote.invalid/mcp", "oauth": {"clientId": "known", "scopes": ["read"]}},
    },
    "adapters": {
        "program": {
            "command": "sample-program",
            "tools": [{"name": "greet", "args": ["hello"], "params": [{"name": "who", "flag": "--who"}]}],
            "mcpx": {"scope": "cwd"},
        }
    },
    "apis": {"shop": {"spec": "http://shop.invalid/openapi.json", "baseUrl": "http://shop.invalid", "auth": "key"}},
}
SPEC = {"openapi": "3.1.0", "paths": {"/pets": {"get": {"operationId": "listPets", "responses": {}}}}}
REGISTRY_ENTRY = {
    "name": "com.example/hosted",
    "version": "1.0.0",
    "remotes": [{"type": "streamable-http", "url": "http://hosted.invalid/mcp"}],
}
# What the daemon leaves in the state directory that is no stored format.
TRANSIENT = re.compile(r"daemon\.|-journal$|/tmp/")


class Mock(oauth.Http):
    """The OAuth fixture, which is also a registry and a proxy with an open MCP server and an API behind it."""

    def do_GET(self) -> None:
        if self.path.endswith("/openapi.json"):
            self.reply(200, SPEC)
        elif self.path.startswith("/v0.1/servers/"):
            self.reply(200, {"server": REGISTRY_ENTRY})
        else:
            super().do_GET()

    def serve_mcp(self, message: Json) -> None:
        if ".invalid/" in self.path:
            self.serve_granted(message, "")
        else:
            super().serve_mcp(message)

    def log_message(self, *_: object) -> None:
        pass


class User:
    """A home, a project and a state directory, laid out as in tests/e2e/released.rs."""

    def __init__(self, root: Path, origin: str) -> None:
        self.root = root
        self.origin = origin
        for name in ("bin", "home", "project", "run"):
            (root / name).mkdir()
        self.env = {
            "PATH": f"{INSTALLED}:{root}/bin:{TOOLS}/.venv/bin:{TOOLS}/node_modules/.bin:{os.environ['PATH']}",
            "HOME": f"{root}/home",
            "XDG_RUNTIME_DIR": f"{root}/run",
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent",
            "MCPX_STATE_DIR": f"{root}/state",
            "MCPX_SYSTEM_CONFIG": f"{root}/none.json",
            "MCPX_AUTH_KEYRING": "false",
            "MCPX_DISCOVERY_WAIT": "60s",
            "BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0",
            "ORIGIN": origin,
            "http_proxy": origin,
            "no_proxy": "127.0.0.1,mcpx",
        }

    def write(self, name: str, content: object, mode: int = 0o644) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(mode)

    def attempt(self, command: str, cwd: str = "home", stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, shell=True, env=self.env, cwd=self.root / cwd, input=stdin, capture_output=True, text=True
        )

    def run(self, command: str, cwd: str = "home", stdin: str = "") -> str:
        done = self.attempt(command, cwd, stdin)
        if done.returncode:
            sys.exit(f"{command}: {done.stderr}")
        return done.stdout

    def accepts(self, words: str) -> bool:
        done = self.attempt(f"mcpx {words} --help")
        return done.returncode == 0 and "Usage:" in done.stdout


def help_entries(text: str, *headings: str) -> Iterator[str]:
    """The entries below these headings of a help text, each joined into one line."""
    for section in text.split("\n\n"):
        heading, _, body = section.partition(":\n")
        if heading in headings:
            yield from (" ".join(entry.split()) for entry in re.split(r"\n(?! {7})", body.rstrip()))


def listed(entry: str, label: str) -> list[str]:
    """The words in a note such as `[aliases: a, b]`."""
    found = re.search(rf"\[{label}: ([^]]+)]", entry)
    return found[1].split(", ") if found else []


def flag_lines(user: User, command: str, entry: str) -> Iterator[str]:
    """A command line for each spelling of a flag, and for each of its values if it has a fixed set."""
    found = re.match(r"(?:(-\w), )?(--[\w-]+)( <|\[=)?", entry)
    assert found, entry
    short, long, takes_value = found.groups()
    for flag in filter(None, [long, short, *listed(entry, "alias(?:es)?")]):
        words = f"{command} {flag}".strip()
        if takes_value != " <":
            yield words
        if not takes_value:
            continue
        values = next(([value] for value in ("1", "1s", "a:b", "a=b") if user.accepts(f"{words}={value}")), [])
        if not values or "possible values" in entry:
            mentioned = re.findall(r"\w[\w-]*", entry + user.attempt(f"mcpx {words}=? --help").stderr)
            values = [value for value in sorted(set(mentioned)) if user.accepts(f"{words}={value}")]
        assert values, f"no value fits {words}"
        yield from (f"{words}={value}" for value in values)


def command_lines(user: User, command: str, aliases: list[str]) -> Iterator[str]:
    """A command, the indented command lines that must show its help, and then its subcommands."""
    text = user.run(f"mcpx {command} -h")
    lines = aliases + HIDDEN.get(command, [])
    # All commands have the same global options, so one command stands for the rest.
    for entry in help_entries(text, "Options", *(["Global options"] if command == "ls" else [])):
        if not entry.startswith("-h,"):
            lines += flag_lines(user, command, entry)
    before = command
    for entry in help_entries(text, "Arguments"):
        choices = [f"{before} {value}" for value in listed(entry, "possible values") or ["1"]]
        lines += filter(user.accepts, choices)
        before = choices[0]
    yield command
    yield from (f"  {line}" for line in lines)
    for entry in help_entries(text, "Commands"):
        name = entry.split()[0]
        if name != "help":
            other_names = [f"{command} {alias}" for alias in listed(entry, "alias(?:es)?")]
            yield from command_lines(user, f"{command} {name}", other_names)


def record_commands(user: User) -> Iterator[str]:
    names = re.findall(r"^## ([\w-]+)$", user.run("mcpx man --markdown"), re.MULTILINE)
    for name in [*names, "harness hook", "relay"]:
        yield from command_lines(user, name, [])


def record_settings(user: User) -> Iterator[str]:
    for setting in json.loads(user.run("mcpx settings --json")):
        yield f"{setting['key']} {setting['variable']}"


def record_routes(user: User) -> list[str]:
    document = user.run('curl -sSf --unix-socket "$MCPX_STATE_DIR/daemon.sock" http://mcpx/v1/openapi.json')
    return user.run(f"python3 {probe('members.py')} --openapi", stdin=document).splitlines()


def record_examples(user: User) -> Iterator[str]:
    for command in (HERE / "examples.txt").read_text().splitlines():
        done = user.attempt(command)
        yield command
        yield f"  exit {done.returncode}"
        assert done.stdout, f"{command}: {done.stderr}"
        yield from (f"  {fact}" for fact in user.run(f"python3 {probe('members.py')}", stdin=done.stdout).splitlines())


def record_nix(user: User, source: Path) -> list[str]:
    evaluate = "nix-instantiate --store dummy:// --eval --strict --json"
    return list(json.loads(user.run(f"{evaluate} {probe('interface.nix')} --arg root {shlex.quote(str(source))}")))


def probe(name: str) -> str:
    return shlex.quote(str(PROBES / name))


def offer_tools(user: User, parameter: str) -> None:
    """Gives the stdio servers their tools. `echo` has one parameter, with this name."""
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "additionalProperties": False}
    others: list[Json] = [{"name": name, "inputSchema": {"type": "object"}} for name in ("fail", "hang")]
    others.append({"name": "raw", "inputSchema": {"type": "object", "properties": {"line": {"type": "string"}}}})
    user.write("home/tools.json", [{"name": "echo", "inputSchema": schema}, *others])


def log_in(user: User) -> None:
    command = ["mcpx", "auth", "login", "--no-browser", "secure"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=user.env, cwd=user.root / "project", stdin=pipe, stderr=pipe, text=True
    ) as login:
        assert login.stderr
        address = next(line for line in login.stderr if line.startswith("http"))
        login.communicate(user.run(f"curl -so /dev/null -w '%{{redirect_url}}\\n' {shlex.quote(address.strip())}"))
    assert login.returncode == 0


def use_every_format(user: User) -> None:
    """Does what makes mcpx write each of its files. The tests in tests/e2e/released.rs expect these values."""
    server = '#!/bin/sh\nexec python3 -S "$HOME/fixture.py" --tools "$HOME/tools.json" "$@"\n'
    user.write("bin/sample-server", server, 0o755)
    user.write("bin/sample-program", "#!/bin/sh\n", 0o755)
    (user.root / "home/fixture.py").symlink_to(FIXTURES / "server.py")
    endpoints = {"other": f"unix:{user.root}/other.sock"}
    user.write("home/.config/mcpx/config.json", CONFIG | {"daemon": {"endpoints": endpoints}})
    user.write("project/.mcpx.json", {"mcpServers": {"secure": {"url": "${ORIGIN}/mcp"}}})
    manifest = {"id": "greeter", "name": "Greeter", "version": "1.0.0", "runtime": "shell", "entry": "run.sh"}
    user.write("greeter/module.json", manifest | {"mcpx": {"disabled": True}})
    user.write("greeter/run.sh", "echo hello\n")

    user.run("mcpx install ../greeter")
    user.run('MCPX_REGISTRY_URL="$ORIGIN" mcpx install --accept com.example/hosted')
    user.run("mcpx harness install claude --mcp && mcpx harness install codex --mcp")
    user.run("mcpx auth token")
    offer_tools(user, "message")
    user.run("mcpx ls && mcpx stop")
    offer_tools(user, "text")
    user.run("mcpx refresh")
    user.run("mcpx call local.echo text=one && mcpx call local.echo text=two && ! mcpx call local.fail")
    user.run("mcpx call --session one stateful.echo")
    user.run("""mcpx exec 'await artifact("note.md", "kept")'""")
    user.run("mcpx trust", "project")
    log_in(user)
    # The plugin is large and is no stored format, so it is installed outside the sample.
    user.run('HOME="$PWD/../run" MCPX_STATE_DIR="$PWD/../run/state" mcpx harness install opencode')
    plugin = next((user.root / "run").rglob("core/plugin.ts")).parent.parent
    user.run(f"""bun {probe("opencode.mjs")} {plugin} mcpx_daemon_select '{{"name": "other"}}'""", "project")
    user.run("mcpx stop")


def with_placeholders(user: User, text: str) -> str:
    """Replaces what differs from run to run. The secrets become the ones that a new OAuth fixture accepts."""
    client, secret = list(oauth.clients.items())[-1]
    replacements = {
        hashlib.sha256(f"{user.origin}/mcp".encode()).hexdigest()[:32]: "@URL_HASH@",
        hashlib.sha256(f"{user.root}/project".encode()).hexdigest()[:32]: "@PROJECT_HASH@",
        str(user.root): "@ROOT@",
        user.origin: "@ORIGIN@",
        f'"{client}"': '"known"',
        secret: "hunter-known",
        **dict.fromkeys(oauth.access_tokens, "hunter-pinned-access"),
        **dict.fromkeys(oauth.refresh_tokens, "hunter-pinned-refresh"),
    }
    for old, new in replacements.items():
        text = text.replace(old, new)
    # Sessions and access tokens expire, so a recent time in seconds becomes the time of the test.
    return re.sub(r"\b\d{10}\b", lambda found: "@NOW@" if abs(int(found[0]) - time.time()) < 600 else found[0], text)


def record_files(user: User) -> str:
    files: Json = {}
    for path in sorted(user.root.rglob("*")):
        name = str(path.relative_to(user.root))
        if not path.is_file() or path.is_symlink() or name.startswith("run/") or TRANSIENT.search(name):
            continue
        entry: Json = {"mode": f"{path.stat().st_mode & 0o777:o}"}
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                entry["sql"] = [with_placeholders(user, statement) for statement in database.iterdump()]
        else:
            entry["text"] = with_placeholders(user, path.read_text())
        files[with_placeholders(user, name)] = entry
    return json.dumps(files, indent=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the folder to write: the release's commit or version")
    parser.add_argument("binary", type=Path, help="the release's mcpx")
    parser.add_argument("source", type=Path, help="the release's source")
    options = parser.parse_args()
    mock = oauth.Server(("127.0.0.1", 0), Mock)
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        user = User(Path(root).resolve(), f"http://127.0.0.1:{mock.server_port}")
        INSTALLED.mkdir()
        (INSTALLED / "mcpx").symlink_to(options.binary.resolve())
        try:
            recorded = {
                "commands.txt": list(record_commands(user)),
                "settings.txt": list(record_settings(user)),
                "globals.js.txt": user.run(f"mcpx run --runtime embedded {probe('globals.js')}").splitlines(),
                "globals.py.txt": user.run(f"mcpx run {probe('globals.py')}").splitlines(),
                "routes.txt": record_routes(user),
                "nix.txt": record_nix(user, options.source.resolve()),
            }
            user.run("mcpx stop")
            use_every_format(user)
            recorded["files.json"] = [record_files(user)]
            recorded["examples.txt"] = list(record_examples(user))
        finally:
            user.attempt("mcpx stop")
            shutil.rmtree(INSTALLED)
    (HERE / options.name).mkdir(exist_ok=True)
    for name, lines in recorded.items():
        (HERE / options.name / name).write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()

"""The user under test: a home, two repositories, a small state directory, and a server of each source and scope."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from upstream import PARAMETERS, Json

HERE = Path(__file__).resolve().parent
# Anything that takes more seconds than this has hung. No timeout of the campaign's config is above ten seconds.
HANG_TIMEOUT = 120
PORTS = {"http": 7001, "sse": 7002, "api": 7003}
PROTECTED_PORT = 7004
STDIO_SCOPES = ["global", "repo", "worktree", "cwd", "session", "parent-session", "pid", "call"]
SCOPES = {f"by_{scope.replace('-', '_')}": scope for scope in STDIO_SCOPES} | {
    "exclusive": "global",
    "stubborn": "worktree",
    "warm": "session",
    "project": "worktree",
    "module": "global",
    "http": "session",
    "sse": "repo",
    "oauth": "global",
    "api": "call",
    "program": "call",
}


@dataclass(frozen=True)
class Place:
    cwd: str
    worktree: str
    repo: str


PLACES = [Place("a", "a", "a"), Place("a/sub", "a", "a"), Place("a2", "a2", "a"), Place("b", "b", "b")]


def eventually(is_done: Callable[[], object]) -> bool:
    deadline = time.monotonic() + HANG_TIMEOUT
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


class World:
    def __init__(self, mcpx: str, root: Path) -> None:
        self.mcpx, self.root, self.state = mcpx, root, root / "state"
        self.socket = self.state / "daemon.sock"
        # The campaign rewrites `config`. mcpx edits `user_file` and `project_file`.
        self.config = root / "home/.mcpx.json"
        self.user_file, self.project_file = root / "home/.config/mcpx/config.json", root / "b/.mcpx.json"
        self.remotes: dict[str, subprocess.Popen[bytes]] = {}
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": f"{root}/home",
            "TMPDIR": f"{root}/tmp",
            "XDG_RUNTIME_DIR": f"{root}/run",
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent",
            "MCPX_STATE_DIR": str(self.state),
            "MCPX_SYSTEM_CONFIG": f"{root}/none.json",
            "MCPX_AUTH_KEYRING": "false",
        }

    def build(self) -> None:
        for name in ("a/sub", "b", "babbling", "deserting", "run", "state", "tmp"):
            (self.root / name).mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,nr_inodes=2000", "state", self.state], check=True)
        for args in ("a init", "b init", "a commit --allow-empty -m first", "a worktree add ../a2"):
            git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", *args.split()]
            subprocess.run(git, cwd=self.root, env=self.env, check=True, capture_output=True)
        (self.root / "ledger").touch()
        self.write(self.config, self.servers())
        pool = {"callTimeout": "5s", "startTimeout": "10s", "idleTimeout": "3s", "pingAfter": "1s", "max": 8}
        pool["hangTimeout"] = "3s"
        self.write(self.user_file, {"pool": pool, "mcpServers": {}})
        parameters = [{"name": name, "in": "query", "schema": schema} for name, schema in PARAMETERS.items()]
        paths = {"/work": {"get": {"operationId": "work", "parameters": parameters}}}
        self.write(self.root / "home/spec.json", {"openapi": "3.1.0", "info": {"title": "api"}, "paths": paths})
        module = self.root / "home/.ai/modules/module"
        self.write(module / "module.json", {"id": "module", "name": "module", "runtime": "shell", "entry": "run.sh"})
        (module / "run.sh").write_text(f"exec {shlex.join(self.command('module', 'stdio'))}\n")
        for worktree in ("a", "a2", "b"):
            self.write(self.root / worktree / ".mcpx.json", {"mcpServers": {"project": self.entry("project")}})
        for repo in ("a", "b"):
            self.run_ok("trust", cwd=repo)
        for name in PORTS:
            self.start_remote(name)

    def command(self, name: str, mode: str) -> list[str]:
        return [sys.executable, "-IS", str(HERE / "upstream.py"), str(self.root), name, mode]

    def entry(self, name: str, mode: str = "stdio", **options: object) -> Json:
        command, *args = self.command(name, mode)
        return {"command": command, "args": args, "mcpx": {"scope": SCOPES[name], **options}}

    def servers(self, edition: int = 0, spares: int = 1) -> Json:
        """Returns a config. Each edition defines the stdio servers differently."""
        servers = {name: self.entry(name) for name in SCOPES if name.startswith("by_")}
        servers["exclusive"] = self.entry("exclusive", sharing="exclusive")
        servers["stubborn"] = self.entry("stubborn", "stubborn")
        servers["warm"] = self.entry("warm", min=spares)
        for entry in servers.values():
            entry["env"] = {"EDITION": str(edition)}
        servers["warm"]["env"] |= {"SCRATCH": "{{tmpdir}}", "PORT": "{{port}}", "SPARES": str(spares)}
        for name, path in (("http", "mcp"), ("sse", "sse")):
            url = f"http://127.0.0.1:{PORTS[name]}/{path}"
            servers[name] = {"type": name, "url": url, "mcpx": {"scope": SCOPES[name]}}
        # Only `nuisances.py` calls these.
        servers["heavy"] = {**self.entry("by_global"), "args": self.command("heavy", "stdio")[1:]}
        servers["malformed"] = {"command": "true", "args": "-y foo"}
        servers["oauth"] = {"url": f"http://127.0.0.1:{PROTECTED_PORT}/mcp"}
        command, *args = self.command("program", "program")
        tool = {"name": "work", "params": [{"name": name, **schema} for name, schema in PARAMETERS.items()]}
        return {
            "mcpServers": servers,
            "apis": {"api": {"spec": "spec.json", "baseUrl": f"http://127.0.0.1:{PORTS['api']}"}},
            "adapters": {"program": {"command": command, "args": args, "tools": [tool]}},
        }

    def write(self, path: Path, content: Json) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.root / "draft").write_text(json.dumps(content, indent=1))
        (self.root / "draft").replace(path)

    def start_remote(self, name: str) -> None:
        """Starts a server that listens on a port, unless it runs."""
        if name not in self.remotes or self.remotes[name].poll() is not None:
            command = [sys.executable, "-BS", str(HERE / "remote.py"), str(self.root), name, str(PORTS[name])]
            server = self.remotes[name] = subprocess.Popen(command, stdout=PIPE)
            assert server.stdout
            with server.stdout:
                server.stdout.readline()

    def spawn(
        self, args: list[str], cwd: str = "a", env: dict[str, str] | None = None, stdin: int = DEVNULL
    ) -> subprocess.Popen[str]:
        command, env = [self.mcpx, *args], self.env | (env or {})
        return subprocess.Popen(
            command, cwd=self.root / cwd, env=env, stdin=stdin, stdout=PIPE, stderr=PIPE, errors="replace"
        )

    def run(self, *args: str, cwd: str = "a") -> subprocess.CompletedProcess[str]:
        process = self.spawn(list(args), cwd)
        stdout, stderr = process.communicate(timeout=HANG_TIMEOUT)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def run_ok(self, *args: str, cwd: str = "a") -> str:
        done = self.run(*args, cwd=cwd)
        assert done.returncode == 0, done
        return done.stdout

    def ledger(self) -> list[Json]:
        return [json.loads(line) for line in (self.root / "ledger").read_text().splitlines()]

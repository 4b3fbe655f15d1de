"""Claude Code and Codex, each with a scratch home, dummy credentials, and only the scripted model to talk to."""

import contextlib
import json
import os
import re
import select
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from model import PATIENCE, Agent, Json, new_agent, serve

HERE = Path(__file__).resolve().parent
MODEL = serve()


def pid_in(output: str) -> int:
    """Of the fixture's `whoami`."""
    found = re.search(r'"pid\\*": ?(\d+)', output)
    assert found, output
    return int(found[1])


class Harness(ABC):
    name: str
    tells_subagents_apart: bool

    def __init__(self, binary: Path, root: Path) -> None:
        self.binary, self.home, self.project, self.log = binary, root / "home", root / "project", root / "log"
        self.has_sandbox = self.has_gateway = False
        self.env = {
            "PATH": os.pathsep.join([str(binary.parent), str(HERE / "node_modules/.bin"), os.environ["PATH"]]),
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "XDG_RUNTIME_DIR": str(root / "run"),
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent",
            "MCPX_STATE_DIR": str(root / "state"),
            "MCPX_SYSTEM_CONFIG": str(root / "none.json"),
        }
        for name in "project", "run", "tmp":
            (root / name).mkdir()
        fixture = {"command": sys.executable, "args": ["-S", str(HERE.parent / "fixtures/server.py")]}
        scopes = {"plain": "global", "own": "session", "family": "parent-session"}
        servers = {name: fixture | {"mcpx": {"scope": scope}} for name, scope in scopes.items()}
        self.write(".config/mcpx/config.json", json.dumps({"mcpServers": servers}))
        subprocess.run(["git", "init", "--quiet"], env=self.env, cwd=self.project, check=True)

    @classmethod
    @contextlib.contextmanager
    def at_home(cls, binary: Path) -> Iterator[Self]:
        # Codex's sandbox may write to /tmp, as it may not to a real home.
        with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
            harness = cls(binary, Path(root))
            harness.log.touch()
            try:
                yield harness
            except BaseException:
                print(harness.log.read_text(), file=sys.stderr)
                raise
            finally:
                harness.mcpx("stop")

    def write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def mcpx(self, *args: str) -> str:
        return subprocess.check_output([self.binary, *args], env=self.env, cwd=self.project, text=True)

    def install(self, *flags: str, sandbox: bool = False) -> None:
        self.has_sandbox, self.has_gateway = sandbox, "--mcp" in flags
        self.configure()
        self.mcpx("harness", "install", self.name, *flags)

    @contextlib.contextmanager
    def session(self) -> Iterator[Agent]:
        agent = new_agent()
        with self.log.open("a") as log:
            command = self.command(agent.prompt)
            process = subprocess.Popen(
                command, env=self.env, cwd=self.project, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def watch() -> None:
            process.wait()
            agent.requests.put(None)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield agent
            agent.finish()
            assert process.wait(PATIENCE) == 0
        finally:
            process.terminate()
            process.wait(PATIENCE)

    def add_own_server(self, name: str) -> None:
        """Adds the fixture to the harness itself, with the harness's own command."""
        scope = ["--scope", "user"] if self.name == "claude" else []
        server = [sys.executable, "-S", str(HERE.parent / "fixtures/server.py"), name]
        command = [self.name, "mcp", "add", *scope, name, "--", *server]
        subprocess.run(command, env=self.env, cwd=self.project, check=True, capture_output=True)

    def loads(self, server: str) -> bool:
        """Whether the harness's own listing has this server, and does not call it disabled."""
        listing = subprocess.check_output([self.name, "mcp", "list"], env=self.env, cwd=self.project, text=True)
        return any(line.startswith(server) and "disabled" not in line for line in listing.splitlines())

    def is_taught(self, agent: Agent, *more: str) -> None:
        told = json.dumps(agent.request())
        for text in "## MCP tools: mcpx", "- mcpx: ", *more:
            assert told.count(text) == 1, f"{text!r} is given {told.count(text)} times"

    def awaits_end_of(self, *pids: int) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
                assert select.select([process], [], [], PATIENCE)[0], f"{pid} is left:\n{self.mcpx('status')}"

    @abstractmethod
    def configure(self) -> None:
        """Writes the user's own settings."""

    @abstractmethod
    def command(self, prompt: str) -> list[str]: ...

    @abstractmethod
    def by_command(self, agent: Agent, tool: str) -> str: ...

    @abstractmethod
    def by_gateway(self, agent: Agent, tool: str) -> str: ...

    @abstractmethod
    def subagent(self, parent: Agent) -> Agent: ...


class Claude(Harness):
    name, tells_subagents_apart = "claude", False

    def configure(self) -> None:
        self.env |= {"ANTHROPIC_BASE_URL": MODEL, "ANTHROPIC_API_KEY": "dummy", "ENABLE_TOOL_SEARCH": "false"}
        for name in "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER":
            self.env[name] = "1"
        settings: Json = {
            "permissions": {"allow": ["Bash(mcpx *)", "mcp__mcpx"]},
            "sandbox": {"enabled": self.has_sandbox, "failIfUnavailable": True},
            "enabledMcpjsonServers": ["mcpx"],
        }
        self.write(".claude/settings.json", json.dumps(settings))

    def command(self, prompt: str) -> list[str]:
        return ["claude", "--print", prompt, "--permission-mode", "default"]

    def by_command(self, agent: Agent, tool: str) -> str:
        return agent.use("Bash", {"command": f"mcpx call {tool}"})

    def by_gateway(self, agent: Agent, tool: str) -> str:
        return agent.use("mcp__mcpx__mcpx_call", {"tool": tool})

    def subagent(self, parent: Agent) -> Agent:
        agent = new_agent()
        parent.begin("Agent", {"description": "Help", "prompt": agent.prompt, "subagent_type": "general-purpose"})
        return agent


class Codex(Harness):
    name, tells_subagents_apart = "codex", True

    def configure(self) -> None:
        config = (HERE / "codex.toml").read_text()
        self.write(".codex/config.toml", config.replace("$MODEL", MODEL).replace("$PROJECT", str(self.project)))
        # Its commands run in a login shell, which has lost the PATH.
        self.write(".profile", f"PATH='{self.env['PATH']}'\n")

    def command(self, prompt: str) -> list[str]:
        # Each stands for a prompt that the user would answer: to trust the hook, and to allow the gateway's tools.
        flags = ["--dangerously-bypass-hook-trust"]
        if self.has_gateway:
            flags += ["-cmcp_servers.mcpx.default_tools_approval_mode=approve", "-cmcp_servers.mcpx.required=true"]
        return ["codex", "exec", *flags, *([] if self.has_sandbox else ["--sandbox=danger-full-access"]), prompt]

    def by_command(self, agent: Agent, tool: str) -> str:
        return agent.use("exec_command", {"cmd": f"mcpx call {tool}", "yield_time_ms": 30000})

    def by_gateway(self, agent: Agent, tool: str) -> str:
        return agent.use("mcpx_call", {"tool": tool}, "mcp__mcpx")

    def subagent(self, parent: Agent) -> Agent:
        agent = new_agent()
        parent.use("spawn_agent", {"message": agent.prompt}, "multi_agent_v1")
        return agent

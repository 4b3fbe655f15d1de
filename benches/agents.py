"""Two stand-ins for a model. Each keeps every text that the model would have in its context."""

import json
import re
import subprocess
from pathlib import Path

from rig import BENCHES, Direct, Home, Json


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def definitions(name: str, server: Direct) -> str:
    """What a host tells its model about a server: the instructions, and three parts of each tool."""
    keys = ["name", "description", "inputSchema"]
    tools = [{key: tool.get(key) for key in keys} for tool in server.request("tools/list", {})["tools"]]
    return server.instructions + compact([{**tool, "name": f"{name}__{tool['name']}"} for tool in tools])


def attach(entry: Json, sandbox: Home) -> Direct:
    server = Direct([entry["command"], *entry["args"]], sandbox.env() | entry.get("env", {}), entry.get("cwd"))
    server.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    return server


class Agent:
    def __init__(self, sandbox: Home, site: str) -> None:
        self.sandbox, self.site, self.shop = sandbox, site, sandbox.path / "shop"
        self.context: list[str] = []


class DirectAgent(Agent):
    """Has the servers attached to its host."""

    def __init__(self, sandbox: Home, site: str, entries: dict[str, Json]) -> None:
        super().__init__(sandbox, site)
        self.servers = {name: attach(entry, sandbox) for name, entry in entries.items()}
        self.context += [definitions(name, server) for name, server in self.servers.items()]

    def call(self, tool: str, **args: object) -> str:
        """The model reads the result's text, and not its structured copy as well."""
        server, name = tool.split(".")
        result = self.servers[server].request("tools/call", {"name": name, "arguments": args})
        text = "\n".join(block["text"] for block in result["content"])
        assert not result.get("isError"), text
        self.context += [tool + compact(args), text]
        return text

    def close(self) -> None:
        for server in self.servers.values():
            server.close()


class ShellAgent(Agent):
    """Has a shell, and has read mcpx's guidance and all of its skill."""

    def __init__(self, sandbox: Home, site: str, mcpx: str) -> None:
        super().__init__(sandbox, site)
        self.context += [(BENCHES.parent / "src/harness" / name).read_text() for name in ("guidance.md", "skill.md")]
        self.outputs: list[str] = []
        env = sandbox.env()
        self.env = env | {"PATH": f"{Path(mcpx).parent}:{env['PATH']}", "MCPX_SESSION": "bench"}

    def run(self, command: str) -> str:
        """If no earlier output has shown a tool that the command uses, the agent first lists that server."""
        for tool in re.findall(r"\b(?:files|memory|browser|git|time|db)\.[a-z]+_\w+", command):
            if not any(tool in output for output in self.outputs):
                assert tool in self.run(f"mcpx ls {tool.split('.')[0]}")
        done = subprocess.run(["bash", "-c", command], env=self.env, cwd=self.shop, capture_output=True, text=True)
        output = done.stdout + done.stderr
        assert done.returncode == 0, output
        self.context += [command, output]
        self.outputs.append(output)
        return output

    def search(self, *needs: str) -> None:
        for need in needs:
            self.run(f"mcpx search --brief {need}")

    def call(self, words: str) -> str:
        return self.run(f"mcpx call --brief {words}")

    def exec(self, code: str) -> str:
        return self.run(f"mcpx exec --brief - <<'EOF'\n{code}\nEOF")

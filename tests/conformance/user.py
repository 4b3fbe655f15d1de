"""A user of mcpx with one server, in a home of their own."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PIPE = subprocess.PIPE


class User:
    def __init__(self, binary: str, home: Path) -> None:
        self.binary, self.home = binary, home

    def start(self, *args: str) -> subprocess.Popen[str]:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_RUNTIME_DIR": str(self.home),
            "MCPX_SYSTEM_CONFIG": str(self.home / "none.json"),
            "MCPX_AUTH_KEYRING": "false",
            "MCPX_DISCOVERY_WAIT": "60s",
        }
        command = [self.binary, *args]
        return subprocess.Popen(command, env=env, cwd=self.home, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)

    def run(self, *args: str) -> Any:
        """The command's JSON output, which may be an error."""
        stdout, stderr = self.start("--json", *args).communicate()
        print("mcpx", *args, "=>", stdout, stderr)
        return json.loads(stdout)


@contextlib.contextmanager
def user_of(binary: str, server: dict[str, Any]) -> Iterator[User]:
    with tempfile.TemporaryDirectory() as home:
        user = User(binary, Path(home))
        config = user.home / ".config/mcpx/config.json"
        config.parent.mkdir(parents=True)
        config.write_text(json.dumps({"mcpServers": {"it": server}}))
        try:
            yield user
        finally:
            user.start("stop").communicate()

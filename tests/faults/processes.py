"""The processes of the campaign's own pid namespace."""

import os
from contextlib import suppress
from pathlib import Path


def commands() -> dict[int, list[str]]:
    """Returns each process's arguments. A zombie has none."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            found[int(pid)] = Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]
    return found


def daemons() -> list[int]:
    return [pid for pid, args in commands().items() if args[1:2] == ["daemon"]]


def servers() -> list[int]:
    return [pid for pid, args in commands().items() if any(arg.endswith(("upstream.py", "remote.py")) for arg in args)]


def send(pids: list[int], signal: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal)


def descriptors(pid: int) -> list[str]:
    """Returns the process's open files, by path or by kind."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append(os.readlink(link).split(":[")[0])
    return found

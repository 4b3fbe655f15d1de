"""The checks that run after the faults have ended."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import processes
from callers import Caller
from verdict import Violation, describe
from world import SCOPES, World, eventually

KEPT_IN_STATE = [
    "*-[12].db",
    "*-[12].db-journal",
    "calls-1",
    "calls-1/*.jsonl",
    "daemon.log",
    "daemon.log.1",
    "daemon.sock.*",
    "trust.json",
    "logins/?*.json",
]


def recovery(callers: list[Caller]) -> Iterator[Violation]:
    """Every server answers each of these callers, though it may first report a loss or wait out its backoff."""

    def unanswered(caller: Caller) -> list[str]:
        last = dict.fromkeys(SCOPES, "")

        def try_the_rest() -> bool:
            for server in list(last):
                [call] = caller.call([server])
                last[server] = describe(call)
                if call.answer is not None:
                    del last[server]
            return not last

        eventually(try_the_rest)
        caller.disconnect()
        return list(last.values())

    with ThreadPoolExecutor(len(callers)) as threads:
        yield from (("recovery", output) for left in threads.map(unanswered, callers) for output in left)


def losses(world: World, added: dict[str, list[str]]) -> Iterator[Violation]:
    for cwd, file in (("a", world.user_file), ("b", world.project_file)):
        if missing := set(added[cwd]) - set(json.loads(file.read_text())["mcpServers"]):
            yield "config kept", f"{file} lacks {missing}"
        if "untrusted" in (output := world.run("--json", "types", "project", cwd=cwd).stdout):
            yield "trust kept", output
    if not json.loads(output := world.run_ok("--json", "auth", "status", "oauth"))[0]["loggedIn"]:
        yield "login kept", output


def rest(world: World) -> Iterator[Violation]:
    """With no spare instances configured, every instance stops when idle, and only the daemon's reaper is left."""
    world.write(world.config, world.servers(spares=0))
    world.run("types", "warm")

    def left() -> list[object]:
        instances = json.loads(world.run_ok("--json", "status"))["instances"]
        running = other_processes(world)
        return [*instances, *running.values()] if instances or len(running) > 2 else []

    if not eventually(lambda: not left()):
        yield "no process left", f"at rest: {left()}"


def descriptors() -> Counter[str]:
    """Counts the daemon's open files. Its databases are left out, because it opens them only on first use."""
    held = [name for pid in processes.daemons() for name in processes.descriptors(pid)]
    return Counter(held) - Counter({name for name in held if ".db" in name})


def other_processes(world: World) -> dict[int, list[str]]:
    own = {1, os.getpid(), *(server.pid for server in world.remotes.values())}
    return {pid: args for pid, args in processes.commands().items() if pid not in own}


def stop(world: World) -> Iterator[Violation]:
    world.run_ok("stop")
    if not eventually(lambda: not other_processes(world)):
        yield "no process left", f"after stop: {other_processes(world)}"


def corrupt_caches(world: World, random: Random) -> None:
    for path in world.state.glob("*.db"):
        path.write_bytes(random.randbytes(20_000))


def check_caches(world: World) -> Iterator[Violation]:
    for name in ("catalogs-2", "history-1", "shapes-1", "stats-1"):
        try:
            with closing(sqlite3.connect(f"file:{world.state}/{name}.db?mode=rw", uri=True)) as database:
                [(output,), *_] = database.execute("PRAGMA integrity_check")
        except sqlite3.Error as cause:
            output = str(cause)
        if output != "ok":
            yield "cache rebuilt", f"{name}: {output}"


def check_cached_tools(world: World) -> Iterator[Violation]:
    """A new daemon must take the tools from its cache. `by_call` starts for each call, so it has been cached."""
    before = len(world.ledger())
    if "work(" not in world.run_ok("types", "by_call") or world.ledger()[before:]:
        yield "cache rebuilt", f"a listing needed {world.ledger()[before:]}"
    yield from stop(world)


def files(world: World) -> Iterator[Violation]:
    kept = {path for pattern in [*KEPT_IN_STATE, "logins", "tmp"] for path in world.state.glob(pattern)}
    found = [*world.state.rglob("*"), *world.root.glob("tmp/*"), *world.root.glob("run/*"), *world.root.rglob(".tmp*")]
    yield from (("no file left", str(path)) for path in set(found) - kept)

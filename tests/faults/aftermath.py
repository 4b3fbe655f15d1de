"""What must hold once the faults have ended."""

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
from verdict import Breach, describe
from world import SCOPES, World, eventually

KEPT_IN_STATE = [
    "*-1.db",
    "*-1.db-journal",
    "daemon.log",
    "daemon.log.1",
    "daemon.sock.*",
    "trust.json",
    "logins/?*.json",
]


def recovery(callers: list[Caller]) -> Iterator[Breach]:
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
        caller.leave()
        return list(last.values())

    with ThreadPoolExecutor(len(callers)) as threads:
        yield from (("recovery", said) for left in threads.map(unanswered, callers) for said in left)


def losses(world: World, added: dict[str, list[str]]) -> Iterator[Breach]:
    for cwd, file in (("a", world.user_file), ("b", world.project_file)):
        if missing := set(added[cwd]) - set(json.loads(file.read_text())["mcpServers"]):
            yield "config kept", f"{file} lacks {missing}"
        if "untrusted" in (said := world.run("--json", "types", "project", cwd=cwd).stdout):
            yield "trust kept", said
    if not json.loads(said := world.must("--json", "auth", "status", "oauth"))[0]["loggedIn"]:
        yield "login kept", said


def rest(world: World) -> Iterator[Breach]:
    """With no spare asked for, every instance idles out, and the daemon has only its reaper."""
    world.write(world.config, world.servers(spares=0))
    world.run("types", "warm")

    def left() -> list[object]:
        instances = json.loads(world.must("--json", "status"))["instances"]
        running = strangers(world)
        return [*instances, *running.values()] if instances or len(running) > 2 else []

    if not eventually(lambda: not left()):
        yield "no process left", f"at rest: {left()}"


def descriptors() -> Counter[str]:
    """The daemon's, but for its databases, which it opens when it first needs them."""
    held = [name for pid in processes.daemons() for name in processes.descriptors(pid)]
    return Counter(held) - Counter({name for name in held if "-1.db" in name})


def strangers(world: World) -> dict[int, list[str]]:
    own = {1, os.getpid(), *(server.pid for server in world.remotes.values())}
    return {pid: args for pid, args in processes.commands().items() if pid not in own}


def stop(world: World) -> Iterator[Breach]:
    world.must("stop")
    if not eventually(lambda: not strangers(world)):
        yield "no process left", f"after stop: {strangers(world)}"


def ruin_caches(world: World, random: Random) -> None:
    for path in world.state.glob("*.db"):
        path.write_bytes(random.randbytes(20_000))


def sound_caches(world: World) -> Iterator[Breach]:
    for name in ("catalogs", "history", "shapes", "stats"):
        try:
            with closing(sqlite3.connect(f"file:{world.state}/{name}-1.db?mode=rw", uri=True)) as database:
                [(said,), *_] = database.execute("PRAGMA integrity_check")
        except sqlite3.Error as cause:
            said = str(cause)
        if said != "ok":
            yield "cache rebuilt", f"{name}: {said}"


def remembered(world: World) -> Iterator[Breach]:
    """A new daemon knows the tools without asking. This server starts for each call, and is listed then."""
    before = len(world.ledger())
    if "work(" not in world.must("types", "by_call") or world.ledger()[before:]:
        yield "cache rebuilt", f"a listing needed {world.ledger()[before:]}"
    yield from stop(world)


def files(world: World) -> Iterator[Breach]:
    kept = {path for pattern in [*KEPT_IN_STATE, "logins", "tmp"] for path in world.state.glob(pattern)}
    found = [*world.state.rglob("*"), *world.root.glob("tmp/*"), *world.root.glob("run/*"), *world.root.rglob(".tmp*")]
    yield from (("no file left", str(path)) for path in set(found) - kept)

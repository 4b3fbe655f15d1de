"""The faults, grouped in tracks. The tracks run in parallel, and each runs its faults in a seeded order."""

import os
import signal
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from random import Random

import processes
import protected
from callers import SIGNALS, Caller
from nuisances import Nuisances
from world import PORTS, SCOPES, World, eventually

Fault = Callable[[Random], object]


class Faults:
    def __init__(self, world: World, callers: list[Caller]) -> None:
        self.world, self.callers = world, callers
        self.done: Counter[str] = Counter()
        # The names that `servers add` said it had added, by the directory that it ran in.
        self.added: dict[str, list[str]] = {"a": [], "b": []}
        self.panics: set[str] = set()
        self.nuisances = Nuisances(world)
        # Each track has its longest pause before a fault, in seconds, and its faults.
        self.tracks: dict[str, tuple[float, list[Fault]]] = {
            "servers": (1, [self.kill_servers, self.freeze_servers, self.babble, self.kill_remote]),
            "hangs": (3, [self.hang_servers, self.desert]),
            "nuisances": (2, self.nuisances.all()),
            "config": (4, [self.change_definitions, self.tear_config]),
            "edits": (1, [self.add_server, self.restart_server, self.stop_session]),
            "callers": (2, [self.interrupt_callers]),
            "tokens": (3, [self.expire_tokens]),
            "state": (3, [self.fill_blocks, self.fill_inodes, self.damage_caches, self.lock_databases]),
            "daemon": (4, [self.kill_daemon, self.stop_daemon, self.end_daemon, self.freeze_daemon, self.lose_socket]),
        }

    def play(self, track: str, seed: int, over: threading.Event) -> None:
        """Runs the track's faults until `over` is set, and each of them at least once."""
        random, (pause, faults) = Random(f"{seed} {track}"), self.tracks[track]
        while not over.is_set():
            for fault in random.sample(faults, len(faults)):
                time.sleep(random.uniform(pause / 4, pause))
                if over.is_set() and self.done[fault.__name__]:
                    continue
                fault(Random(random.random()))
                self.done[fault.__name__] += 1
                self.look_for_panics()

    def look_for_panics(self) -> None:
        """Runs after every fault, because the log is rotated often."""
        for path in self.world.state.glob("daemon.log*"):
            with suppress(FileNotFoundError):
                if (at := (log := path.read_bytes()).find(b"panicked at")) >= 0:
                    self.panics.add(log[at : at + 200].decode(errors="replace"))

    def kill_servers(self, random: Random) -> None:
        processes.send(some(random, self.local_servers()), signal.SIGKILL)

    def hang_servers(self, random: Random) -> None:
        """Freezes servers for good. Only the daemon can get rid of them."""
        processes.send(some(random, self.local_servers()), signal.SIGSTOP)

    def local_servers(self) -> list[int]:
        remotes = {server.pid for server in self.world.remotes.values()}
        return [pid for pid in processes.servers() if pid not in remotes]

    def desert(self, random: Random) -> None:
        flag = self.world.root / "deserting" / random.choice([name for name in SCOPES if name.startswith("by_")])
        flag.touch()
        time.sleep(1)
        flag.unlink()

    def kill_remote(self, random: Random) -> None:
        name = random.choice(list(PORTS))
        self.world.remotes[name].kill()
        self.world.remotes[name].wait()
        time.sleep(random.random())
        self.world.start_remote(name)

    def freeze_servers(self, random: Random) -> None:
        with frozen(some(random, processes.servers())):
            time.sleep(random.choice([1, 6]))

    def babble(self, random: Random) -> None:
        flags = [self.world.root / "babbling" / name for name in random.sample(list(SCOPES), len(SCOPES) // 2)]
        for flag in flags:
            flag.touch()
        time.sleep(2)
        for flag in flags:
            flag.unlink()

    def change_definitions(self, random: Random) -> None:
        self.world.write(self.world.config, self.world.servers(edition=random.randrange(3)))

    def tear_config(self, random: Random) -> None:
        """Leaves the file half written for a moment, as an editor that writes in place does."""
        whole = self.world.config.read_bytes()
        self.world.config.write_bytes(whole[: random.choice([0, random.randrange(len(whole))])])
        time.sleep(random.uniform(0, 0.3))
        self.world.config.write_bytes(whole)

    def add_server(self, random: Random) -> None:
        name = f"added{random.randrange(1 << 32)}"
        for cwd, flags in (("a", []), ("b", ["--project"])):
            if self.world.run("servers", "add", name + cwd, *flags, "--", "true", cwd=cwd).returncode == 0:
                self.added[cwd].append(name + cwd)

    def restart_server(self, random: Random) -> None:
        self.world.run("restart", random.choice(list(SCOPES)))

    def stop_session(self, random: Random) -> None:
        self.world.run("session", "stop", f"s{random.randrange(6)}")

    def interrupt_callers(self, random: Random) -> None:
        for caller in random.sample(self.callers, max(1, len(self.callers) // 40)):
            caller.interrupt(random.choice(SIGNALS))

    def expire_tokens(self, _: Random) -> None:
        protected.expire()

    def fill_blocks(self, random: Random) -> None:
        """Fills the disk for three seconds, including any space that is freed in that time."""
        path, until = self.world.state / "filler", time.monotonic() + 3
        with path.open("wb", buffering=0) as filler:
            while time.monotonic() < until:
                try:
                    filler.write(bytes(1 << 20))
                except OSError:
                    time.sleep(0.05)
            self.add_server(random)
        path.unlink()

    def fill_inodes(self, random: Random) -> None:
        fillers = [self.world.state / f"filler{number}" for number in range(os.statvfs(self.world.state).f_ffree)]
        with suppress(OSError):
            for filler in fillers:
                filler.touch()
        self.add_server(random)
        time.sleep(1)
        for filler in fillers:
            filler.unlink(missing_ok=True)

    def damage_caches(self, random: Random) -> None:
        for path in sorted(self.world.state.glob("*.db*")):
            with suppress(OSError), path.open("r+b", buffering=0) as file:
                size = path.stat().st_size
                match random.choice(["remove", "empty", "cut", "scribble", "overwrite"]):
                    case "remove":
                        path.unlink()
                    case "empty":
                        file.truncate(0)
                    case "cut":
                        file.truncate(random.randint(0, size))
                    case "scribble":
                        for _ in range(20):
                            os.pwrite(file.fileno(), random.randbytes(16), random.randint(0, size))
                    case "overwrite":
                        file.write(random.randbytes(size))

    def lock_databases(self, _: Random) -> None:
        with ExitStack() as locks:
            for path in self.world.state.glob("*.db"):
                with suppress(sqlite3.Error):
                    database = sqlite3.connect(f"file:{path}?mode=rw", timeout=0.1, uri=True)
                    locks.enter_context(closing(database)).execute("BEGIN EXCLUSIVE")
            time.sleep(3)

    def kill_daemon(self, _: Random) -> None:
        eventually(processes.daemons)
        with frozen(daemons := processes.daemons()):
            protected.allow_refresh_again(self.world)
            processes.send(daemons, signal.SIGKILL)

    def stop_daemon(self, _: Random) -> None:
        self.world.run("stop")

    def end_daemon(self, _: Random) -> None:
        processes.send(processes.daemons(), signal.SIGTERM)

    def freeze_daemon(self, random: Random) -> None:
        with frozen(processes.daemons()):
            time.sleep(random.uniform(1, 6))

    def lose_socket(self, _: Random) -> None:
        self.world.socket.unlink(missing_ok=True)


def some(random: Random, pids: list[int]) -> list[int]:
    return random.sample(pids, (len(pids) + 7) // 8)


@contextmanager
def frozen(pids: list[int]) -> Iterator[None]:
    processes.send(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        processes.send(pids, signal.SIGCONT)

"""The steps of a campaign, and its report. `run.py` starts this program."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from random import Random

import aftermath
import protected
from callers import CALLER_TYPES, Call, Socket
from faults import Faults
from verdict import Violation, check_calls, describe, outcome, too_few_answers
from world import HANG_TIMEOUT, PLACES, World, eventually

# The other faults go on this long after the last daemon fault, so that leaks in the last daemon can show.
LAST_DAEMON_SECONDS = 5
MAX_SHOWN = 5


class Campaign:
    def __init__(self, world: World, seed: int, callers: int) -> None:
        self.world, self.seed = world, seed
        self.callers = [
            CALLER_TYPES[number % len(CALLER_TYPES)](world, f"c{number}", seed) for number in range(callers)
        ]
        # All commands have the campaign as their parent process. Only a socket caller can name another pid.
        self.parents = [subprocess.Popen(["sleep", "infinity"]) for _ in range(3)]
        for number, caller in enumerate(caller for caller in self.callers if isinstance(caller, Socket)):
            caller.pid = self.parents[number % len(self.parents)].pid
        self.faults = Faults(world, list(self.callers))
        self.most_busy = 0

    def calls(self) -> list[Call]:
        return [call for caller in self.callers for call in caller.calls]

    def hangs(self) -> list[Violation]:
        busy = [(caller, since) for caller in self.callers if (since := caller.busy_since)]
        self.most_busy = max(self.most_busy, len(busy))
        return [("no hang", describe(one.calls[-1])) for one, since in busy if time.monotonic() - since > HANG_TIMEOUT]

    def run_faults(self, seconds: int) -> Iterator[Violation]:
        end_daemon_faults, end_faults, end_calls = threading.Event(), threading.Event(), threading.Event()
        threads = ThreadPoolExecutor(len(self.callers) + len(self.faults.tracks))
        callers = [threads.submit(caller.keep_calling, end_calls) for caller in self.callers]
        tracks = {
            track: threads.submit(
                self.faults.play, track, self.seed, end_daemon_faults if track == "daemon" else end_faults
            )
            for track in self.faults.tracks
        }
        time.sleep(seconds)
        end_daemon_faults.set()
        tracks["daemon"].result()
        time.sleep(LAST_DAEMON_SECONDS)
        # A slow machine needs more time to collect enough answers.
        if not eventually(lambda: not too_few_answers(self.calls())):
            yield "enough answers", f"too few from {too_few_answers(self.calls())}"
        end_faults.set()
        for track in tracks.values():
            track.result()
        end_calls.set()
        for caller in callers:
            caller.result()
        for parent in self.parents:
            parent.kill()
            parent.wait()

    def recover(self, name: str) -> Iterator[Violation]:
        protected.expire()
        self.world.write(self.world.config, self.world.servers())
        newcomers = [way(self.world, f"{name}-{way.way}", self.seed) for way in CALLER_TYPES]
        for caller, place in zip(newcomers, PLACES, strict=True):
            caller.place = place
        self.callers += newcomers
        yield from aftermath.recovery(newcomers)
        yield from check_calls(
            [call for caller in newcomers for call in caller.calls], self.world.ledger(), self.world.root
        )
        yield from aftermath.rest(self.world)

    def steps(self, seconds: int) -> Iterator[Violation]:
        world = self.world
        world.build()
        protected.start(world)
        protected.log_in(world)
        yield from self.run_faults(seconds)
        self.report()
        yield from check_calls(self.calls(), world.ledger(), world.root)
        yield from self.faults.nuisances.violations
        yield from aftermath.losses(world, self.faults.added)
        (world.state / "catalogs-2.db").unlink(missing_ok=True)
        yield from self.recover("after")
        after_faults = aftermath.descriptors()
        yield from aftermath.stop(world)
        yield from aftermath.check_cached_tools(world)

        aftermath.corrupt_caches(world, Random(self.seed))
        yield from self.recover("fresh")
        if leaked := after_faults - aftermath.descriptors():
            yield "no descriptor left", f"beyond what a fresh daemon has: {dict(leaked)}"
        yield from aftermath.stop(world)
        yield from aftermath.check_caches(world)
        yield from aftermath.check_cached_tools(world)
        yield from aftermath.files(world)
        self.faults.look_for_panics()
        yield from (("no crash", panic) for panic in self.faults.panics)

    def report(self) -> None:
        calls = self.calls()
        print(f"{len(calls)} calls by {len(self.callers)} callers, up to {self.most_busy} of them waiting at once")
        for title, counts in (("outcomes", Counter(map(outcome, calls))), ("faults", self.faults.done)):
            print(f"{title}:", ", ".join(f"{name[:40]} {count}" for name, count in counts.most_common()))


def main(mcpx: str, seed: int, seconds: int, callers: int) -> bool:
    world = World(mcpx, Path(tempfile.mkdtemp(prefix="mcpx-faults-", dir="/tmp")))
    campaign, broken, began = Campaign(world, seed, callers), Counter[str](), time.monotonic()

    def report(violations: Iterator[Violation]) -> None:
        for invariant, how in violations:
            broken[invariant] += 1
            if broken[invariant] <= MAX_SHOWN:
                print(f"BROKEN {invariant}: {how[:2000]}")

    steps: Future[None] = ThreadPoolExecutor().submit(report, campaign.steps(seconds))
    while not steps.done() and not broken["no hang"]:
        report(iter(campaign.hangs()))
        time.sleep(0.2)
    if steps.done() and (cause := steps.exception()):
        sys.excepthook(type(cause), cause, cause.__traceback__)
        broken["every command works"] += 1
    print(f"seed {seed}, {time.monotonic() - began:.0f} s:", dict(broken) or "every invariant held")
    if broken:
        (world.root / "calls").write_text("".join(f"{describe(call)}\n" for call in campaign.calls()))
        subprocess.run(["cp", "-r", world.state, world.root / "last-state"], check=False)
        print(f"the calls, the ledger and the state are in {world.root}")
    else:
        subprocess.run(["umount", world.state], check=True)
        shutil.rmtree(world.root)
    return not broken


# `_exit` does not wait for threads that hang. Every other process ends with the pid namespace.
os._exit(0 if main(sys.argv[1], *map(int, sys.argv[2:])) else 1)

"""The course of a campaign, and its report. `run.py` starts it."""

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
from callers import WAYS, Call, Socket
from faults import Faults
from verdict import Breach, describe, judge, outcome, starved
from world import PATIENCE, PLACES, World, eventually

# How long the last daemon is left in peace under the other faults, so that it has had the chance to leak.
LAST_STRETCH = 5
SHOWN = 5


class Campaign:
    def __init__(self, world: World, seed: int, callers: int) -> None:
        self.world, self.seed = world, seed
        self.callers = [WAYS[number % len(WAYS)](world, f"c{number}", seed) for number in range(callers)]
        # A command's pid scope is the campaign's, as its parent. On the socket, a caller can name another.
        self.parents = [subprocess.Popen(["sleep", "infinity"]) for _ in range(3)]
        for number, caller in enumerate(caller for caller in self.callers if isinstance(caller, Socket)):
            caller.pid = self.parents[number % len(self.parents)].pid
        self.faults = Faults(world, list(self.callers))
        self.most_busy = 0

    def calls(self) -> list[Call]:
        return [call for caller in self.callers for call in caller.calls]

    def hangs(self) -> list[Breach]:
        busy = [(caller, since) for caller in self.callers if (since := caller.busy_since)]
        self.most_busy = max(self.most_busy, len(busy))
        return [("no hang", describe(one.calls[-1])) for one, since in busy if time.monotonic() - since > PATIENCE]

    def storm(self, seconds: int) -> Iterator[Breach]:
        spare_daemon, end_faults, end_calls = threading.Event(), threading.Event(), threading.Event()
        threads = ThreadPoolExecutor(len(self.callers) + len(self.faults.tracks))
        callers = [threads.submit(caller.keep_calling, end_calls) for caller in self.callers]
        tracks = {
            track: threads.submit(self.faults.play, track, self.seed, spare_daemon if track == "daemon" else end_faults)
            for track in self.faults.tracks
        }
        time.sleep(seconds)
        spare_daemon.set()
        tracks["daemon"].result()
        time.sleep(LAST_STRETCH)
        # A slow machine takes longer over the same work.
        if not eventually(lambda: not starved(self.calls())):
            yield "enough answers", f"too few from {starved(self.calls())}"
        end_faults.set()
        for track in tracks.values():
            track.result()
        end_calls.set()
        for caller in callers:
            caller.result()
        for parent in self.parents:
            parent.kill()
            parent.wait()

    def recover(self, name: str) -> Iterator[Breach]:
        protected.expire()
        self.world.write(self.world.config, self.world.servers())
        newcomers = [way(self.world, f"{name}-{way.way}", self.seed) for way in WAYS]
        for caller, place in zip(newcomers, PLACES, strict=True):
            caller.place = place
        self.callers += newcomers
        yield from aftermath.recovery(newcomers)
        yield from judge([call for caller in newcomers for call in caller.calls], self.world.ledger(), self.world.root)
        yield from aftermath.rest(self.world)

    def course(self, seconds: int) -> Iterator[Breach]:
        world = self.world
        world.build()
        protected.start(world)
        protected.log_in(world)
        yield from self.storm(seconds)
        self.report()
        yield from judge(self.calls(), world.ledger(), world.root)
        yield from aftermath.losses(world, self.faults.added)
        (world.state / "catalogs-1.db").unlink(missing_ok=True)
        yield from self.recover("after")
        weathered = aftermath.descriptors()
        yield from aftermath.stop(world)
        yield from aftermath.remembered(world)

        aftermath.ruin_caches(world, Random(self.seed))
        yield from self.recover("fresh")
        if leaked := weathered - aftermath.descriptors():
            yield "no descriptor left", f"beyond what a fresh daemon has: {dict(leaked)}"
        yield from aftermath.stop(world)
        yield from aftermath.sound_caches(world)
        yield from aftermath.remembered(world)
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

    def tell(breaches: Iterator[Breach]) -> None:
        for invariant, how in breaches:
            broken[invariant] += 1
            if broken[invariant] <= SHOWN:
                print(f"BROKEN {invariant}: {how[:2000]}")

    course: Future[None] = ThreadPoolExecutor().submit(tell, campaign.course(seconds))
    while not course.done() and not broken["no hang"]:
        tell(iter(campaign.hangs()))
        time.sleep(0.2)
    if course.done() and (cause := course.exception()):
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


# Threads that hang must not hold it up. Every other process ends with the namespace.
os._exit(0 if main(sys.argv[1], *map(int, sys.argv[2:])) else 1)

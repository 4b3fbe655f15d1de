"""Writes src/layout.ld, which has the linker put the functions that commands and the daemon run side by side.

Scattered over the binary, nearly each of them costs a page fault. This runs MCPX, a release build that still has its
symbols, under valgrind to see which they are. Names are matched by their start and without their hashes, so the file
outlasts edits and upgrades; where it has gone stale, a function is only slower to load.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from commands import CALL, add_module
from rig import BENCHES, EVERYTHING, Home, home

# What the kernel maps at one fault.
WINDOW = 64 << 10
LONGEST = 100
TIERS = {
    "a call": [CALL],
    "finding tools, and starting a module": [["ls"], ["search", "add numbers"], ["types", "everything.echo"], ["m"]],
    "a script": [
        ["exec", 'const { length } = await everything.echo({ message: "hi" }); console.log(length); return 1']
    ],
}
FOR_THE_DAEMON = [["search", "imgae"], ["types"], ["catalog"], ["status"], ["call", "everything.get_sum", "a=1", "b=2"]]


def traced(mcpx: str, place: Home, command: list[str]) -> subprocess.Popen[str]:
    options = ["--demangle=no", "--compress-strings=no", "--dump-before=execve", "--callgrind-out-file=trace.%p"]
    words = ["valgrind", "-q", "--tool=callgrind", *options, mcpx, *command]
    pipe = subprocess.PIPE
    return subprocess.Popen(words, env=place.env(), cwd=place.path, stdout=pipe, stderr=pipe, text=True)


def functions(place: Home, run: subprocess.Popen[str]) -> set[str]:
    _, complaint = run.communicate()
    assert run.returncode == 0, complaint
    traces = "".join(trace.read_text() for trace in place.path.glob(f"trace.{run.pid}*"))
    return set(re.findall(r"^fn=([^'\n]+)", traces, re.MULTILINE))


def observe(mcpx: str) -> dict[str, set[str]]:
    with home(mcpx, EVERYTHING) as place:
        # It reads a cache as well as writing one.
        place.run(mcpx, *CALL)
        place.run(mcpx, "stop")
        daemon = traced(mcpx, place, ["daemon"])
        assert daemon.stderr and "is ready" in daemon.stderr.readline()
        add_module(place, "m")
        ran = {
            tier: {name for command in commands for name in functions(place, traced(mcpx, place, command))}
            for tier, commands in TIERS.items()
        }
        for command in FOR_THE_DAEMON:
            place.run(mcpx, *command)
        (place.path / ".mcpx.json").write_text(
            json.dumps({"mcpServers": {"e": EVERYTHING["mcpServers"]["everything"]}})
        )
        place.run(mcpx, "refresh", "e")
        place.run(mcpx, "stop")
        # Scripts come last, so that nothing which the daemon needs lies among their engine and compiler.
        script = ran.pop("a script")
        return {**ran, "the daemon": functions(place, daemon), "a script": script}


def unhashed(symbol: str) -> str:
    if symbol.startswith("_R"):
        return re.sub(r"Cs\w{8,11}?_", "Cs*_", symbol.partition(".")[0])[:LONGEST]
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol)[:LONGEST]


def starts(names: list[str], at: int, sizes: dict[str, int], hot: dict[str, list[int]]) -> Iterator[str]:
    """Few starts that match the hot ones among these sorted names, which agree up to `at`, and little else."""
    wanted = [size for name in names for size in hot.get(name, [])]
    cold = sum(sizes[name] for name in names) - sum(wanted)
    if not wanted:
        return
    # The instances of a generic function have one name.
    if cold <= sum(wanted) / 4 or (len(names) == 1 and cold < WINDOW / 2 * len(wanted)):
        word = re.match(r"[a-zA-Z_]*", names[0][at:]) if len(names) == 1 else None
        yield names[0][: at + (word.end() if word else 0)] if cold <= sum(wanted) / 4 else names[0]
    elif len(names) > 1:
        for letter, group in groupby(names, lambda name: name[at : at + 1]):
            yield from starts(list(group), at + len(letter), sizes, hot)


def pattern(start: str) -> str:
    """Cold Rust functions are in `.text.unlikely`. The start of a C name would also match after a Rust name's dots."""
    return f".text*.{start}*\n" if start.startswith(("_ZN", "_R")) else f".text.{start}*\n"


def sections(mcpx: str) -> Iterable[str]:
    listing = subprocess.run(["nm", "--print-size", mcpx], check=True, stdout=subprocess.PIPE, text=True).stdout
    symbols = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", listing, re.MULTILINE)
    assert symbols, f"{mcpx} has no symbols"
    for tier, ran in observe(mcpx).items():
        places = {address for address, _, name in symbols if name in ran}
        sizes, hot = defaultdict[str, int](int), defaultdict[str, list[int]](list)
        for address, size, name in symbols:
            sizes[unhashed(name)] += int(size, 16)
            hot[unhashed(name)] += [int(size, 16)] * (address in places)
        found = [start.rstrip("*") for start in starts(sorted(sizes), 0, sizes, hot)]
        symbols = [symbol for symbol in symbols if not unhashed(symbol[2]).startswith(tuple(found))]
        yield f"/* For {tier}. */\n*(\n" + "".join(map(pattern, found)) + ")\n"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mcpx", type=lambda path: str(Path(path).resolve()))
body = "".join(sections(parser.parse_args().mcpx))
script = f"/* Made by benches/layout.py. */\nSECTIONS {{ .text.hot : {{\n{body}}} }} INSERT BEFORE .text;\n"
(BENCHES.parent / "src/layout.ld").write_text(script)

"""Prints the tables of docs/benchmarks.md."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import commands
import confinement
import context
import discovery
import extensions
import isolation
import load
import locked
import meaning
import rules

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mcpx", type=lambda path: str(Path(path).resolve()))
parser.add_argument("--catalog", type=Path, help="a config with many servers, to measure finding tools over")
parser.add_argument("--chart", type=Path, metavar="SVG", help="where to draw the warm call")
parser.add_argument("--only", nargs="+", metavar="NAME", help="some of the measurements named in this file")
options = parser.parse_args()
measures: dict[str, Callable[[str], str]] = {
    "warm": partial(commands.warm, picture=options.chart),
    "cold": commands.cold,
    "locked": locked.first_call,
    "policy": rules.warm_call,
    "launch": commands.launch,
    "sandbox": confinement.start,
    "plugin": extensions.plugin,
    "wasm": extensions.wasm,
    "api": discovery.api,
    **({"catalog": partial(discovery.catalog, config=options.catalog)} if options.catalog else {}),
    **({"meaning": partial(meaning.search, config=options.catalog)} if options.catalog else {}),
    **({"tasks": partial(context.whole_tasks, config=options.catalog)} if options.catalog else {}),
    "calls": load.calls,
    "large": load.large,
    "bystander": isolation.bystander,
    "memory": isolation.memory,
}
for name in options.only or measures:
    print(measures[name](options.mcpx), end="\n\n", flush=True)

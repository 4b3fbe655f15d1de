"""Runs every fenced block of the README and docs/, and checks the links and commands in their prose.

Usage: python3 tests/manual/check.py MCPX [docs/PAGE.md...]

The blocks of a page run in order, in one sandbox.
examples.py says how a block is run, and scenes.py sets up the servers and files that it needs.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from examples import NOT_RUN, runner, without_comment
from pages import PAGES, blocks, faults_in_prose, name_of
from scenes import SCENES
from stage import Mismatch, Stage


def check(mcpx: Path, page: Path) -> list[str]:
    name = name_of(page)
    faults = [f"{name}: {fault}" for fault in faults_in_prose(page)]
    scenes = dict(SCENES)
    with Stage(mcpx) as stage:
        for block in blocks(page):
            try:
                for scene in scenes.pop(name, []) + scenes.pop(f"{name}#{block.section}", []):
                    scene(stage)
                runner(block.label)(stage, block.text)
            except (Mismatch, ValueError) as fault:
                faults.append(f"{name}:{block.line}: {fault}")
    return faults


def stale_entries() -> list[str]:
    found = [(name_of(page), block) for page in PAGES for block in blocks(page)]
    lines = {without_comment(line) for _, block in found if block.label == "sh" for line in block.text.splitlines()}
    places = {place for name, block in found for place in (name, f"{name}#{block.section}")}
    return [f"no page has an example for {entry!r}" for entry in (NOT_RUN.keys() - lines) | (SCENES.keys() - places)]


def main(mcpx: str, *names: str) -> int:
    by_name = {name_of(page): page for page in PAGES}
    pages = [by_name[name] for name in names] or PAGES
    with ThreadPoolExecutor(4) as pool:
        checked = pool.map(lambda page: check(Path(mcpx).resolve(), page), pages)
        faults = stale_entries() + [fault for found in checked for fault in found]
    count = sum(1 for page in pages for _ in blocks(page))
    print(*faults, f"{count} examples on {len(pages)} pages: {len(faults)} faults", sep="\n\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Commands that are heavy or wrong. Each must end, and must harm no other caller."""

import json
from collections.abc import Callable
from random import Random

from verdict import Violation
from world import World

ENDLESS_SCRIPTS = [
    "let done = false; while (!done) { heavy.nested({}).then(() => done = true) }",
    "for (;;) new Promise(() => { for (;;); })",
]


class Nuisances:
    def __init__(self, world: World) -> None:
        self.world = world
        self.violations: list[Violation] = []

    def all(self) -> list[Callable[[Random], object]]:
        return [self.large_arguments, self.nested_schema, self.bad_arguments, self.endless_script]

    def run(self, *args: str, codes: tuple[int, ...]) -> None:
        """Runs a command that must exit with one of `codes`. Other faults can make any command fail or time out."""
        done = self.world.run(*args)
        if done.returncode not in (*codes, 1, 2, 124) or "hit a bug" in done.stdout + done.stderr:
            self.violations.append(("clear error", f"{args} exited with {done.returncode}: {done.stderr}"))

    def write(self, name: str, text: str) -> str:
        (self.world.root / name).write_text(text)
        return f"@{self.world.root / name}"

    def large_arguments(self, _: Random) -> None:
        self.run("call", "heavy.nested", self.write("large.json", '{"a":[' + "1," * 2_000_000 + "1]}"), codes=(0,))

    def nested_schema(self, _: Random) -> None:
        self.run("call", "heavy.nested", "a=text", codes=(0,))

    def bad_arguments(self, _: Random) -> None:
        self.run("batch", self.write("bad.json", json.dumps([{"tool": "heavy.work", "args": {}}] * 200)), codes=())

    def endless_script(self, random: Random) -> None:
        self.run("exec", "--timeout", "1s", random.choice(ENDLESS_SCRIPTS), codes=())

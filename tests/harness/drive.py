"""Drives the real Claude Code and Codex, each check in a home of its own, against a scripted model.

Usage: drive.py MCPX [WORD…]   (only the checks that have each word in their name)
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from harnesses import Claude, Codex, Harness, pid_in
from model import Agent

Call = Callable[[Agent, str], str]


def sessions_keep_apart(harness: Harness, call: Call) -> None:
    with harness.session() as first:
        harness.is_taught(first)
        own = pid_in(call(first, "own.whoami"))
        with harness.session() as second:
            other = pid_in(call(second, "own.whoami"))
            assert other != own, "two sessions share an instance"
            assert pid_in(call(first, "own.whoami")) == own, "two commands of a session do not share one"
        harness.awaits_end_of(other)
        assert pid_in(call(first, "own.whoami")) == own, "another session's end took this one's instance"

        family = pid_in(call(first, "family.whoami"))
        subagent = harness.subagent(first)
        assert pid_in(call(subagent, "family.whoami")) == family, "a subagent does not carry its parent's id"
        its_own = pid_in(call(subagent, "own.whoami"))
        assert (its_own != own) == harness.tells_subagents_apart
        subagent.finish()
    harness.awaits_end_of(own, family, its_own)


def sandbox_names_the_fix(harness: Harness) -> None:
    fix = f"mcpx harness install {harness.name} --mcp"
    harness.mcpx("call", "plain.whoami")
    with harness.session() as agent:
        plain = harness.by_command(agent, "plain.whoami")
        assert pid_in(plain) and fix in plain and plain.count("warning:") == 1, plain
        stateful = harness.by_command(agent, "own.whoami")
        assert "only the daemon can keep its state" in stateful and fix in stateful, stateful


def through_commands(harness: Harness) -> None:
    harness.install()
    sessions_keep_apart(harness, harness.by_command)


def through_the_gateway(harness: Harness) -> None:
    harness.install("--mcp", sandbox=True)
    sessions_keep_apart(harness, harness.by_gateway)


def in_the_sandbox(harness: Harness) -> None:
    harness.install(sandbox=True)
    sandbox_names_the_fix(harness)


def let_out_of_the_sandbox(harness: Harness) -> None:
    harness.install("--unsandboxed", sandbox=True)
    sessions_keep_apart(harness, harness.by_command)


def in_a_project(harness: Harness) -> None:
    (harness.project / "AGENTS.md").write_text("Our own guidance.\n")
    harness.install("--project", "--mcp")
    with harness.session() as agent:
        harness.is_taught(agent, "Our own guidance.")
        pid = pid_in(harness.by_command(agent, "own.whoami"))
        assert pid_in(harness.by_gateway(agent, "own.whoami")) == pid, "the gateway is in another session"
    harness.awaits_end_of(pid)


def taking_over(harness: Harness) -> None:
    harness.install()
    harness.add_own_server("legacy")
    assert harness.loads("legacy")
    harness.mcpx("servers", "import", harness.name)
    harness.mcpx("harness", "install", harness.name, "--take-over")
    assert not harness.loads("legacy")
    assert pid_in(harness.mcpx("call", "legacy.whoami"))
    harness.mcpx("harness", "uninstall", harness.name, "--take-over")
    assert harness.loads("legacy")


CHECKS = [through_commands, through_the_gateway, in_the_sandbox, let_out_of_the_sandbox, in_a_project, taking_over]


def main(binary: str, *chosen: str) -> None:
    for kind in Claude, Codex:
        for check in CHECKS:
            name, start = f"{kind.name} {check.__name__}", time.monotonic()
            if all(word in name for word in chosen):
                with kind.at_home(Path(binary).resolve()) as harness:
                    check(harness)
                print(f"ok {name} ({time.monotonic() - start:.1f} s)", flush=True)


main(*sys.argv[1:])

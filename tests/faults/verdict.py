"""Compares what the callers saw with what the servers wrote in the ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from callers import CALLER_TYPES, Call
from upstream import Json
from world import SCOPES

# An invariant, and how it was broken.
Violation = tuple[str, str]

UNSENT = {"not-found", "config", "untrusted", "busy", "state-lost", "stopping", "login-needed"}
# The error kinds that a fault can cause. A call with valid arguments must never get another kind.
KINDS = UNSENT | {"failed", "timeout", "tool"}
MIN_ANSWERS = 5
MIN_SHARE = 0.1


def outcome(call: Call) -> str:
    if call.error is not None:
        return f"error {call.error.get('kind')}"
    return "answered" if call.answer is not None else call.failure or "nothing"


def describe(call: Call) -> str:
    return f"{call.caller.way} {call.server} {call.args['nonce']}: {call.answer or call.error or call.failure}"


def owner(call: Call) -> object:
    """Returns a value that must be equal for all calls that reach the same instance."""
    caller = call.caller
    anonymous = (caller.name, call.turn)
    return {
        "global": None,
        "repo": caller.place.repo,
        "worktree": caller.place.worktree,
        "cwd": caller.place.cwd,
        "session": caller.session or anonymous,
        "parent-session": caller.parent or anonymous,
        "pid": caller.pid,
        "call": call.args["nonce"],
    }[SCOPES[call.server]]


def directory(call: Call) -> object:
    """Returns the directory where the call must run, if that depends on the caller."""
    if call.server == "program":
        return call.caller.place.cwd
    return owner(call) if SCOPES[call.server] in ("repo", "worktree", "cwd") and call.server != "sse" else None


def check_calls(calls: list[Call], ledger: list[Json], root: Path) -> Iterator[Violation]:
    runs: dict[str, list[Json]] = defaultdict(list)
    for entry in ledger:
        runs[entry["nonce"]].append(entry)
    first_at: dict[tuple[str, str], Call] = {}
    for call in calls:
        ran = runs[call.args["nonce"]]
        if len(ran) > 1:
            yield "at most once", f"{len(ran)} runs of {describe(call)}"
        if call.answer is not None and (call.answer not in ran or ran[0]["server"] != call.server):
            yield "own answer", describe(call)
        if call.answer is None and not is_clear(call):
            yield "clear error", describe(call)
        if ran and call.error and call.error.get("kind") in UNSENT:
            yield "unsent means unsent", describe(call)
        for entry in ran:
            first = first_at.setdefault((entry["server"], entry["instance"]), call)
            if owner(first) != owner(call):
                yield "own instance", f"{describe(call)} shares with {describe(first)}"
            if directory(call) and entry["cwd"] != f"{root}/{directory(call)}":
                yield "own instance", f"{describe(call)} ran in {entry['cwd']}"


def is_clear(call: Call) -> bool:
    if call.error is None:
        return call.failure in ("interrupted", "no daemon")
    message = call.error.get("message") or ""
    return call.error.get("kind") in KINDS and len(message.split()) > 2 and "panicked" not in message


def too_few_answers(calls: list[Call]) -> list[str]:
    """The servers and ways with too few answers for the other checks to mean something."""
    answered = [call for call in calls if call.answer is not None]
    counts = Counter(call.server for call in answered) + Counter(call.caller.way for call in answered)
    few = [name for name in [*SCOPES, *(way.way for way in CALLER_TYPES)] if counts[name] < MIN_ANSWERS]
    return few + ["all calls together"] * (len(answered) < MIN_SHARE * len(calls))

"""Counts the tokens that whole tasks put into a model's context, with and without mcpx."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import tasks
import workspace
from agents import DirectAgent, ShellAgent, attach, definitions
from discovery import cache_tools, tokens
from rig import Home, Json, home, table

SERVER_COUNT = 70
BUDGET = 2000


@contextmanager
def fresh_shop(mcpx: str, names: list[str]) -> Iterator[tuple[Home, str, dict[str, Json]]]:
    """Yields a new home with the shop in it, the site's address, and the entries of these servers."""
    with home(mcpx, {}) as sandbox, workspace.site(sandbox.path) as site:
        workspace.create(sandbox.path)
        entries = workspace.servers(sandbox.path)
        yield sandbox, site, {name: entries[name] for name in names}


def check(task: tasks.Task, result: str) -> None:
    for answer in task.answers:
        assert answer in result, f"{task.title}: {answer!r} is not in {result!r}"


def directly(mcpx: str, task: tasks.Task) -> int:
    with fresh_shop(mcpx, task.servers) as (sandbox, site, own), closing(DirectAgent(sandbox, site, own)) as agent:
        check(task, task.directly(agent))
    return sum(tokens(agent.context))


def through_mcpx(mcpx: str, task: tasks.Task, others: dict[str, Json]) -> tuple[int, int]:
    """Returns the tokens in all, and those of the longest output."""
    with fresh_shop(mcpx, task.servers) as (sandbox, site, own):
        config = {"mcpServers": others | own}
        (sandbox.path / ".mcpx.json").write_text(json.dumps(config))
        cache_tools(mcpx, sandbox, config)
        agent = ShellAgent(sandbox, site, mcpx)
        check(task, task.through_mcpx(agent))
    return sum(tokens(agent.context)), max(tokens(agent.outputs))


def definition_tokens(mcpx: str, entries: dict[str, Json]) -> dict[str, int]:
    texts = []
    with home(mcpx, {}) as sandbox:
        for name, entry in entries.items():
            with closing(attach(entry, sandbox)) as server:
                texts.append(definitions(name, server))
    return dict(zip(entries, tokens(texts), strict=True))


def whole_tasks(mcpx: str, config: Path) -> str:
    """`config` is an mcpx config with many servers. They join each task's own, until there are 70."""
    real_names = {name for task in tasks.ALL for name in task.servers}
    catalog = json.loads(config.read_text())["mcpServers"]
    catalog = {name + "2" * (name in real_names): entry for name, entry in catalog.items()}
    catalog_tokens = definition_tokens(mcpx, catalog)
    rows: dict[str, list[int]] = {}
    longest = 0
    for task in tasks.ALL:
        others = dict(list(catalog.items())[: SERVER_COUNT - len(task.servers)])
        direct = directly(mcpx, task)
        alone, longest_alone = through_mcpx(mcpx, task, {})
        among_many, longest_among_many = through_mcpx(mcpx, task, others)
        title = f"{task.title} ({', '.join(task.servers)})"
        rows[title] = [direct, alone, direct + sum(catalog_tokens[name] for name in others), among_many]
        longest = max(longest, longest_alone, longest_among_many)
    assert longest <= BUDGET, f"an output has {longest} tokens"
    rows["**in all**"] = [sum(column) for column in zip(*rows.values(), strict=True)]

    def cells(direct: int, ours: int) -> list[str]:
        return [f"{direct:,}", f"{ours:,} ({ours / direct:.2f})"]

    head = [
        "tokens",
        "its own servers, directly",
        "through mcpx (share)",
        "70 servers, directly",
        "through mcpx (share)",
    ]
    body = table(head, ([title, *cells(*row[:2]), *cells(*row[2:])] for title, row in rows.items()))
    return f"{body}\n\nThe longest output of any command had {longest:,} tokens."

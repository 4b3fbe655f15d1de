"""Finding tools: its time over small and large catalogs, its tokens, and the daemon's memory."""

import json
import subprocess
from functools import partial
from pathlib import Path
from statistics import mean, median

from commands import OTHERS
from rig import BENCHES, EVERYTHING, NODE, PEERS, TRUE, Home, Json, home, interleaved, status, table

GITHUB = BENCHES.parent / "tests/tools/node_modules/@octokit/openapi/generated/api.github.com.json"
QUERY = "get a list of resources"


def api(mcpx: str) -> str:
    github = {"apis": {"github": {"spec": str(GITHUB), "methods": "*"}}}
    with home(mcpx, EVERYTHING) as small, home(mcpx, github) as large:
        counts = [json.loads(sandbox.run(mcpx, "refresh", "--json"))[0]["tools"] for sandbox in (small, large)]
        assert all(sandbox.run(mcpx, "search", QUERY) for sandbox in (small, large))
        times = interleaved(*(partial(sandbox.median_ms, [mcpx, "search", QUERY]) for sandbox in (small, large)))
    rows = zip(["server-everything", "GitHub's API"], counts, times, strict=True)
    return table(
        ["warm `search` over", "tools", "median, ms", "ratio"],
        ([name, f"{count:,}", f"{ms:.2f}", f"{ms / times[0]:.2f}"] for name, count, ms in rows),
    )


def copies(servers: Json, count: int) -> Json:
    named = {f"{name}{copy or ''}": entry for copy in range(count) for name, entry in servers.items()}
    return {"mcpServers": named, "pool": {"idleTimeout": "1s"}}


def cache_tools(mcpx: str, sandbox: Home, config: Json) -> int:
    """Lists the servers one by one, and leaves a new daemon that has them from its cache."""
    for name in config["mcpServers"]:
        sandbox.run(mcpx, "refresh", name)
    sandbox.run(mcpx, "stop")
    return sum(row["tools"] for row in json.loads(sandbox.run(mcpx, "ls", "--json")))


def tokens(texts: list[str]) -> list[int]:
    count = subprocess.run([NODE, PEERS / "tokens.mjs"], input=json.dumps(texts).encode(), stdout=subprocess.PIPE)
    return list(json.loads(count.stdout))


def listed_tools(sandbox: Home) -> list[tuple[str, Json]]:
    """Returns each tool as its server listed it, with its namespace."""
    with sandbox.connect() as line, line.makefile("rwb") as stream:
        stream.write(b"POST /v1/offers HTTP/1.0\r\n\r\n")
        stream.flush()
        offers = json.loads(stream.read().splitlines()[-1])["result"]
    return [(offer["namespace"], tool) for offer in offers for tool in offer["tools"]]


def cost(mcpx: str, sandbox: Home, title: str) -> str:
    """Counts the tokens to find each tool by the first words of its description, and then read its types."""
    tools = listed_tools(sandbox)
    texts = []
    for namespace, tool in tools:
        words = " ".join((tool.get("description") or tool["name"]).split()[:6])[:60]
        found = sandbox.run(mcpx, "search", "--brief", "--", words)
        texts.append(found + sandbox.run(mcpx, "types", f"{namespace}.{tool['name']}"))
    whole, *each = tokens([json.dumps([tool for _, tool in tools], separators=(",", ":"), ensure_ascii=False), *texts])
    rows = [("listing them all, as JSON", whole), ("`search --brief`, then `types`: the median", median(each))]
    rows += [("the mean", mean(each)), ("the most", max(each))]
    within = sum(count <= whole / 100 for count in each)
    return (
        table([title, "count", "share"], ([name, f"{count:,.0f}", f"{count / whole:.2%}"] for name, count in rows))
        + f"\n\n{within} of the {len(each)} tools take 1% or less."
    )


def leanest_peer_mib(mcpx: str) -> float:
    """mcp2cli's daemon, with one small server."""
    with home(mcpx, {}) as sandbox:
        sandbox.run(*OTHERS[0].start)
        try:
            sandbox.run(*OTHERS[0].call)
            return status(json.loads(next(sandbox.path.rglob("sessions/e.json")).read_text())["pid"], "VmRSS") / 1024
        finally:
            sandbox.run(*OTHERS[0].stop)


def catalog(mcpx: str, config: Path) -> str:
    """`config` is an mcpx config with many servers."""
    servers = json.loads(config.read_text())["mcpServers"]
    with home(mcpx, once := copies(servers, 1)) as one, home(mcpx, tenfold := copies(servers, 10)) as ten:
        counts = [cache_tools(mcpx, one, once), cache_tools(mcpx, ten, tenfold)]
        search = [mcpx, "search", QUERY]
        first = json.loads(one.run(*search, "--json"))[0]["function"]
        commands = [[TRUE], [mcpx, "ls"], [mcpx, "types", first], search]
        times = interleaved(*(partial(one.median_ms, command) for command in commands), partial(ten.median_ms, search))
        spent, ours = cost(mcpx, one, "tokens, by words"), one.memory_mib(mcpx)
    names = ["`true`", *(f"{name}, {counts[0]:,} tools" for name in ["`ls`", "`types NS.TOOL`", "`search`"])]
    timed = zip([*names, f"`search`, {counts[1]:,} tools"], times, strict=True)
    peer = leanest_peer_mib(mcpx)
    memory = [("mcp2cli, with one server", peer), (f"mcpx, with {counts[0]:,} tools", ours)]
    return "\n\n".join(
        [
            table(
                ["warm", "median, ms", "times `true`"], ([n, f"{ms:.2f}", f"{ms / times[0]:.1f}"] for n, ms in timed)
            ),
            spent,
            table(["daemon", "resident, MiB", "share"], ([n, f"{mib:.1f}", f"{mib / peer:.2f}"] for n, mib in memory)),
        ]
    )

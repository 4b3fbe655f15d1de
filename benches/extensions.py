"""What a plugin adds to a warm call, and a WebAssembly component's first call beside a Node server's."""

import json
from contextlib import closing
from functools import partial

from commands import CALL
from rig import BENCHES, EVERYTHING, TRUE, WARM_UP, Direct, Home, home, interleaved, table, took_ms, typical_ms

BUILT = BENCHES.parent / "tests/wasm/built"
PLUGIN = 'export const before = ({ args }) => ({ args: { message: args.message + "!" } });'


def plugin(mcpx: str) -> str:
    config = {**EVERYTHING, "plugins": {"p": {"script": "~/plugin.ts"}}}
    with home(mcpx, EVERYTHING) as plain, home(mcpx, config) as hooked, closing(Direct()) as direct:
        (hooked.path / "plugin.ts").write_text(PLUGIN)
        assert "Echo: hi!" in hooked.run(mcpx, *CALL)
        typical_ms(direct.echo, WARM_UP)
        calls = [partial(user.median_ms, [mcpx, *CALL]) for user in (plain, hooked)]
        for call in calls:
            call(WARM_UP, 2)
        floors = [partial(typical_ms, direct.echo, 100), partial(plain.median_ms, [TRUE])]
        trip, true, without, with_plugin = interleaved(*floors, *calls, rounds=30)
    floor = true + trip
    rows = {"the floor": floor, "no plugin": without, "with a `before`": with_plugin, "added": with_plugin - without}
    head = ["warm call", "median, ms", "times the floor"]
    return table(head, ([name, f"{ms:.2f}", f"{ms / floor:.2f}"] for name, ms in rows.items()))


def first_call_ms(user: Home, mcpx: str, call: list[str]) -> float:
    """The time of a call that must start its server, with the daemon running."""
    user.run(mcpx, "stop", call[0].partition(".")[0])
    return took_ms(partial(user.run, mcpx, "call", *call))


def wasm(mcpx: str) -> str:
    servers = {**EVERYTHING["mcpServers"], **{name: {"wasm": str(BUILT / f"{name}.wasm")} for name in ("shop", "web")}}
    calls = {
        "server-everything, on Node": ["everything.echo", "message=hi"],
        "a component from componentize-py": ["shop.visits"],
        "a component from jco": ["web.shout", "text=hi"],
    }
    with home(mcpx, {"mcpServers": servers}) as user:
        very_first = [first_call_ms(user, mcpx, call) for call in calls.values()]
        times = interleaved(*(partial(first_call_ms, user, mcpx, call) for call in calls.values()))
        instances = json.loads(user.run(mcpx, "status", "--json"))["instances"]
    memory = {instance["server"]: instance["memoryBytes"] / 2**20 for instance in instances}
    rows = [
        [name, f"{ms:.0f}", f"{ms / times[0]:.2f}", f"{first:.0f}", f"{memory[server]:.0f}"]
        for name, server, ms, first in zip(calls, servers, times, very_first, strict=True)
    ]
    return table(["a start and its first call", "median, ms", "ratio", "with nothing cached, ms", "MiB"], rows)

"""Search with the default model: its time, its tokens, and embedding beside onnxruntime."""

import json
import subprocess
from functools import partial
from pathlib import Path

from discovery import QUERY, cache_tools, copies, cost, listed_tools
from rig import BENCHES, PEERS, Home, home, interleaved, status, table, took_ms

MODEL = BENCHES.parent / "tests/tools/.model"
FILES = [str(MODEL / "onnx/model_quantized.onnx"), str(MODEL / "tokenizer.json")]


def embed(program: list[str], texts: list[str]) -> float:
    """Returns the milliseconds that the texts take, without the start of the program."""
    run = partial(subprocess.run, [*program, *FILES], check=True, stdout=subprocess.DEVNULL)
    lines = "".join(f"{text}\n" for text in texts).encode()
    return took_ms(lambda: run(input=lines)) - took_ms(lambda: run(input=b""))


def embedding(mcpx: str, sandbox: Home) -> str:
    tools = [tool for _, tool in listed_tools(sandbox)]
    texts = [" ".join(f"{tool['name']}: {(tool.get('description') or '')[:200]}".split()) for tool in tools]
    programs = {
        "onnxruntime": [str(PEERS / ".venv/bin/python"), str(PEERS / "embed.py")],
        "`mcpx-embed`": [str(Path(mcpx).with_name("mcpx-embed"))],
    }
    times = interleaved(*(partial(embed, program, texts) for program in programs.values()), rounds=3)
    rows = zip(programs, times, strict=True)
    head = [f"embedding {len(texts)} tools on one thread", "seconds", "ratio"]
    return table(head, ([name, f"{ms / 1000:.2f}", f"{ms / times[0]:.2f}"] for name, ms in rows))


def embedder_mib(mcpx: str, sandbox: Home) -> float:
    daemon = json.loads(sandbox.run(mcpx, "status", "--json"))["pid"]
    return status(int(sandbox.run("pgrep", "--parent", str(daemon), "mcpx-embed")), "VmRSS") / 1024


def search(mcpx: str, config: Path) -> str:
    """`config` is an mcpx config with many servers."""
    servers = json.loads(config.read_text())["mcpServers"]
    rows, parts = [], []
    for count in (1, 10):
        plain = copies(servers, count)
        with home(mcpx, plain) as words, home(mcpx, plain) as both:
            tools = cache_tools(mcpx, words, plain)
            cache_tools(mcpx, both, plain)
            (both.path / ".mcpx.json").write_text(json.dumps(plain | {"search": {"model": str(MODEL)}, "pool": {}}))
            both.run(mcpx, "search", "--fetch-model")
            times = interleaved(*(partial(one.median_ms, [mcpx, "search", QUERY], 5, 30) for one in (words, both)))
            rows.append([f"{tools:,} tools", f"{times[0]:.2f}", f"{times[1]:.2f}", f"{times[1] / times[0]:.1f}"])
            if count == 1:
                memory = f"`mcpx-embed` takes {embedder_mib(mcpx, both):.0f} MiB while it runs."
                parts = [embedding(mcpx, both), memory, cost(mcpx, both, "tokens, with the model")]
    return "\n\n".join([table(["warm `search`", "by words, ms", "with the model, ms", "ratio"], rows), *parts])

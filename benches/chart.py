"""Draws times as bars on a logarithmic axis."""

from collections.abc import Sequence
from html import escape
from math import ceil, floor, log10

WIDTH, LEFT, RIGHT, TOP, ROW = 780, 220, 60, 44, 28
STYLE = "text{font:14px sans-serif;fill:#24292f}line{stroke:#d0d7de}.ours{fill:#0969da}.other{fill:#8c959f}"


def svg(title: str, rows: Sequence[tuple[str, float]]) -> str:
    low, high = floor(log10(min(ms for _, ms in rows))), ceil(log10(max(ms for _, ms in rows)))
    bottom = TOP + ROW * len(rows)

    def x(ms: float) -> int:
        return round(LEFT + (log10(ms) - low) / (high - low) * (WIDTH - LEFT - RIGHT))

    def text(left: int, top: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [f"<style>{STYLE}</style>", '<rect width="100%" height="100%" fill="#fff"/>', text(16, 26, title)]
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<line x1="{x(tick)}" x2="{x(tick)}" y1="{TOP}" y2="{bottom}"/>')
        parts.append(text(x(tick), bottom + 18, f"{tick:,g} ms", "middle"))
    for sandbox, (name, ms) in enumerate(rows):
        top, kind = TOP + ROW * sandbox + 4, "ours" if name.startswith("mcpx") else "other"
        parts.append(f'<rect class="{kind}" x="{LEFT}" y="{top}" width="{x(ms) - LEFT}" height="{ROW - 8}"/>')
        parts += [text(LEFT - 8, top + 15, name, "end"), text(x(ms) + 6, top + 15, f"{ms:,.{int(ms < 100)}f}")]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}">'
    return "\n".join([head, *parts, "</svg>\n"])

#!/usr/bin/env python3
"""Measures the share of the installed completion files that yield a usable adapter.

    benches/completions.py MCPX [fish|zsh|bash ...] [--list]

Each file is imported alone, for the program that it is named after. The PATH is empty, so no
program is probed and no man page is read. An adapter is usable if it reads back as valid, and has
a subcommand or an option other than --help and --version. --list names the files that yield none.
The files are those under $SHARE, or else /usr/share.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SHARE = Path(os.environ.get("SHARE", "/usr/share"))
FILES = {
    "fish": ["fish/completions/*.fish", "fish/vendor_completions.d/*.fish"],
    "zsh": ["zsh/functions/Completion/*/_*", "zsh/vendor-completions/_*"],
    "bash": ["bash-completion/completions/*"],
}
# Any other failure is a fault of the importer.
REFUSALS = ("found no option or subcommand", '"." names no program', "cannot read")


def programs(shell: str) -> dict[Path, str]:
    paths = sorted(path for pattern in FILES[shell] for path in SHARE.glob(pattern) if path.is_file())
    return {path: path.name.removesuffix(".fish").removeprefix("_") for path in paths}


def measure(mcpx: Path, shell: str, home: Path) -> tuple[list[Any], list[Path]]:
    """The report of each usable import, and the other files."""
    (home / "share").mkdir()
    # A fish file may call on fish's own functions, or wrap another file.
    (home / "share/fish").symlink_to(SHARE / "fish")
    env = {
        "HOME": str(home),
        "PATH": str(home / "empty"),
        "MCPX_STATE_DIR": str(home / "state"),
        "MCPX_SYSTEM_CONFIG": str(home / "none.json"),
    }

    usable, others = [], []
    for path, program in programs(shell).items():
        source = ["--from", str(path), "--source", shell, "--search", str(home / "share")]
        command = [str(mcpx), "adapter", "import", "--json", "--dry-run", "--name", "it", *source]
        done = subprocess.run([*command, "--", program], env=env, cwd=home, capture_output=True, check=False)
        report = json.loads(done.stdout or "{}")
        if done.returncode == 0:
            usable.append(report)
        elif report.get("error", {}).get("message", "").startswith(REFUSALS):
            others.append(path)
        else:
            sys.exit(f"{path}: mcpx ended with {done.returncode}: {report or done.stderr.decode()}")
    return usable, others


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for shell in [word for word in sys.argv[2:] if word in FILES] or ["fish"]:
        with tempfile.TemporaryDirectory() as home:
            usable, others = measure(Path(sys.argv[1]).resolve(), shell, Path(home))
        total = len(usable) + len(others)
        if not total:
            sys.exit(f"no {shell} completion files are under {SHARE}; install them")
        whole = sum(not report["unread"] for report in usable)
        tools, options, assumed = (
            sum(report[key] for report in usable) for key in ("tools", "options", "assumedSwitches")
        )
        print(
            f"{shell}: {len(usable)} of {total} usable ({len(usable) / total:.1%}); "
            f"{whole} of those with no line reported ({whole / total:.1%}); "
            f"{tools} tools, {options} options, {assumed} assumed to be switches"
        )
        if "--list" in sys.argv:
            print(*(path.name for path in others))


if __name__ == "__main__":
    main()

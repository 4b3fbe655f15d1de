#!/usr/bin/env python3
"""Runs a seeded fault campaign on an mcpx binary. docs/faults.md describes it.

The campaign has its own processes, mounts and network, so it can signal, fill up and reach nothing else.
This file sets those up, and is their init.
"""

import argparse
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
UNSHARE = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
# As `waitstatus_to_exitcode` gives them. A Rust panic exits with 101, or aborts.
CRASHES = {101, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGSEGV}


def adopt_orphans(campaign: int) -> bool:
    """Whether the campaign passed, and no orphan crashed. Each daemon is an orphan."""
    is_sound = True
    while True:
        pid, status = os.wait()
        code = os.waitstatus_to_exitcode(status)
        if pid == campaign:
            return is_sound and code == 0
        if code in CRASHES:
            print(f"BROKEN no crash: process {pid} ended with {code}", flush=True)
            is_sound = False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mcpx", type=os.path.abspath)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=20, help="the least time that the faults go on")
    parser.add_argument("--callers", type=int, default=200)
    options = parser.parse_args()
    if os.getpid() != 1:
        os.execvp("unshare", [*UNSHARE, sys.executable, *sys.argv])
    signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    args = [str(value) for value in (options.mcpx, options.seed, options.seconds, options.callers)]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(HERE.parent / "fixtures")}
    campaign = subprocess.Popen([sys.executable, "-B", "-u", HERE / "campaign.py", *args], env=env)
    sys.exit(0 if adopt_orphans(campaign.pid) else 1)


main()

"""Runs inside with-user-manager. UNITS says whose units to use: "installed" or "nix".

With LD_PRELOAD set, the daemon gets that library too.
"""

import json
import os
import plistlib
import select
import shutil
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

HOME = Path.home()
BIN, UNIT_DIR, CONFIG = HOME / "bin", HOME / ".config/systemd/user", HOME / ".config/mcpx/config.json"
SOCKET = Path(os.environ["XDG_RUNTIME_DIR"], "mcpx/daemon.sock")
NIX = json.loads(Path("/run/files/units.json").read_text())
FROM_NIX = os.environ["UNITS"] == "nix"
LIKE_MACOS = "LD_PRELOAD" in os.environ
BUS = ["dev.mcpx.Daemon1", "/dev/mcpx/Daemon1", "dev.mcpx.Daemon1"]
FIXTURE = {"command": sys.executable, "args": ["-S", "/run/files/server.py"]}
os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"


def attempt(*command, **env):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | env, check=False)


def run(*command, **env):
    done = attempt(*command, **env)
    assert done.returncode == 0, done
    return done.stdout.strip()


def start(*command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def until(process, text):
    """The first line with this text in it, from a process that runs until it is ended here."""
    with process:
        try:
            return next(line for line in process.stdout if text in line)
        finally:
            process.terminate()


def systemctl(*args):
    return run("systemctl", "--user", *args)


def shown(name):
    return systemctl("show", "--value", "--property", name, "mcpx.service")


def configure(servers=None, **sections):
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(json.dumps({"mcpServers": servers or {"fix": FIXTURE}, **sections}))


def place_binary():
    BIN.mkdir(exist_ok=True)
    for program in ("mcpxd", "mcpx"):
        os.replace(shutil.copy(f"/run/files/{program}", BIN / "draft"), BIN / program)


def unit_lines(sections):
    """A unit of nix/units.nix as the sections and lines that home-manager and NixOS make of it."""
    for section, keys in sections.items():
        for key, value in keys.items():
            for item in value if isinstance(value, list) else [value]:
                yield f"[{section}]", f"{key}={item if isinstance(item, str) else json.dumps(item)}"


def install():
    if not FROM_NIX:
        run("mcpx", "service", "install")
        return
    for kind in ("socket", "service"):
        (UNIT_DIR / f"mcpx.{kind}").write_text("".join(f"{head}\n{line}\n" for head, line in unit_lines(NIX[kind])))
    systemctl("daemon-reload")
    systemctl("enable", "--now", "mcpx.socket")


def remove_units():
    attempt("systemctl", "--user", "stop", "mcpx.socket", "mcpx.service")
    attempt("systemctl", "--user", "reset-failed")
    shutil.rmtree(UNIT_DIR / "mcpx.socket.d", ignore_errors=True)
    for path in [*UNIT_DIR.glob("mcpx.*"), *UNIT_DIR.glob("*/mcpx.*")]:
        path.unlink()
    systemctl("daemon-reload")


def edit_unit(kind, old, new):
    path = UNIT_DIR / f"mcpx.{kind}"
    path.write_text(path.read_text().replace(old, new))


class Installed(unittest.TestCase):
    def setUp(self):
        signal.alarm(300)
        place_binary()
        configure()
        install()
        self.addCleanup(remove_units)

    def echo(self, n=0):
        self.assertEqual(json.loads(run("mcpx", "call", "fix.echo", f"n={n}")), {"n": n})


class Lifecycle(Installed):
    def setUp(self):
        super().setUp()
        if LIKE_MACOS:
            # Only systemd drops waiting connections when the daemon exits, and only Linux reports that
            # with a reset. Without the reset, a client cannot know that it may send its request again.
            edit_unit("socket", "FlushPending=true", "FlushPending=false")
            run("mcpx", "service", "restart")

    def test_the_first_command_starts_the_daemon_and_looking_does_not(self):
        server = "/run/files/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
        configure({"everything": {"command": "/run/files/node", "args": [server]}})
        for command in (["status"], ["doctor"], ["log"], ["service", "status"], ["stop"]):
            run("mcpx", *command)
        self.assertEqual(shown("ActiveState"), "inactive")
        self.assertEqual(run("mcpx", "call", "everything.echo", "message=hi"), "Echo: hi")
        status = json.loads(run("mcpx", "status", "--json"))
        self.assertEqual((status["activated"], str(status["pid"])), (True, shown("MainPID")))
        self.assertEqual(shown("StatusText"), "1 server running: everything")

    def test_no_request_is_lost_in_200_stops(self):
        for n in range(200):
            stop = ["mcpx", "stop"] if n % 2 else ["kill", str(json.loads(run("mcpx", "status", "--json")).get("pid"))]
            with start(*stop) as stopping:
                self.echo(n)
                stopping.communicate()
        self.assertEqual(systemctl("is-active", "mcpx.socket"), "active")

    def test_no_request_is_lost_to_the_idle_exit(self):
        configure(daemon={"idleTimeout": "1ms"})
        for _ in range(50):
            self.assertIn("not-found", attempt("mcpx", "call", "--json", "none.such").stdout)
        until(start("mcpx", "log", "-f"), "is stopping: idle")

    def test_it_recovers_from_sigkill(self):
        self.echo()
        pid = shown("MainPID")
        gone = os.pidfd_open(int(pid))
        os.kill(int(pid), signal.SIGKILL)
        select.select([gone], [], [])
        self.echo()
        self.assertNotEqual(shown("MainPID"), pid)

    def test_sigterm_lets_a_call_finish(self):
        with socket.create_server(str(HOME / "witness"), family=socket.AF_UNIX) as witness:
            self.addCleanup((HOME / "witness").unlink)
            configure({"fix": {**FIXTURE, "args": [*FIXTURE["args"], "--witness", str(HOME / "witness")]}})
            with start("mcpx", "call", "fix.wait") as call, witness.accept()[0] as server:
                next(line for line in server.makefile() if "call wait" in line)
                systemctl("stop", "--no-block", "mcpx.service")
                until(start("mcpx", "log", "-f", "-n", "3"), "is stopping")
                server.sendall(b"go")
                self.assertEqual(call.communicate()[0].splitlines()[-1], "ran wait")

    def test_a_server_that_runs_out_of_memory_does_not_stop_the_unit(self):
        self.assertEqual(shown("OOMPolicy"), "continue")

    def test_an_upgraded_daemon_gives_way(self):
        self.echo()
        pid = shown("MainPID")
        place_binary()
        self.echo()
        upgraded = shown("MainPID")
        self.echo()
        self.assertEqual((upgraded != pid, shown("MainPID")), (True, upgraded))

    def test_a_change_of_servers_or_secrets_needs_no_restart(self):
        self.echo()
        pid = shown("MainPID")
        (HOME / "secrets").write_text("KEY=from-file")
        configure({"new": {**FIXTURE, "env": {"KEY": "${KEY}"}}}, daemon={"environmentFile": "~/secrets"})
        env = json.loads(run("mcpx", "call", "new.whoami"))["env"]
        self.assertEqual((env["KEY"], shown("MainPID")), ("from-file", pid))
        self.assertFalse({"NOTIFY_SOCKET", "LISTEN_FDS", "JOURNAL_STREAM"} & env.keys())

    def test_the_command_starts_no_daemon_on_the_units_socket(self):
        run("mcpx", "service", "stop")
        self.assertIn("mcpx service start", attempt("mcpx", "ls").stderr)
        self.assertFalse(SOCKET.exists())
        run("mcpx", "service", "start")
        self.echo()

    def test_a_daemon_that_started_itself_does_not_outlive_the_units_arrival(self):
        remove_units()
        self.echo()
        gone = os.pidfd_open(json.loads(run("mcpx", "status", "--json"))["pid"])
        install()
        run("mcpx", "doctor")
        self.assertEqual(shown("ActiveState"), "inactive")
        self.echo()
        select.select([gone], [], [])

    def test_the_journal_has_fields(self):
        run("mcpx", "call", "fix.whoami", MCPX_SESSION="s1")
        entry = json.loads(until(start("journalctl", "-t", "mcpx", "-o", "json", "-f", "SESSION=s1"), "{"))
        self.assertEqual([entry[key] for key in ("SERVER", "TOOL", "OUTCOME")], ["fix", "whoami", "ok"])
        self.assertGreater(float(entry["DURATION_MS"]), 0)
        attempt("mcpx", "call", "fix.crash")
        until(start("mcpx", "log", "-f", "fix"), "fix stderr: fatal")

    def test_the_bus_shows_and_steers_the_daemon(self):
        def get(name):
            return json.loads(run("busctl", "--user", "--json=short", "get-property", *BUS, name))["data"]

        run("mcpx", "restart")
        run("gdbus", "wait", "--session", BUS[0])
        self.assertEqual((get("Version"), get("Servers")), (run("mcpx", "--version").split()[1], ["fix"]))
        self.assertLess(get("Uptime"), 60)
        monitor = start("gdbus", "monitor", "--session", "--dest", BUS[0])
        next(line for line in monitor.stdout if "is owned by" in line)
        run("busctl", "--user", "call", *BUS, "Refresh", "s", "fix")
        self.assertIn("PropertiesChanged", until(monitor, "'ready'"))
        self.assertEqual(get("Instances"), [["fix", "ready", json.loads(run("mcpx", "call", "fix.whoami"))["pid"]]])
        run("busctl", "--user", "call", *BUS, "Restart", "s", "")
        self.assertEqual(get("Instances"), [])
        self.assertIn("no server named x", attempt("busctl", "--user", "call", *BUS, "Restart", "s", "x").stderr)
        gone = os.pidfd_open(int(shown("MainPID")))
        run("busctl", "--user", "call", *BUS, "Stop")
        select.select([gone], [], [])


class Doctor(Installed):
    def faults(self, **env):
        done = attempt(str(BIN / "mcpx"), "doctor", "--json", **env)
        faults = {
            found["check"]: found for found in json.loads(done.stdout) if found["severity"] in ("warning", "error")
        }
        self.assertEqual(done.returncode, int(any(found["severity"] == "error" for found in faults.values())))
        return faults

    def names_and_mends(self, check):
        suggestion = self.faults()[check]["suggestion"]
        run("sh", "-c", suggestion)
        self.echo()
        self.assertNotIn(check, self.faults())

    def test_all_is_well(self):
        self.echo()
        self.assertEqual(self.faults(), {})

    def test_a_stopped_socket(self):
        systemctl("stop", "mcpx.socket")
        self.names_and_mends("socket-listening")

    def test_a_disabled_socket(self):
        systemctl("disable", "mcpx.socket")
        self.names_and_mends("unit-enabled")

    def test_a_deleted_socket(self):
        SOCKET.unlink()
        self.names_and_mends("socket-file")

    def test_a_directory_open_to_all(self):
        SOCKET.parent.chmod(0o777)
        self.names_and_mends("socket-permissions")

    def test_a_unit_that_was_not_reloaded(self):
        edit_unit("service", "mcpx daemon\n", "changed\n")
        self.names_and_mends("unit-stale")

    def test_a_unit_with_no_oom_policy(self):
        edit_unit("service", "OOMPolicy=continue", "")
        systemctl("daemon-reload")
        self.names_and_mends("unit-oom")

    def test_a_read_only_state_directory(self):
        self.echo()
        (HOME / ".local/state/mcpx").chmod(0o500)
        self.names_and_mends("state-directory")

    def test_a_masked_unit(self):
        remove_units()
        systemctl("mask", "mcpx.socket")
        self.names_and_mends("unit-masked")

    def test_a_unit_that_listens_elsewhere(self):
        edit_unit("socket", "daemon.sock", "other.sock")
        run("mcpx", "service", "restart")
        self.names_and_mends("socket-path")

    def test_a_drop_in_that_moves_the_socket(self):
        (UNIT_DIR / "mcpx.socket.d").mkdir()
        (UNIT_DIR / "mcpx.socket.d/moved.conf").write_text("[Socket]\nListenStream=\nListenStream=%t/moved.sock\n")
        run("mcpx", "service", "restart")
        self.names_and_mends("socket-path")

    def test_a_socket_that_cannot_be_bound(self):
        edit_unit("socket", "%t/mcpx/", "/proc/none/")
        attempt("mcpx", "service", "restart")
        self.assertIn("resources", self.faults()["socket-failed"]["message"])

    @unittest.skipIf(LIKE_MACOS, "it needs the reset that Linux gives when systemd drops a connection")
    def test_a_binary_that_is_gone(self):
        edit_unit("service", "/bin/mcpx", "/bin/gone")
        run("mcpx", "service", "restart")
        self.assertIn("mcpx doctor", attempt("mcpx", "ls").stderr)
        self.names_and_mends("unit-program")

    def test_a_daemon_that_fails_is_shown_with_its_last_words(self):
        edit_unit("service", '" daemon', '" daemon --no-such-flag')
        run("mcpx", "service", "restart")
        self.assertEqual(attempt("mcpx", "ls").returncode, 1)
        until(start("mcpx", "log", "-f"), "--no-such-flag")
        self.assertIn("exit-code 2", self.faults()["daemon-failed"]["message"])
        self.assertIn("mcpx daemon", self.faults()["daemon-failed"]["message"])

    def test_another_mcpx_earlier_on_the_path(self):
        self.assertIn("/run/files/mcpx", self.faults(PATH=f"/run/files:{os.environ['PATH']}")["path"]["message"])


@unittest.skipIf(FROM_NIX, "these are about the installer")
class Installer(Installed):
    def test_its_units_mean_what_those_of_nix_do(self):
        for file in json.loads(run("mcpx", "service", "install", "--print", "--json")):
            lines = [line for line in file["content"].splitlines() if line and not line.startswith("#")]
            heads = [next(head for head in lines[at::-1] if head.startswith("[")) for at in range(len(lines))]
            ours = {(head, line) for head, line in zip(heads, lines, strict=True) if head != line}
            self.assertEqual(ours, set(unit_lines(NIX[Path(file["path"]).suffix[1:]])))
            run("systemd-analyze", "--user", "--recursive-errors=no", "verify", file["path"])
        [agent] = json.loads(run("mcpx", "service", "install", "--print", "--json", MCPX_SERVICE_MANAGER="launchd"))
        self.assertEqual(plistlib.loads(agent["content"].encode()), NIX["agent"])

    def test_installing_again_disturbs_nothing(self):
        self.echo()
        before = (shown("MainPID"), (UNIT_DIR / "mcpx.service").stat().st_ino)
        run("mcpx", "service", "install")
        self.assertEqual((shown("MainPID"), (UNIT_DIR / "mcpx.service").stat().st_ino), before)

    def test_an_edited_unit_is_left_alone(self):
        edit_unit("service", "[Service]", "[Service]\nNice=5\nEnvironment=PATH=/nix/store/0-node/bin")
        self.assertIn("left", attempt("mcpx", "service", "install").stderr)
        self.assertIn("--force", attempt("mcpx", "service", "uninstall").stderr)
        self.assertIn("Nice=5", (UNIT_DIR / "mcpx.service").read_text())

    def test_it_takes_over_from_a_daemon_that_started_itself(self):
        for _ in range(2):
            run("mcpx", "service", "uninstall")
        self.assertEqual([*UNIT_DIR.glob("**/mcpx.*")], [])
        self.echo()
        self.assertFalse(json.loads(run("mcpx", "status", "--json"))["activated"])
        with start("mcpx", "service", "install") as installing:
            while installing.poll() is None:
                self.echo()
            self.assertEqual(installing.returncode, 0, installing.stdout.read())
        self.echo()
        self.assertTrue(json.loads(run("mcpx", "status", "--json"))["activated"])
        self.assertIn("mcpx stopped", (HOME / ".local/state/mcpx/daemon.log").read_text())

    def test_a_config_home_that_only_the_shell_has(self):
        remove_units()
        moved = {"XDG_CONFIG_HOME": str(HOME / "elsewhere")}
        self.assertIn("listening on", run("mcpx", "service", "install", **moved))
        self.assertIn("ran", run("mcpx", "call", "fix.set", **moved))

    def test_awkward_paths_stay_paths(self):
        odd = HOME / "a b%t&"
        odd.mkdir()
        shutil.copy(BIN / "mcpxd", odd)
        program = shutil.copy(BIN / "mcpx", odd)
        state = {"MCPX_STATE_DIR": str(odd / "state")}
        run(program, "service", "install", **state)
        run(program, "call", "fix.echo", **state)
        self.assertTrue(json.loads(run(program, "status", "--json", **state))["activated"])


@unittest.skipIf(FROM_NIX, "these are about Homebrew's unit")
class BrewServices(unittest.TestCase):
    """The unit is as Homebrew's `to_systemd_unit` makes it from the formula: it restarts only on failure."""

    UNIT = "homebrew.mcpx.service"

    def setUp(self):
        place_binary()
        configure()
        lines = ["[Service]", "Type=simple", f'ExecStart="{BIN}/mcpx" "daemon" "--replace"', "Restart=on-failure"]
        (UNIT_DIR / self.UNIT).write_text("\n".join(lines))
        self.addCleanup((UNIT_DIR / self.UNIT).unlink)
        self.addCleanup(systemctl, "stop", self.UNIT)
        systemctl("daemon-reload")
        attempt("systemctl", "--user", "reset-failed", self.UNIT)
        systemctl("start", self.UNIT)

    def call_the_managed_daemon(self):
        run("mcpx", "call", "fix.echo")
        pid = json.loads(run("mcpx", "status", "--json"))["pid"]
        self.assertEqual(str(pid), systemctl("show", "--value", "--property", "MainPID", self.UNIT))
        return pid

    def test_it_is_recognised(self):
        pid = self.call_the_managed_daemon()
        self.assertIn(
            f"by `brew services`\n  {UNIT_DIR / self.UNIT}\ndaemon: running, pid {pid}",
            run("mcpx", "service", "status"),
        )
        self.assertIn("`brew services` manages the daemon", run("mcpx", "doctor"))
        self.assertEqual(run("mcpx", "log").count(f"is ready, as pid {pid}"), 1)

    def test_an_upgrade_leaves_the_daemon_managed(self):
        old = self.call_the_managed_daemon()
        place_binary()
        self.assertNotEqual(self.call_the_managed_daemon(), old)

    def test_a_daemon_that_keeps_failing_is_reported_and_commands_still_work(self):
        unit = UNIT_DIR / self.UNIT
        systemctl("stop", self.UNIT)
        unit.write_text(unit.read_text().replace("--replace", "--no-such-flag"))
        systemctl("daemon-reload")
        self.addCleanup(run, "mcpx", "stop")
        run("mcpx", "call", "fix.echo")
        self.assertIn("the daemon of `brew services` failed", attempt("mcpx", "doctor").stdout)

    def test_each_stop_leaves_the_next_daemon_managed(self):
        for _ in range(8):
            self.call_the_managed_daemon()
            run("mcpx", "stop")


if __name__ == "__main__":
    if LIKE_MACOS:
        systemctl("set-environment", f"LD_PRELOAD={os.environ['LD_PRELOAD']}")
    unittest.main()

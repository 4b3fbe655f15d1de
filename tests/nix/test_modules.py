"""The tests of the Nix modules. tests/nix/run starts them."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
MCPX = os.environ["MCPX"]
NIX_CONFIG = "sandbox = false\nbuild-users-group =\nsubstituters ="


def nix(value: object) -> str:
    """The value as a Nix expression."""
    literal = json.dumps(json.dumps(value)).replace("${", r"\${")
    return f"(builtins.fromJSON {literal})"


def service(options: str) -> str:
    """The config of a home with these options of `services.mcpx`."""
    return f"(home {{ services.mcpx = {{ enable = true; {options} }}; }})"


def integrated(servers: str, options: str = "") -> str:
    """The config of a home that takes these servers from `programs.mcp`."""
    return f"""(home {{
        programs.mcp = {{ enable = true; servers = {servers}; }};
        services.mcpx = {{ enable = true; enableMcpIntegration = true; {options} }};
    }})"""


def files_in(directory: Path) -> dict[str, str]:
    walk = os.walk(directory, followlinks=True)
    paths = [Path(folder, name) for folder, _, names in walk for name in names]
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


class NixError(Exception):
    """Nix could not evaluate or build an expression."""


class Case(unittest.TestCase):
    """A test with a home directory and a daemon of its own."""

    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp"))).resolve()
        self.platform = ""
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": f"{self.root}/home",
            "XDG_RUNTIME_DIR": f"{self.root}/run",
            "MCPX_STATE_DIR": f"{self.root}/state",
            "MCPX_SYSTEM_CONFIG": f"{self.root}/none.json",
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent",
            "NIX_CONFIG": NIX_CONFIG,
            "NIX_REMOTE": "local",
        }
        (self.root / "home").mkdir()
        self.addCleanup(self.mcpx, "stop")

    def execute(self, *command: str, cwd: str = "home") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, env=self.env, cwd=self.root / cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run_nix(self, expression: str, *command: str) -> str:
        real_lib = f"lib = import {os.environ['NIXPKGS_LIB']};" if "NIXPKGS_LIB" in os.environ else ""
        scope = f"import (/. + {nix(str(HERE))}) {{ binary = {nix(MCPX)}; {real_lib} {self.platform} }}"
        done = self.execute(*command, "--expr", f"with {scope}; {expression}")
        if done.returncode:
            raise NixError(done.stderr)
        return done.stdout

    def evaluate(self, expression: str) -> Any:  # noqa: ANN401
        return json.loads(
            self.run_nix(expression, "nix-instantiate", "--eval", "--strict", "--json", "--read-write-mode")
        )

    def build(self, expression: str) -> Path:
        return Path(self.run_nix(expression, "nix-build", "--no-out-link").strip())

    def config_file(self, config: str) -> Path:
        return self.build(f"{config}.services.mcpx.configFile")

    def entries(self, config: str) -> Json:
        return dict(json.loads(self.config_file(config).read_text())["mcpServers"])

    def switch(self, config: str) -> None:
        (self.root / "home/.config").symlink_to(self.build(f"homeFiles {config}") / ".config")

    def mcpx(self, *args: str, cwd: str = "home") -> subprocess.CompletedProcess[str]:
        return self.execute(MCPX, *args, cwd=cwd)

    def whoami(self, server: str, cwd: str = "home") -> Json:
        done = self.mcpx("call", f"{server}.whoami", cwd=cwd)
        self.assertEqual(done.returncode, 0, done.stderr)
        return dict(json.loads(done.stdout))


class StandIns(Case):
    def test_an_undeclared_option_is_refused_under_a_false_condition(self) -> None:
        module = "{ programs.codex = lib.mkIf false { hooks = { }; }; }"
        with self.assertRaisesRegex(NixError, "programs.codex.hooks' does not exist"):
            self.evaluate(f'(homeLacking [ "programs.codex.hooks" ] {module}).warnings')

    def test_a_value_of_the_wrong_type_is_refused(self) -> None:
        with self.assertRaisesRegex(NixError, "is not of type"):
            self.config_file(service('servers.a = { command = "a"; args = "b"; };'))


class Releases(Case):
    def option_sets(self) -> list[list[str]]:
        """What each set lacks: each option, an option under both of its names, each module, and everything."""
        names: list[str] = self.evaluate("builtins.attrNames hosts.optionalOptions")
        guidance = [name for name in names if name.endswith(("context", "text", "instructions", "opencode.rules"))]
        modules = sorted({name.split(".")[1] for name in names if name.startswith("programs.")})
        whole_modules = [[name for name in names if f".{module}." in name] for module in modules]
        return [*([name] for name in names), guidance, *whole_modules, names]

    def test_importing_changes_nothing_whatever_is_lacking(self) -> None:
        for lacking in self.option_sets():
            with self.subTest(lacking=lacking):
                self.assertEqual(files_in(self.build(f"homeFiles (homeLacking {nix(lacking)} {{ }})")), {})

    def test_the_harnesses_get_the_same_files_whatever_is_lacking(self) -> None:
        # The next test has the one piece that no file can stand in for.
        module = "{ imports = [ everyHarness ]; services.mcpx.harnesses.claude.mcp = false; }"
        expected = files_in(self.build(f"homeFiles (home {module})"))
        self.assertEqual(
            {name for name in expected if "/plugins/mcpx/" not in name},
            {f".claude/{name}" for name in ("CLAUDE.md", "settings.json", "skills/mcpx/SKILL.md")}
            | {f".codex/{name}" for name in ("AGENTS.md", "config.toml", "hooks.json")}
            | {".codex/rules/mcpx.rules", ".codex/skills/mcpx/SKILL.md", ".config/mcpx/config.json"}
            | {f".config/opencode/{name}" for name in ("AGENTS.md", "opencode.json", "tui.json")}
            | {".config/opencode/plugins/mcpx-v1.ts", ".config/opencode/skills/mcpx/SKILL.md"},
        )
        for lacking in self.option_sets():
            with self.subTest(lacking=lacking):
                self.assertEqual(files_in(self.build(f"homeFiles (homeLacking {nix(lacking)} {module})")), expected)

    def test_claude_s_gateway_is_added_or_the_missing_option_is_named(self) -> None:
        servers = self.evaluate("(home everyHarness).programs.claude-code.mcpServers")
        self.assertEqual(servers["mcpx"]["args"], ["serve"])
        with self.assertRaisesRegex(NixError, "needs programs.claude-code.mcpServers"):
            self.build('homeFiles (homeLacking [ "programs.claude-code.mcpServers" ] everyHarness)')

    def test_the_guidance_follows_the_user_s_own_under_the_old_name(self) -> None:
        module = '{ imports = [ everyHarness ]; programs.codex.custom-instructions = "Be brief."; }'
        files = files_in(self.build(f'homeFiles (homeLacking [ "programs.codex.context" ] {module})'))
        self.assertRegex(files[".codex/AGENTS.md"], r"(?s)^Be brief\.\n.*mcpx")

    def test_codex_s_files_follow_it_to_the_xdg_directory(self) -> None:
        module = "{ imports = [ everyHarness ]; home.preferXdgDirectories = true; }"
        files = files_in(self.build(f'homeFiles (homeLacking [ "programs.codex.hooks" ] {module})'))
        self.assertIn(".config/codex/hooks.json", files)

    def test_a_harness_needs_its_module_to_be_on(self) -> None:
        with self.assertRaisesRegex(NixError, "needs programs.codex.enable"):
            self.config_file(service("harnesses.codex.enable = true;"))


class Promises(Case):
    def test_every_released_output_and_option_still_exists(self) -> None:
        released = HERE.parent / "released"
        today = self.evaluate(f"import (/. + {nix(str(released / 'probes/interface.nix'))}) {{ }}")
        lists = list(released.glob("*/nix.txt"))
        self.assertTrue(lists)
        for path in lists:
            with self.subTest(release=path.parent.name):
                self.assertEqual([line for line in path.read_text().splitlines() if line not in today], [])


class Integration(Case):
    def test_every_key_that_mcpx_has_is_kept(self) -> None:
        entry = {
            "url": "https://example.com/mcp",
            "description": "Docs",
            "disabledTools": ["delete"],
            "includeTools": [],
            "oauth": {"clientId": "me", "callbackPort": 8976},
            "mcpx": {"confirm": ["write"], "scope": "session"},
        }
        config = integrated(nix({"a": entry}))
        self.assertEqual(self.entries(config), {"a": entry})
        self.assertEqual(self.evaluate(f"{config}.warnings"), [])

    def test_a_disabled_tool_cannot_be_called(self) -> None:
        self.switch(integrated('{ a = { command = lib.getExe fixture; disabledTools = [ "echo" ]; }; }'))
        self.whoami("a")
        self.assertNotEqual(self.mcpx("call", "a.echo").returncode, 0)

    def test_what_cannot_be_used_is_named_in_a_warning_without_its_value(self) -> None:
        entry = {
            "url": "https://example.com/{file:hunter}",
            "timeout": 5,
            "tools": {"hunter": {}},
            "oauth": {"redirectUrl": "hunter"},
            "mcpx": {"prelude": "{env:hunter}"},
        }
        warnings = self.evaluate(f"{integrated(nix({'a': entry}))}.warnings")
        named = {warning.split()[1].removeprefix("programs.mcp.servers.a.") for warning in warnings}
        self.assertEqual(named, {"url", "timeout", "tools", "oauth.redirectUrl", "mcpx"})
        self.assertNotIn("hunter", str(warnings))

    def test_references_are_translated_wherever_mcpx_expands_them(self) -> None:
        def servers(text: str) -> Json:
            oauth = dict.fromkeys(["clientId", "clientSecret", "clientMetadataUrl", "issuer"], text)
            return {
                "local": {"command": text, "args": [text], "env": {"A": text}, "cwd": text, "envFile": text},
                "remote": {"url": text, "headers": {"A": text}, "oauth": oauth},
                "other": {"serverUrl": text, "mcpx": {"envFile": text}},
            }

        config = integrated(nix(servers("a{env:B}${env:C}{file:/d}{file:{env:E}/f}{file:%r/g}")))
        expected = servers("a${B}${C}${file:/d}${file:${E}/f}${file:${XDG_RUNTIME_DIR}/g}")
        self.assertEqual(self.entries(config), expected)
        self.assertEqual(self.evaluate(f"{config}.warnings"), [])

    def test_a_server_gets_the_values_of_its_references(self) -> None:
        self.write("home/key", "from-file\n")
        self.env["NAME"] = "from-variable"
        entry = """{
            command = lib.getExe fixture;
            args = [ "{env:NAME}={file:~/key}" ];
            env = { A = "{file:~/key}"; B.file = "~/key"; };
        }"""
        self.switch(integrated(f"{{ a = {entry}; }}"))
        seen = self.whoami("a")
        self.assertEqual(seen["args"][1:], ["from-variable=from-file"])
        self.assertEqual([seen["env"]["A"], seen["env"]["B"]], ["from-file", "from-file"])

    def test_a_store_path_beside_a_reference_stays_a_dependency(self) -> None:
        file = self.config_file(integrated('{ a = { command = "a"; args = [ "${fixture}/{env:B}" ]; }; }'))
        self.assertIn("-fixture", self.execute("nix-store", "--query", "--references", str(file)).stdout)

    def test_the_gateway_and_servers_that_are_off_are_left_out(self) -> None:
        left_out = [
            {"command": "mcpx", "args": ["serve"]},
            {"command": "/nix/store/0-mcpx/bin/mcpx", "args": ["serve"]},
            {"command": "nix", "args": ["run", "github:owner/repo#mcpx", "--", "serve"]},
            {"command": "env", "args": ["-u", "A", "B=c", "mcpx", "serve"]},
            {"command": "sh", "args": ["-c", "exec mcpx serve"]},
            {"url": "http://127.0.0.1:7463/mcp"},
            {"command": "a", "disabled": True},
            {"command": "a", "enabled": False},
        ]
        kept = [
            {"command": "mcp-server-git", "args": ["--repository", "/src/mcpx"]},
            {"command": "/bin/mcpx", "args": ["run", "module"]},
            {"command": "uvx", "args": ["--directory", "/src/mcpx", "server"]},
            {"url": "https://example.com/mcpx"},
            {"url": "http://127.0.0.1:8000/mcp"},
        ]
        servers = {f"s{at:02}": entry for at, entry in enumerate(left_out + kept)}
        self.assertEqual(list(self.entries(integrated(nix(servers))).values()), kept)

    def test_the_service_s_own_options_win(self) -> None:
        declared = {"a": {"command": "old", "env": {"A": {"file": "/old"}, "B": "kept"}}, "b": {"command": "b"}}
        own = 'servers.a = { package = fixture; env.A = "new"; }; servers.b.enable = false;'
        [entry] = self.entries(integrated(nix(declared), own)).values()
        self.assertRegex(entry["command"], "/bin/fixture$")
        self.assertEqual(entry["env"], {"A": "new", "B": "kept"})


class Servers(Case):
    def test_the_options_are_the_keys_of_the_config(self) -> None:
        schema = json.loads(self.mcpx("config", "--schema").stdout)
        keys = schema["properties"]["mcpServers"]["additionalProperties"]["properties"]
        server = self.evaluate(service('servers.a = { url = "u"; oauth = { }; };') + ".services.mcpx.servers.a")
        self.assertEqual(set(server) - {"enable", "package", "sandbox"}, set(keys))
        self.assertEqual(set(server["oauth"]), set(keys["oauth"]["properties"]))

    def test_a_sandbox_reaches_the_config(self) -> None:
        config = service('sandbox = true; servers.a = { command = "a"; sandbox.network = [ "a.test" ]; };')
        sandbox = {"read": [], "write": [], "network": ["a.test"]}
        self.assertEqual(self.entries(config), {"a": {"command": "a", "mcpx": {"sandbox": sandbox}}})
        self.assertEqual(self.evaluate(f"{config}.services.mcpx.settings.pool"), {"sandbox": True})

    def test_a_lock_file_reaches_the_config(self) -> None:
        config = service('lockFile = "/etc/mcpx.lock"; servers.a.command = "a";')
        self.assertEqual(self.evaluate(f"{config}.services.mcpx.settings.lockFile"), "/etc/mcpx.lock")

    def test_a_search_model_reaches_the_config(self) -> None:
        config = service('searchModel = "/srv/model"; servers.a.command = "a";')
        self.assertEqual(self.evaluate(f"{config}.services.mcpx.settings.search"), {"model": "/srv/model"})

    def test_entries_reach_the_config_as_written(self) -> None:
        servers = {
            "both": {"command": "a", "url": "https://example.com/mcp", "transport": "http", "oauth": False},
            "alias": {"mcpx": {"aliasOf": "both"}},
            "off": {"disabled": True},
            "scalars": {"command": "a", "args": [1, True, "it's $(text)"], "env": {"A": 1}, "tools": []},
        }
        self.assertEqual(self.entries(service(f"servers = {nix(servers)};")), servers)

    def test_a_server_needs_one_way_to_start(self) -> None:
        for entry in ("{ }", '{ command = "a"; url = "b"; }'):
            with self.subTest(entry), self.assertRaisesRegex(NixError, "needs exactly one of"):
                self.config_file(service(f"servers.a = {entry};"))

    def test_a_package_means_its_main_program_and_a_script_means_itself(self) -> None:
        self.switch(service("servers = { a.package = fixture; b.command = fixture; c.command = fixtureScript; };"))
        for name in "abc":
            self.whoami(name)

    def test_a_server_that_is_not_enabled_is_left_out(self) -> None:
        self.assertEqual(self.entries(service('servers.a = { enable = false; package = throw "unused"; };')), {})


class Secrets(Case):
    def assert_secrets_arrive(self, directory: str) -> None:
        """The files are in `run/agenix`, which `directory` names."""
        env = {"A": "${A}", "B": {"file": f"{directory}/it's b"}}
        self.switch(
            service(f"""
                environmentFile = {nix(f"{directory}/a")};
                servers.a = {{ package = fixture; env = {nix(env)}; envFile = {nix(f"{directory}/c")}; }};
            """)
        )
        # At login, the daemon may start before the secrets are decrypted.
        self.assertNotEqual(self.mcpx("call", "a.whoami").returncode, 0)
        for name, text in {"a": "A=one", "it's b": "two\n", "c": "C=three"}.items():
            self.write(f"run/agenix.d/1/{name}", text)
        (self.root / "run/agenix").symlink_to("agenix.d/1")
        seen = self.whoami("a")["env"]
        self.assertEqual([seen[name] for name in "ABC"], ["one", "two", "three"])

    def test_agenix_on_linux(self) -> None:
        self.assert_secrets_arrive("${XDG_RUNTIME_DIR}/agenix")

    def test_sops_nix_s_runtime_directory(self) -> None:
        self.assert_secrets_arrive("%r/agenix")

    def test_agenix_on_macos(self) -> None:
        self.platform = "isDarwin = true;"
        self.env["TMPDIR"] = self.env.pop("XDG_RUNTIME_DIR")
        self.write("run/getconf", f"#!/bin/sh\necho {self.root}/run/").chmod(0o755)
        self.env["PATH"] = f"{self.root}/run:{self.env['PATH']}"
        self.assert_secrets_arrive("$(/nix/store/0-getconf/bin/getconf DARWIN_USER_TEMP_DIR)/agenix")

    def test_a_path_that_would_be_copied_or_misread_is_refused(self) -> None:
        for options in (
            "environmentFile = /etc/hostname;",
            'environmentFile = "$(pwd)/secrets";',
            'servers.a = { command = "a"; env.A.file = /etc/hostname; };',
            'servers.a = { command = "a"; envFile = /etc/hostname; };',
        ):
            with self.subTest(options), self.assertRaisesRegex(NixError, "is not of type"):
                self.config_file(service(options))


class BuildCheck(Case):
    def test_a_bad_value_fails_the_build(self) -> None:
        for options, message in {
            'settings.pool.idleTimeout = "soon";': "idleTimeout",
            'settings.pol.idleTimeout = "5m";': "did you mean pool",
            'servers.a = { command = "a"; mcpx.excludeTool = [ "b" ]; };': "excludeTools",
            'servers.a = { command = "a"; disabledTools = [ "[" ]; };': "disabledTools",
            'servers.a.command = removeAttrs fixture [ "meta" ];': "names no main program",
        }.items():
            with self.subTest(options), self.assertRaisesRegex(NixError, message):
                self.config_file(service(options))

    def test_what_exists_only_at_run_time_is_not_looked_for(self) -> None:
        env = {"A": "${UNSET}", "B": {"file": "/absent"}, "C": "$cmd:false", "D": "${file:/absent}"}
        entry = {"command": "absent", "cwd": "/absent", "envFile": "/absent", "env": env}
        options = {"imports": ["claude"], "daemon": {"tlsKey": "/absent"}}
        self.config_file(service(f'servers.a = {nix(entry)}; settings = {nix(options)}; environmentFile = "/absent";'))

    def test_a_cross_build_does_not_run_mcpx(self) -> None:
        self.platform = "isCross = true;"
        self.config_file(service('package = pkgs.packageOf "mcpx" "/bin/false";'))

    def test_the_package_is_compiled_once_and_then_run(self) -> None:
        package = f"""(import (/. + {nix(str(HERE.parents[1] / "nix/package.nix"))}) {{
            inherit lib;
            stdenv = null;
            installShellFiles = null;
            rustPlatform.buildRustPackage = arguments: arguments;
        }})"""
        self.assertEqual(self.evaluate(f"with {package}; [ doCheck doInstallCheck ]"), [False, True])
        script = "runHook() { :; }\n" + self.evaluate(f"{package}.installCheckPhase")
        for program, code in ((MCPX, 0), ("/bin/false", 1)):
            self.env["out"] = str(self.build(f'pkgs.packageOf "mcpx" {nix(program)}'))
            self.assertEqual(self.execute("bash", "-ec", script).returncode, code)


class Hosts(Case):
    def test_a_module_can_be_imported_twice(self) -> None:
        for host, from_flake, plain in (
            ("(hosts.homeManager [ ])", "homeModules", "homeManagerModule"),
            ("(hosts.nixos { hasEnableDefaultPath = true; })", "nixosModules", "nixosModule"),
            ("hosts.darwin", "darwinModules", "darwinModule"),
        ):
            modules = [f"flake.{from_flake}.default", f"withoutFlakes.{plain}"]
            for first, second in ((0, 0), (1, 1), (0, 1)):
                with self.subTest(first=modules[first], second=modules[second]):
                    own = '{ services.mcpx = { enable = true; servers.a = { command = "a"; args = [ "b" ]; }; }; }'
                    config = f"(evaluate [ {host} {modules[first]} {modules[second]} {own} ])"
                    self.assertEqual(self.entries(config), {"a": {"command": "a", "args": ["b"]}})
                    self.build(f"{config}.services.mcpx.package")

    def test_nixos_leaves_the_daemon_the_user_s_path(self) -> None:
        for has_option in ("true", "false"):
            host = f"(hosts.nixos {{ hasEnableDefaultPath = {has_option}; }})"
            config = f"(evaluate [ {host} flake.nixosModules.default {{ services.mcpx.enable = true; }} ])"
            self.assertIsNone(self.evaluate(f"{config}.systemd.user.services.mcpx.environment").get("PATH"))

    def test_a_server_that_the_kernel_kills_does_not_stop_the_service(self) -> None:
        self.assertEqual(self.evaluate(f"{service('')}.systemd.user.services.mcpx.Service.OOMPolicy"), "continue")


class DevShell(Case):
    def setUp(self) -> None:
        super().setUp()
        self.switch(service('servers = { own.package = fixture; pinned.command = "hidden"; };'))
        self.write("project/src/main.rs", "")
        self.execute("git", "init", cwd="project")

    def enter(self, hook: str) -> None:
        script = self.build(f'pkgs.writeText "hook" ({hook})')
        done = self.execute("bash", "-euc", f". {script}; printenv MCPX_OVERRIDE_PATHS")
        self.env["MCPX_OVERRIDE_PATHS"] = done.stdout.strip()

    def test_its_servers_run_in_the_project(self) -> None:
        args = nix(["${workspaceFolder}"])
        self.enter(f"flake.lib.shellHook {{ inherit pkgs; servers.pinned = {{ package = fixture; args = {args}; }}; }}")
        seen = self.whoami("pinned", cwd="project/src")
        self.assertEqual([seen["cwd"], seen["args"][1]], [f"{self.root}/project"] * 2)

    def test_the_user_s_servers_and_trust_rules_still_hold(self) -> None:
        self.write("project/.mcpx.json", json.dumps({"mcpServers": {"theirs": {"command": "true"}}}))
        self.enter("flake.lib.shellHook { inherit pkgs; servers.pinned.package = fixture; }")
        self.assertEqual(self.whoami("own", cwd="project")["cwd"], f"{self.root}/home")
        self.assertIn("is not trusted", self.mcpx("call", "theirs.any", cwd="project").stderr)

    def test_an_inner_shell_keeps_the_servers_of_an_outer_one(self) -> None:
        self.enter("withoutFlakes.shellHook { servers.outer.package = fixture; }")
        self.enter("withoutFlakes.shellHook { servers.inner.package = fixture; }")
        self.whoami("outer")
        self.whoami("inner")

    def test_a_bad_value_fails_the_shell(self) -> None:
        with self.assertRaisesRegex(NixError, "scope"):
            self.enter('flake.lib.shellHook { inherit pkgs; servers.a = { command = "a"; mcpx.scope = "all"; }; }')


if __name__ == "__main__":
    unittest.main()

"""How each kind of fenced block is run. The words after its fence say which kind it is."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from stage import CONFIG, TOOLS, Stage, expect

# The only lines that are not run, and why.
NOT_RUN = {
    "brew tap local/mcpx SOURCE": "there is no Homebrew here",
    "brew install --HEAD local/mcpx/mcpx": "there is no Homebrew here",
    "nix profile install SOURCE": "a Nix build needs the network",
    "mcpx service install": "it needs a service manager, under which tests/service/systemd runs it",
    "journalctl -t mcpx SERVER=git OUTCOME=timeout": "it would read the machine's own journal",
    "tests/run": "it runs this test",
    "tests/install tests/conformance": ".ci/run runs it",
    "python3 tests/conformance/run.py target/debug/mcpx": ".ci/run runs it",
    "tests/faults/run.py target/debug/mcpx --seed 7 --seconds 300": ".ci/run runs its short form",
    "FUZZ_INPUTS=100000 tests/fuzz catalog": "it takes an hour; tests/run has its short form",
}
DEBIAN = (TOOLS / ".debian").resolve()
QUESTION_ID = r"\b[0-9a-f]{8}\b"
# These parts of the output change from run to run, so each matches any text of its kind.
VARYING = "|".join(
    [
        QUESTION_ID,
        r"\d{4}-\d\d-\d\d(?:T[\d:]+Z)?",  # a date or a time
        r"\d+(?:\.\d+)+",  # a version or a measurement
        r"\d+(?= options| MiB| ms)",
        r"(?<=pid )\d+",
        r"(?:(?<=up )|(?<=idle )|(?<=listed ))\d+[sm](?: ?\d+s)?",  # an age
    ]
)


def without_comment(line: str) -> str:
    return re.sub(r"\s+# .*", "", line)


def shell(stage: Stage, text: str) -> None:
    """Checks that every line succeeds."""
    lines = [line for line in text.splitlines() if without_comment(line) not in NOT_RUN]
    stage.run(stage.local("\n".join(lines)))


def console(stage: Stage, text: str) -> None:
    """Checks that each `$` command prints the text below it, in which `…` matches anything.

    The command must succeed, unless its comment is `exits N` or `until Ctrl-C`.
    """
    before, *parts = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", text)
    expect(not before, "it does not start with a command")
    for written, shown in zip(parts[::2], parts[1::2], strict=True):
        command = stage.local(written)
        if command.startswith("export "):
            # Each command has its own shell, so the stage keeps the variables.
            stage.env |= dict(word.split("=", 1) for word in shlex.split(command)[1:])
        if command.endswith("# until Ctrl-C"):
            with stage.shell(command) as process:
                assert process.stdout
                output = "".join(process.stdout.readline() for _ in shown.splitlines())
        else:
            code = re.search(r"# exits (\d+)$", command)
            output = stage.run(command, int(code[1]) if code else 0)
        for name in set(re.findall(r"\b[A-Z]+_ID\b", shown)) & stage.stand_ins.keys():
            output = output.replace(stage.stand_ins[name].partition("?")[0], name)
        pieces = re.split(f"({VARYING})", shown.rstrip())
        pattern = f"({VARYING})".join(re.escape(piece).replace("…", ".*") for piece in pieces[::2])
        output = output.replace(stage.env["HOME"], "~").replace(f"{DEBIAN}/share", "/usr/share")
        found = re.fullmatch(pattern, output.rstrip(), re.DOTALL)
        expect(found, f"{command}\nprinted:\n{output}")
        assert found
        # A later command may use an id that this one printed.
        for in_page, printed in zip(pieces[1::2], found.groups(), strict=True):
            if re.fullmatch(QUESTION_ID, in_page):
                stage.stand_ins[in_page] = printed


def config(stage: Stage, text: str) -> None:
    """Checks that the block is a valid user config, causes no warning, and that its servers list their tools."""
    text = stage.local(text)
    stage.write(CONFIG, text)
    stage.write("sample.json", sample := json.loads(re.sub(r",(?=\s*[}\]])", "", text)))
    schema = stage.document("mcpx config --schema")
    stage.write("schema.json", schema | {"additionalProperties": False})
    stage.run(f"{shlex.quote(str(TOOLS))}/.venv/bin/jsonschema -i ../sample.json ../schema.json")
    for name, entry in sample.get("mcpServers", {}).items():
        if "oauth" in entry:
            stage.run(f"mcpx auth login {name}")
    stage.document("mcpx config --json")
    if names := {name for key in ("mcpServers", "apis", "adapters", "plugins") for name in sample.get(key, {})}:
        listed = stage.document("mcpx ls --json")
        expect(names <= {row["server"] for row in listed if row["tools"]}, listed)


def host(stage: Stage, text: str) -> None:
    """Checks that an MCP client with this config gets tools."""
    for entry in json.loads(text)["mcpServers"].values():
        variables = [f"{name}={value}" for name, value in stage.env.items() if name.startswith(("MCPX_", "DBUS_"))]
        command = shlex.join([*variables, entry["command"], *entry["args"]])
        [listed] = stage.document(f"mcpx ls --json --stdio {shlex.quote(command)}")
        expect(listed["tools"], listed)


def manifest(stage: Stage, text: str) -> None:
    """Checks that the block is the manifest of a module that is ready to start."""
    name = json.loads(text)["id"]
    stage.write(f"home/.ai/modules/{name}/module.json", text)
    listed = stage.document("mcpx list --json")
    expect([(module["id"], module["status"]) for module in listed] == [(name, "ready")], listed)


def opencode(stage: Stage, text: str) -> None:
    """Checks that the block names a file that the installer writes, and options that the plugin has."""
    stage.run("mcpx harness install opencode")
    match json.loads(text):
        case {"plugin": [[path, options]]} | {"plugins": [{"package": path, "options": options}]}:
            folder = stage.root / "home/.config/opencode"
            expect((folder / path).exists(), f"{path} is not installed")
            known = json.loads((folder / "plugins/mcpx/core/options.json").read_text())
            expect(set(options) <= set(known), f"the options are {known}")
        case other:
            expect(False, f"{other} names no plugin")


def nix(stage: Stage, text: str) -> None:
    """Checks that the block evaluates with the flake's module, and that its servers work."""
    sample = stage.write("sample.nix", "{ config, inputs, pkgs }:\n" + text)
    evaluate = ["--store", "dummy://", "--eval", "--strict", "--json", "--argstr", "sample", str(sample)]
    evaluate += ["--argstr", "venv", str(TOOLS / ".venv")]
    servers = stage.document(shlex.join(["nix-instantiate", *evaluate, str(Path(__file__).with_name("sample.nix"))]))
    config(stage, json.dumps({"mcpServers": servers}))


def script(name: str, command: str) -> Callable[[Stage, str], None]:
    def run(stage: Stage, text: str) -> None:
        stage.write(name, stage.local(text))
        stage.run(command)

    return run


def save(stage: Stage, path: str, text: str) -> None:
    stage.write(path, text)


def runner(label: str) -> Callable[[Stage, str], None]:
    match label.split():
        case ["sh"]:
            return shell
        case ["console"]:
            return console
        case ["json" | "jsonc"]:
            return config
        case ["json", "host"]:
            return host
        case ["json", "manifest"]:
            return manifest
        case ["json", "opencode"]:
            return opencode
        case ["nix"]:
            return nix
        case ["python"]:
            return script("project/sample.py", "mcpx run ./sample.py")
        case ["ts"]:
            return script("project/sample.ts", "mcpx run --typecheck ./sample.ts")
        # A file that a later block uses.
        case [_, "file", path]:
            return lambda stage, text: save(stage, path, text)
        # A file in the current directory, which a later block runs.
        case ["ts", path] if path.startswith("./"):
            return script(f"project/{path}", f"mcpx diagnose {path}")
        # A named script, which a later block runs.
        case ["ts", name]:
            return script(f"home/.config/mcpx/scripts/{name}", f"mcpx diagnose {Path(name).stem}")
    return lambda _stage, _text: expect(False, f"examples.py cannot run a block that is labelled {label!r}")

//! The two promises, tested against each release that is recorded in `tests/released/`.
//!
//! 1. A program that was written against a release keeps working.
//! 2. What a release stored opens whole.
//!
//! `tests/released/record.py` wrote the lists and the sample files, so the names and values here come from it.
//! `tests/nix/` tests the Nix options and the flake's outputs.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::SystemTime;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sandbox::{MCPX, Run, Sandbox, assert_has, column, in_repository, tool};

/// The folder of one recorded release.
struct Release(PathBuf);

fn releases() -> Vec<Release> {
    let entries = fs::read_dir(in_repository("tests/released")).unwrap();
    let folders = entries.map(|entry| entry.unwrap().path());
    let releases: Vec<_> = folders.filter(|path| path.join("files.json").exists()).map(Release).collect();
    assert!(!releases.is_empty());
    releases
}

impl Release {
    fn read(&self, name: &str) -> String {
        let path = self.0.join(name);
        // This is shown when a test fails, and names the release.
        println!("reading {}", path.display());
        fs::read_to_string(path).unwrap()
    }

    /// The lines of a file that are not indented, each with the indented lines below it.
    fn sections(&self, name: &str) -> Vec<(String, Vec<String>)> {
        let mut sections: Vec<(String, Vec<String>)> = Vec::new();
        for line in self.read(name).lines() {
            match line.strip_prefix("  ") {
                Some(indented) => sections.last_mut().unwrap().1.push(indented.to_owned()),
                None => sections.push((line.to_owned(), Vec::new())),
            }
        }
        sections
    }
}

/// Fails unless each released line is also one of today's.
#[track_caller]
fn assert_kept<'a>(what: &str, released: impl IntoIterator<Item = &'a str>, today: &str) {
    let today: BTreeSet<_> = today.lines().collect();
    let lost: Vec<_> = released.into_iter().filter(|line| !today.contains(line)).collect();
    assert!(lost.is_empty(), "{what} has lost:\n{}", lost.join("\n"));
}

fn probe(name: &str) -> String {
    in_repository(&format!("tests/released/probes/{name}")).display().to_string()
}

/// The facts about a JSON document, one on each line.
fn info(s: &Sandbox, json: &str, flags: &[&str]) -> String {
    let input = fs::File::open(s.write("document.json", json)).unwrap();
    let mut python = s.program(tool("python"));
    python.arg(probe("members.py")).args(flags).stdin(input);
    s.finish(python.spawn().unwrap()).ok()
}

fn curl(s: &Sandbox, args: &[&str]) -> Run {
    s.finish(s.program("curl").arg("--silent").args(args).spawn().unwrap())
}

/// Sends a request to the daemon's socket, and returns the reply's body.
fn request(s: &Sandbox, route: &str, curl_args: &[&str]) -> String {
    let socket = s.path("state/daemon.sock").display().to_string();
    curl(s, &[&["--unix-socket", &socket, &format!("http://mcpx{route}")], curl_args].concat()).ok()
}

/// A sandbox whose daemon is running.
fn with_daemon() -> Sandbox {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["ls"]).ok();
    s
}

/// An HTTP server from `tests/fixtures/`. It ends when this is dropped, because its stdin closes.
struct Fixture {
    process: Child,
    origin: String,
}

impl Fixture {
    fn start(s: &Sandbox, name: &str) -> Self {
        let mut python = s.program(tool("python"));
        python.arg("-S").arg(in_repository(&format!("tests/fixtures/{name}")));
        let process = python.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut fixture = Self { process, origin: String::new() };
        fixture.origin = fixture.read_line();
        fixture
    }

    fn read_line(&mut self) -> String {
        BufReader::new(self.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }
}

/// A user who has upgraded from a release, and so has the files that the release wrote.
struct User {
    s: Sandbox,
    /// Stands in for the HTTP server that the release talked to. It is also the proxy for the sample's `.invalid`
    /// hosts, and refuses every request to them.
    fixture: Fixture,
}

/// One user for each release, with the OAuth fixture.
fn users() -> impl Iterator<Item = User> {
    releases().into_iter().map(|release| User::restore(&release, "oauth.py"))
}

/// The name of the file in which mcpx keeps something about this URL or directory.
fn file_name_for(key: &str) -> String {
    Sha256::digest(key)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl User {
    fn restore(release: &Release, fixture: &str) -> Self {
        let s = Sandbox::new();
        let fixture = Fixture::start(&s, fixture);
        let root = s.root.display().to_string();
        let text = release
            .read("files.json")
            .replace("@ROOT@", &root)
            .replace("@ORIGIN@", &fixture.origin)
            .replace("@NOW@", &SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string())
            .replace("@URL_HASH@", &file_name_for(&format!("{}/mcp", fixture.origin)))
            .replace("@PROJECT_HASH@", &file_name_for(&format!("{root}/project")));
        let files: serde_json::Map<String, Value> = serde_json::from_str(&text).unwrap();
        for (name, file) in &files {
            restore_file(&s, name, file);
        }
        fs::set_permissions(s.path("state"), fs::Permissions::from_mode(0o700)).unwrap();
        symlink(in_repository("tests/fixtures/server.py"), s.path("home/fixture.py")).unwrap();
        Self { s, fixture }
    }

    /// Runs a shell command in the home directory.
    fn run(&self, command: &str) -> Run {
        let folder_of = |program: &Path| program.parent().unwrap().to_owned();
        let mut path = vec![folder_of(MCPX.as_ref()), self.s.path("bin")];
        path.extend([folder_of(&tool("python3")), folder_of(&tool("bun"))]);
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        let mut shell = self.s.program("/bin/sh");
        shell.args(["-c", command]).current_dir(self.s.path("home"));
        shell.env("PATH", std::env::join_paths(path).unwrap()).env("ORIGIN", &self.fixture.origin);
        shell.env("http_proxy", &self.fixture.origin).env("no_proxy", "127.0.0.1,mcpx");
        self.s.finish(shell.spawn().unwrap())
    }

    fn run_in_project(&self, command: &str) -> Run {
        self.run(&format!("cd ../project && {command}"))
    }
}

fn restore_file(s: &Sandbox, name: &str, file: &Value) {
    let text = file["text"].as_str().unwrap_or_default();
    let path = s.write(name, text);
    if let Some(statements) = file["sql"].as_array() {
        let database = rusqlite::Connection::open(&path).unwrap();
        for statement in statements {
            database.execute_batch(statement.as_str().unwrap()).unwrap();
        }
    }
    let mode = u32::from_str_radix(file["mode"].as_str().unwrap(), 8).unwrap();
    if mode & 0o100 != 0 {
        fs::remove_file(&path).unwrap();
        s.write_program(name, text);
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// The first promise.
mod interface {
    use super::*;

    /// Whether these words are accepted, and belong to `command`. With `--help` after them, nothing is run.
    fn shows_help(s: &Sandbox, words: &str, command: &str) -> bool {
        let args: Vec<_> = words.split(' ').chain(["--help"]).collect();
        let help = s.run(&args).stdout;
        let usage = help.lines().find_map(|line| line.strip_prefix("Usage: mcpx "));
        usage.is_some_and(|usage| format!("{usage} ").starts_with(&format!("{command} ")))
    }

    #[test]
    fn every_command_alias_and_flag_is_accepted() {
        let s = Sandbox::new();
        for release in releases() {
            let mut refused = Vec::new();
            for (command, mut lines) in release.sections("commands.txt") {
                lines.push(command.clone());
                refused.extend(lines.into_iter().filter(|line| !shows_help(&s, line, &command)));
            }
            assert!(refused.is_empty(), "these are no longer accepted:\n{}", refused.join("\n"));
        }
    }

    #[test]
    fn every_setting_has_its_key_and_variable() {
        let settings = Sandbox::new().run(&["settings", "--json"]).json();
        let mut today = String::new();
        for setting in settings.as_array().unwrap() {
            today +=
                &format!("{} {}\n", setting["key"].as_str().unwrap(), setting["variable"].as_str().unwrap());
        }
        for release in releases() {
            assert_kept("the list of settings", release.read("settings.txt").lines(), &today);
        }
    }

    #[test]
    fn every_script_global_exists() {
        let s = Sandbox::new();
        let javascript = s.run(&["run", "--runtime", "embedded", &probe("globals.js")]).ok();
        let python = s.run_having(&["python3"], &["run", &probe("globals.py")]).ok();
        for release in releases() {
            assert_kept("JavaScript", release.read("globals.js.txt").lines(), &javascript);
            assert_kept("Python", release.read("globals.py.txt").lines(), &python);
        }
    }

    #[test]
    fn every_route_is_served() {
        let s = with_daemon();
        // The body is malformed, so the daemon finds the route and runs nothing.
        let error_kind = |route: &str| {
            let reply: Value = serde_json::from_str(&request(&s, route, &["--data", "["])).unwrap();
            reply["error"]["kind"].clone()
        };
        assert_eq!(error_kind("/v1/no-such-route"), "not-found");
        for release in releases() {
            for route in
                release.read("routes.txt").lines().filter_map(|line| line.strip_suffix(":params exists"))
            {
                assert_eq!(error_kind(route), "usage", "{route}");
            }
        }
    }

    /// The member that a fact says a request must have.
    fn required_in_request(fact: &str) -> Option<&str> {
        let member = fact.strip_suffix(" required")?;
        (member.starts_with("caller") || member.contains(":params")).then_some(member)
    }

    #[test]
    fn every_route_has_its_parameters_and_reply() {
        let s = with_daemon();
        let today = info(&s, &request(&s, "/v1/openapi.json", &[]), &["--openapi"]);
        for release in releases() {
            let released = release.read("routes.txt");
            // A parameter may become optional.
            assert_kept(
                "the API",
                released.lines().filter(|fact| required_in_request(fact).is_none()),
                &today,
            );
            let was_released = |fact: String| released.lines().any(|line| line == fact);
            for member in today.lines().filter_map(required_in_request) {
                let (parent, _) = member.rsplit_once('.').unwrap();
                if was_released(format!("{parent} exists")) {
                    assert!(was_released(format!("{member} required")), "old requests lack {member}");
                }
            }
        }
    }

    #[test]
    fn every_example_has_its_exit_code_and_json_members() {
        for release in releases() {
            let user = User::restore(&release, "oauth.py");
            for (command, released) in release.sections("examples.txt") {
                let run = user.run(&command);
                let what = format!("{command}\n{run:?}\n");
                assert!(serde_json::from_str::<Value>(&run.stdout).is_ok(), "no JSON from {what}");
                let today = format!("exit {}\n{}", run.code.unwrap(), info(&user.s, &run.stdout, &[]));
                assert_kept(&what, released.iter().map(String::as_str), &today);
            }
        }
    }
}

/// The second promise.
mod storage {
    use super::*;

    #[test]
    fn a_trusted_file_is_trusted_until_it_changes() {
        for user in users() {
            assert_has(&user.run_in_project("mcpx types secure").ok(), "function grants(");
            let after_edit = user.run_in_project("echo >>.mcpx.json && mcpx call secure.grants --json");
            assert_eq!(after_edit.document()["error"]["kind"], "untrusted");
        }
    }

    #[test]
    fn a_login_is_sent_and_can_be_refreshed() {
        for user in users() {
            assert_eq!(user.run_in_project("mcpx call secure.grants").json(), json!({}));
            user.run_in_project("mcpx call secure.expire").ok();
            assert_eq!(user.run_in_project("mcpx call secure.grants").json(), json!({"refresh_token": 1}));
        }
    }

    #[test]
    fn the_token_is_accepted_over_tcp() {
        for user in users() {
            let header = format!("Authorization: Bearer {}", user.s.read("state/token").trim());
            user.run("MCPX_DAEMON_LISTEN=127.0.0.1:0 mcpx ls").ok();
            let status = user.run("mcpx status --json").json();
            let url = format!("{}/v1/status", status["url"].as_str().unwrap());
            let reply = curl(&user.s, &["--fail", "--header", &header, &url]).json();
            assert_eq!(reply["result"]["pid"], status["pid"]);
        }
    }

    /// A catalog is found by the fingerprint of its server's definition, so this also pins the fingerprints.
    #[test]
    fn the_cached_catalogs_answer_when_no_server_can_start() {
        for user in users() {
            fs::remove_dir_all(user.s.path("bin")).unwrap();
            let listing = user.run("mcpx ls --json").json();
            let rows = listing.as_array().unwrap();
            for (namespace, tool) in [
                ("local", "echo"),
                ("stateful", "echo"),
                ("lookup", "echo"),
                ("remote", "grants"),
                ("client", "grants"),
                ("program", "greet"),
                ("shop", "listPets"),
            ] {
                let row = rows.iter().find(|row| row["namespace"] == namespace).unwrap();
                assert_eq!(row["error"], Value::Null, "{namespace}");
                user.run(&format!("mcpx types {namespace}.{tool}")).ok();
            }
            assert_has(&user.run("mcpx types local.echo").ok(), "text?: string");
            assert_eq!(user.run("mcpx status --json").json()["instances"], json!([]));
        }
    }

    #[test]
    fn the_counts_of_calls_are_shown() {
        for user in users() {
            user.run("mcpx ls").ok();
            let stats = user.run("mcpx stats local --json").json();
            assert_eq!(column(&stats, "tool"), json!(["echo", "fail"]));
            assert_eq!(column(&stats, "calls"), json!([2, 1]));
            assert_eq!(column(&stats, "errors"), json!([0, 1]));
            assert!(stats[0]["meanMs"].as_f64().unwrap() > 0.0);
        }
    }

    #[test]
    fn a_session_is_told_once_that_its_instance_was_lost() {
        for user in users() {
            let call = "mcpx call --session one stateful.echo --json";
            assert_eq!(user.run(call).document()["error"]["kind"], "state-lost");
            user.run(call).ok();
        }
    }

    #[test]
    fn the_history_of_a_schema_explains_an_old_call() {
        for user in users() {
            let report = user.run(r#"mcpx exec 'await local.echo({ message: "hi" })'"#);
            assert_has(&report.fails(1), "`message` was removed on");
        }
    }

    #[test]
    fn an_observed_shape_is_in_the_types() {
        for user in users() {
            assert_has(&user.run("mcpx types local.echo").ok(), "/* observed */ { text: string }");
        }
    }

    #[test]
    fn an_artifact_is_listed_and_read() {
        for user in users() {
            let listing = user.run("mcpx artifact list --json").json();
            assert_eq!(column(&listing, "name"), json!(["note.md"]));
            assert_eq!(user.run(&format!("mcpx artifact get {}", listing[0]["id"])).ok(), "kept");
        }
    }

    #[test]
    fn what_was_installed_in_a_harness_is_removed_whole() {
        for user in users() {
            user.run("mcpx harness uninstall claude && mcpx harness uninstall codex").ok();
            for name in [".agents", ".claude", ".claude.json", ".codex"] {
                assert!(!user.s.path("home").join(name).exists(), "{name} is left");
            }
        }
    }

    #[test]
    fn the_opencode_plugin_uses_the_chosen_daemon() {
        for user in users() {
            user.run("mcpx harness install opencode").ok();
            let plugin = "$HOME/.config/opencode/plugins/mcpx";
            let status = user
                .run_in_project(&format!("bun '{}' {plugin} mcpx_daemon_status {{}}", probe("opencode.mjs")));
            assert_has(&status.ok(), "This project uses other");
        }
    }

    #[test]
    fn a_module_is_upgraded_from_its_origin_unless_it_was_edited() {
        for user in users() {
            let installed = "home/.ai/modules/greeter/run.sh";
            let original = user.s.read(installed);
            user.s.write("greeter/run.sh", "echo new");
            user.s.write(installed, "echo mine");
            assert_has(&user.run("mcpx upgrade greeter").fails(1), "run.sh");
            user.s.write(installed, original);
            assert_has(&user.run("mcpx upgrade greeter").ok(), "1.0.0");
            assert_eq!(user.s.read(installed), "echo new");
        }
    }

    /// The upgrade needs no `--accept`, because the receipt says that the user accepted the unencrypted address.
    #[test]
    fn a_server_is_upgraded_from_its_registry() {
        for release in releases() {
            let mut user = User::restore(&release, "registry.py");
            let remote = json!({"type": "streamable-http", "url": "http://hosted.invalid/mcp"});
            let entry =
                json!({"server": {"name": "com.example/hosted", "version": "2.0.0", "remotes": [remote]}});
            writeln!(user.fixture.process.stdin.as_ref().unwrap(), "{entry}").unwrap();
            assert_eq!(user.fixture.read_line(), "held");
            let report = user.run("mcpx upgrade hosted").ok();
            assert_has(&report, "1.0.0");
            assert_has(&report, "2.0.0");
        }
    }
}

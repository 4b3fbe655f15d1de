//! Gives each test its own home directory, project and daemon.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

pub const MCPX: &str = env!("CARGO_BIN_EXE_mcpx");
pub const MCPXD: &str = env!("CARGO_BIN_EXE_mcpxd");
/// Only a failing test waits this long.
const EVENT_TIMEOUT: Duration = Duration::from_secs(60);

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tool(name: &str) -> PathBuf {
    let places =
        ["node_modules/.bin", ".venv/bin"].map(|dir| in_repository(&format!("tests/tools/{dir}/{name}")));
    places.into_iter().find(|path| path.exists()).unwrap_or_else(|| panic!("no {name}; run tests/install"))
}

/// The library that makes Linux's sockets behave as macOS's do.
static XNU: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let draft = tempfile::NamedTempFile::new_in(dir).unwrap().into_temp_path();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(&draft).arg(in_repository("tests/fixtures/xnu.c"));
    assert!(cc.status().unwrap().success());
    // Another test process may have the last one loaded.
    draft.persist(dir.join("xnu.so")).unwrap();
    dir.join("xnu.so")
});

pub struct Sandbox {
    pub root: PathBuf,
    /// `MCPX_TEST_AS_MACOS` sets this for every test.
    is_like_macos: bool,
    events: Receiver<String>,
    seen: RefCell<Vec<String>>,
    _dir: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        // The default temporary directory on macOS is too long for a socket's path.
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in ["home", "project", "run"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        // Each fixture server connects to this socket, and reports its events as lines.
        let listener = UnixListener::bind(root.join("witness")).unwrap();
        let (sender, events) = channel();
        std::thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let sender = sender.clone();
                let mut lines =
                    BufReader::new(server).lines().map_while(Result::ok).chain(["gone".to_owned()]);
                std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
            }
        });
        let is_like_macos = std::env::var_os("MCPX_TEST_AS_MACOS").is_some();
        Self { root, is_like_macos, events, seen: RefCell::default(), _dir: dir }
    }

    /// Makes sockets behave as they do on macOS, even on Linux.
    pub fn like_macos(mut self) -> Self {
        self.is_like_macos = true;
        self
    }

    /// With the fixture as the server `fix`, started with these flags.
    pub fn with_fixture(flags: &[&str]) -> Self {
        let sandbox = Self::new();
        sandbox.servers(json!({"fix": sandbox.fixture(flags)}));
        sandbox
    }

    /// With the fixture as the server `fix`, under these options.
    pub fn with_options(options: Value) -> Self {
        let sandbox = Self::new();
        sandbox.servers(json!({"fix": sandbox.fixture_with(&[], json!({"mcpx": options}))}));
        sandbox
    }

    /// Runs a command in a session.
    pub fn run_as(&self, session: &str, args: &[&str]) -> Run {
        self.run(&[&["--session", session], args].concat())
    }

    /// Runs a command with these programs, and no others, on its PATH.
    pub fn run_having(&self, programs: &[&str], args: &[&str]) -> Run {
        self.finish(self.having(programs, args).spawn().unwrap())
    }

    pub fn having(&self, programs: &[&str], args: &[&str]) -> Command {
        let dir = self.path(&format!("bin/{}", programs.join("+")));
        fs::create_dir_all(&dir).unwrap();
        for name in programs {
            let is_ours = ["bun", "deno", "python3", "tsc"].contains(name);
            let _ = symlink(if is_ours { tool(name) } else { which::which(name).unwrap() }, dir.join(name));
        }
        let mut command = self.command(args);
        command.env("PATH", dir).env("TMPDIR", self.path("run"));
        command
    }

    /// Runs a command, and any daemon that it starts, as if the disk were full once a file has so many `blocks` of 512 bytes.
    pub fn run_with_full_disk(&self, blocks: u32, args: &[&str]) -> Run {
        self.run_limited(&format!("trap '' XFSZ; ulimit -f {blocks}"), args)
    }

    /// Runs a command after the shell commands `limits`. A daemon that it starts cannot lift those limits.
    pub fn run_limited(&self, limits: &str, args: &[&str]) -> Run {
        let mut shell = self.program("/bin/sh");
        shell.args(["-c", &format!("{limits}; exec \"$@\""), "sh", MCPX]).args(args);
        self.finish(forbid_raising_limits(&mut shell).spawn().unwrap())
    }

    pub fn run_in(&self, dir: &str, args: &[&str]) -> Run {
        self.run_with(args, |command| command.current_dir(self.path(dir)))
    }

    pub fn daemon_pid(&self) -> u64 {
        self.run(&["status", "--json"]).json()["pid"].as_u64().unwrap()
    }

    /// Waits until the daemon has exited. Its servers may end first, while its socket still takes connections.
    pub fn kill_daemon(&self) {
        let pid = self.daemon_pid();
        let mut process = waitpid_any::WaitHandle::open(pid as i32).unwrap();
        kill(pid, rustix::process::Signal::KILL);
        process.wait().unwrap();
    }

    /// Puts new copies of `mcpx` at this path and of `mcpxd` beside it, as an upgrade does.
    pub fn install_mcpx(&self, name: &str) -> PathBuf {
        self.install_program(MCPXD, Path::new(name).with_file_name("mcpxd"));
        self.install_program(MCPX, name)
    }

    /// Another process makes the copy, because a file that one of our threads has open cannot be run.
    pub fn install_program(&self, program: &str, name: impl AsRef<Path>) -> PathBuf {
        let draft = self.path("mcpx.draft");
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        assert!(Command::new("cp").arg(program).arg(&draft).status().unwrap().success());
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Returns the field `key` of each running instance.
    pub fn instances(&self, key: &str) -> Value {
        column(&self.run(&["status", "--json"]).json()["instances"], key)
    }

    /// A config entry for the fixture server.
    pub fn fixture(&self, flags: &[&str]) -> Value {
        let mut args = vec![
            json!("-S"),
            json!(in_repository("tests/fixtures/server.py")),
            json!("--witness"),
            json!(self.path("witness")),
        ];
        args.extend(flags.iter().map(|flag| json!(flag)));
        json!({"command": tool("python"), "args": args})
    }

    /// Like `fixture`, with further fields in the entry.
    pub fn fixture_with(&self, flags: &[&str], more: Value) -> Value {
        let mut entry = self.fixture(flags);
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    }

    pub fn servers(&self, servers: Value) {
        self.write("home/.config/mcpx/config.json", json!({"mcpServers": servers}).to_string());
    }

    /// A shell module in the folder `id`, with further members in its manifest.
    pub fn module(&self, id: &str, more: Value, script: &str) {
        let mut manifest = json!({"id": id, "name": "A module", "runtime": "shell", "entry": "run.sh"});
        manifest.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.write(&format!("home/.ai/modules/{id}/run.sh"), script);
        self.write(&format!("home/.ai/modules/{id}/module.json"), manifest.to_string());
    }

    /// Adds these sections to the user's config.
    pub fn configure(&self, more: Value) {
        let path = "home/.config/mcpx/config.json";
        let mut config: serde_json::Map<_, _> = serde_json::from_str(&self.read(path)).unwrap();
        config.extend(more.as_object().unwrap().clone());
        self.write(path, Value::from(config).to_string());
    }

    /// Starts a call that the fixture never answers, and returns once the fixture has it.
    pub fn hanging_call(&self, session: &str) -> Child {
        let child = self.spawn(&["--session", session, "call", "fix.hang"]);
        self.await_event("call hang");
        child
    }

    /// The calls in flight, once `is_awaited` accepts them.
    pub fn calls_in_flight(&self, is_awaited: impl Fn(&Value) -> bool) -> Value {
        let lists = std::iter::repeat_with(|| self.run(&["status", "--json"]).json()["calls"].take());
        lists.take(5000).find(is_awaited).expect("other calls are in flight")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Another process writes the file, because a file that one of our threads has open cannot be run.
    pub fn write_program(&self, name: &str, content: &str) {
        let draft = self.write(&format!("{name}.draft"), content);
        assert!(Command::new("cp").arg(draft).arg(self.path(name)).status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Prepares to run any program in the project. Of the real environment, it gets only the PATH.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(self.path("project"));
        command.env("HOME", self.path("home")).env("MCPX_STATE_DIR", self.path("state"));
        command.env("MCPX_SYSTEM_CONFIG", self.path("etc/config.json"));
        // With these unset, mcpx would find the real service manager and the real bus.
        command
            .env("XDG_RUNTIME_DIR", self.path("run"))
            .env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent");
        // A loaded machine must not turn a slow start into a missing server.
        command.env("MCPX_DISCOVERY_WAIT", "60s").env("MCPX_AUTH_KEYRING", "false");
        if self.is_like_macos && cfg!(target_os = "linux") {
            command.env("LD_PRELOAD", &*XNU);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(MCPX);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.run_with(args, |command| command)
    }

    pub fn run_with(&self, args: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) -> Run {
        self.finish(adjust(&mut self.command(args)).spawn().unwrap())
    }

    pub fn pipe(&self, args: &[&str], input: &str) -> Run {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        self.finish(child)
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    /// Waits for the child. In its output, the sandbox's path is replaced with `$ROOT`.
    pub fn finish(&self, child: Child) -> Run {
        let output = child.wait_with_output().unwrap();
        let text =
            |bytes: Vec<u8>| String::from_utf8(bytes).unwrap().replace(self.root.to_str().unwrap(), "$ROOT");
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// What `mcpx log -f` prints, up to the first line with `last` in it.
    pub fn follow_log(&self, args: &[&str], last: &str) -> String {
        let mut child = self.spawn(&[&["log", "-f"], args].concat());
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut log = String::new();
        while !log.contains(last) && stdout.read_line(&mut log).unwrap() > 0 {}
        child.kill().and_then(|()| child.wait()).unwrap();
        log
    }

    pub fn git(&self, args: &[&str]) {
        let mut git = self.program("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args);
        self.finish(git.spawn().unwrap()).ok();
    }

    /// Waits for the next event of a fixture that starts with `prefix`, and gives the rest of it.
    pub fn await_event(&self, prefix: &str) -> String {
        loop {
            let event = self
                .events
                .recv_timeout(EVENT_TIMEOUT)
                .unwrap_or_else(|_| panic!("no {prefix:?} after {:?}", self.seen));
            self.seen.borrow_mut().push(event.clone());
            if let Some(rest) = event.strip_prefix(prefix) {
                return rest.to_owned();
            }
        }
    }

    /// Stops the daemon, and counts an event over the whole lives of its fixtures.
    pub fn count(&self, event: &str) -> usize {
        self.run(&["stop"]).ok();
        let count = |event: &str| self.seen.borrow().iter().filter(|seen| *seen == event).count();
        self.seen.borrow_mut().extend(self.events.try_iter());
        while count("gone") < count("start") {
            self.await_event("gone");
        }
        count(event)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.run(&["stop"]);
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// What `--json` printed, whatever the exit code.
    #[track_caller]
    pub fn document(self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// The stderr of a command that has to exit with `code`.
    #[track_caller]
    pub fn fails(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:?}");
        self.stderr
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Returns the field `key` of each object in a list.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

pub fn kill(pid: u64, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Takes away root's right to raise a hard limit.
pub fn forbid_raising_limits(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    {
        const CAP_SYS_RESOURCE: nix::libc::c_ulong = 24;
        // SAFETY: it makes one system call. That fails for other users, who do not have the right anyway.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(command, || {
                nix::libc::prctl(nix::libc::PR_CAPBSET_DROP, CAP_SYS_RESOURCE);
                Ok(())
            })
        };
    }
    command
}

//! A daemon behind a real sshd.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::sandbox::{MCPX, Run, Sandbox, assert_has};

/// Each connection to a loopback port gets an sshd of its own, as under inetd.
struct Machines {
    there: Sandbox,
    here: Sandbox,
    connections: Arc<Mutex<Vec<(TcpStream, Child)>>>,
}

impl Machines {
    fn new() -> Self {
        let (there, here) = (Sandbox::with_fixture(&[]), Sandbox::new());
        for key in [there.path("key"), here.path("key")] {
            here.finish(
                here.program("ssh-keygen").args(["-qted25519", "-N", "", "-f"]).arg(key).spawn().unwrap(),
            )
            .ok();
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (client, server) = (here.root.display(), there.root.display());
        here.write("known_hosts", format!("[127.0.0.1]:{port} {}", there.read("key.pub")));
        let config = format!(
            "Host box\nHostName 127.0.0.1\nPort {port}\nUser ada\nIdentityFile {client}/key\nIdentitiesOnly yes\n\
             UserKnownHostsFile {client}/known_hosts\nBatchMode yes\nRequestTTY force\nRemoteCommand tmux\n"
        );
        // ssh would find the real home by the account, whatever HOME says.
        let ssh = which::which("ssh").unwrap();
        let wrapper = format!("#!/bin/sh\nexec {ssh:?} -F {:?} \"$@\"", here.write("ssh_config", config));
        here.write_program("bin/ssh", &wrapper);

        there.write("passwd", format!("ada:*:1000:1000::{server}/home:{server}/shell\n"));
        there.write("group", "ada:*:1000:\n");
        there.write_program("shell", "#!/bin/sh\necho a greeting from a start-up file\nexec /bin/sh \"$@\"");
        std::fs::create_dir_all(there.path("home/.cargo/bin")).unwrap();
        std::os::unix::fs::symlink(MCPX, there.path("home/.cargo/bin/mcpx")).unwrap();
        let template = there.command(&[]);
        let variables = template.get_envs().filter(|(name, _)| *name != "PATH");
        let variables =
            variables.map(|(name, value)| format!(" {}={}", name.display(), value.unwrap().display()));
        let config = format!(
            "HostKey {server}/key\nAuthorizedKeysFile {client}/key.pub\nStrictModes no\nSetEnv{}\n",
            String::from_iter(variables)
        );
        // In a user namespace it is not root, so it needs no account and no folder of the machine's.
        let mut sshd = there.program("unshare");
        sshd.args(["--map-user=1000", "--map-group=1000", "sshd", "-i", "-E"]).arg(there.path("sshd.log"));
        sshd.arg("-f").arg(there.write("sshd_config", config)).stderr(Stdio::null());
        sshd.env("LD_PRELOAD", "libnss_wrapper.so");
        sshd.env("NSS_WRAPPER_PASSWD", there.path("passwd")).env("NSS_WRAPPER_GROUP", there.path("group"));
        let connections = Arc::<Mutex<Vec<_>>>::default();
        let accepted = connections.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let copy = || OwnedFd::from(stream.try_clone().unwrap());
                let child = sshd.stdin(copy()).stdout(copy()).spawn().unwrap();
                accepted.lock().unwrap().push((stream, child));
            }
        });
        Self { there, here, connections }
    }

    fn spawn(&self, endpoint: &str, args: &[&str]) -> Child {
        let path = format!("{}:{}", self.here.path("bin").display(), std::env::var("PATH").unwrap());
        self.here.command(args).env("PATH", path).env("MCPX_DAEMON_ENDPOINT", endpoint).spawn().unwrap()
    }

    fn run(&self, args: &[&str]) -> Run {
        self.here.finish(self.spawn("ssh://box", args))
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        for (stream, sshd) in self.connections.lock().unwrap().iter_mut() {
            let _ = stream.shutdown(Shutdown::Both);
            let _ = sshd.wait();
        }
    }
}

#[test]
fn commands_start_the_daemon_there_and_share_one_connection() {
    let machines = Machines::new();
    assert_eq!(machines.run(&["status", "--json"]).document()["running"], false);
    assert_eq!(machines.run(&["call", "fix.whoami"]).json()["cwd"], json!(machines.there.path("home")));
    let script = "return (await Promise.all(Array.from({length: 30}, (_, n) => fix.echo({n})))).length";
    for side in ["--local", "--remote"] {
        assert_eq!(machines.run(&["exec", side, script]).ok(), "30\n");
    }
    assert_eq!(machines.run(&["call", "fix.big", r#"{"bytes": 3000000}"#]).ok().len(), 3_000_001);
    assert_has(&machines.run(&["daemons"]).ok(), "running  ssh://box");

    let mut call = machines.spawn("ssh://box", &["call", "fix.hang"]);
    machines.there.await_event("call hang");
    call.kill().and_then(|()| call.wait()).unwrap();
    machines.there.await_event("cancelled");

    machines.run(&["stop"]).ok();
    machines.run(&["call", "fix.echo"]).ok();
    assert_eq!(machines.connections.lock().unwrap().len(), 1);
    assert!(!machines.there.path("state/token").exists());
}

#[test]
fn a_failure_says_what_ssh_said_and_what_to_do() {
    let machines = Machines::new();
    let ls = |endpoint: &str| machines.here.finish(machines.spawn(endpoint, &["ls"]));
    let refused = ls("ssh://nobody-here@box").fails(1);
    assert_has(&refused, "Permission denied");
    assert_has(&refused, "`ssh -l nobody-here box true`");
    assert_has(&ls("ssh://box/no/such mcpx;").fails(1), "install mcpx there");
    assert_has(&ls(&format!("ssh://ada@box{MCPX}")).ok(), "fix");
}

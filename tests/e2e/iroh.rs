//! A daemon that is reached by its iroh identity. Everything here is on loopback.

use iroh_relay::server::{RelayConfig, Server, ServerConfig};
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_has};

struct Machines {
    there: Sandbox,
    here: Sandbox,
    relays: Value,
}

impl Machines {
    fn new(relays: Value) -> Self {
        Self { there: Sandbox::with_fixture(&[]), here: Sandbox::new(), relays }
    }

    fn id(&self) -> String {
        self.here.run(&["auth", "id"]).ok().trim().to_owned()
    }

    /// Lists these peers, and returns the daemon's address.
    fn allow(&self, peers: Value) -> String {
        let daemon = json!({"irohPeers": peers, "irohRelays": self.relays, "irohListen": "127.0.0.1:0"});
        self.there.configure(json!({"daemon": daemon}));
        self.there.run(&["ls"]).ok();
        let status = self.there.run(&["status", "--json"]).json();
        status["irohUrl"].as_str().unwrap_or_else(|| panic!("{status}")).to_owned()
    }

    fn run(&self, url: &str, args: &[&str]) -> Run {
        self.here.run_with(args, |command| command.env("MCPX_DAEMON_ENDPOINT", url))
    }
}

#[test]
fn it_is_off_until_a_peer_is_listed() {
    let s = Sandbox::new();
    s.run(&["ls"]).ok();
    assert_eq!(s.run(&["status", "--json"]).json().get("irohUrl"), None);
    assert!(!s.path("state/iroh-1").exists());
    let without = s.program(s.install_mcpx("bin/mcpx")).args(["auth", "id"]).spawn().unwrap();
    assert_has(&s.finish(without).fails(3), "add `--features iroh` to `cargo install`");
}

#[test]
fn only_listed_identities_get_in_by_a_direct_address() {
    let machines = Machines::new(json!("none"));
    let id = machines.id();
    let url = machines.allow(json!({"someone-else": "all"}));
    assert_has(&url, "?addr=127.0.0.1:");
    assert_has(&machines.run(&url, &["ls"]).fails(1), &format!("add \"{id}\": \"all\" to daemon.irohPeers"));

    machines.allow(json!({&id: "all"}));
    let script = "return (await Promise.all(Array.from({length: 150}, (_, n) => fix.echo({n})))).length";
    assert_eq!(machines.run(&url, &["exec", "--local", script]).ok(), "150\n");
    assert_eq!(machines.run(&url, &["call", "fix.big", r#"{"bytes": 1000000}"#]).ok().len(), 1_000_001);
    let mut call =
        machines.here.command(&["call", "fix.hang"]).env("MCPX_DAEMON_ENDPOINT", &url).spawn().unwrap();
    machines.there.await_event("call hang");
    call.kill().and_then(|()| call.wait()).unwrap();
    machines.there.await_event("cancelled");

    machines.allow(json!({&id: "read-only"}));
    assert_has(&machines.run(&url, &["call", "fix.set"]).fails(1), "read-only");
    assert_has(&machines.run(&url, &["stop"]).fails(1), "may only find and use tools");
    machines.allow(json!({&id: "profile:any"}));
    let mut script = machines.here.command(&["exec", "await fix.hang()"]);
    let script = script.env("MCPX_DAEMON_ENDPOINT", &url).spawn().unwrap();
    machines.there.await_event("call hang");
    machines.allow(json!({}));
    assert_has(&machines.here.finish(script).fails(1), "lost the daemon");
    machines.there.await_event("cancelled");
    assert_has(&machines.there.run(&["doctor"]).stdout, "to 0 peers");
    assert_has(&machines.run(&url, &["ls"]).fails(1), "does not know this machine's identity");
}

#[test]
fn a_relay_finds_the_daemon_by_its_identity_even_after_a_restart() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut config = ServerConfig::default();
    config.relay = Some(RelayConfig::new(([127, 0, 0, 1], 0)));
    let relay = runtime.block_on(Server::spawn(config)).unwrap();
    let relays = json!([format!("http://{}", relay.http_addr().unwrap())]);
    let machines = Machines::new(relays.clone());
    let peers = json!({machines.id(): "all"});
    let url = machines.allow(peers.clone());
    assert!(url.contains("?relay=") && !url.contains("addr="), "{url}");
    assert_eq!(machines.run(&url, &["call", "fix.echo", "id=a"]).json(), json!({"id": "a"}));

    machines.run(&url, &["stop"]).ok();
    assert_eq!(machines.allow(peers), url);
    machines
        .here
        .write("home/.config/mcpx/config.json", json!({"daemon": {"irohRelays": relays}}).to_string());
    assert_eq!(
        machines.run(url.split('?').next().unwrap(), &["call", "fix.echo", "id=b"]).json(),
        json!({"id": "b"})
    );
    machines.run(&url, &["call", "fix.echo"]).ok();
}

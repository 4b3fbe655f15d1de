use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_has, column};

/// Reserved for documentation, so no machine has it: a bind to it fails even if mcpx tries one.
const ELSEWHERE: &str = "192.0.2.1:7463";

/// A daemon on a loopback port, with the fixture as `fix`, and a caller with another home.
struct Pair {
    there: Sandbox,
    here: Sandbox,
    url: String,
    token: String,
}

fn configure(s: &Sandbox, mut config: Value) {
    config["mcpServers"] = json!({"fix": s.fixture_with(&[], json!({"mcpx": {"inheritEnv": ["MARK*"]}}))});
    s.write("home/.config/mcpx/config.json", config.to_string());
}

impl Pair {
    fn new(config: Value) -> Self {
        Self::of(Sandbox::new(), config)
    }

    fn of(there: Sandbox, mut config: Value) -> Self {
        config["daemon"]["listen"] = "127.0.0.1:0".into();
        configure(&there, config);
        there.run_with(&["ls"], |command| command.env("MARK_THERE", "1")).ok();
        let status = there.run(&["status", "--json"]).json();
        let url = status["url"].as_str().unwrap_or_else(|| panic!("{status}")).to_owned();
        let token = there.run(&["auth", "token"]).ok().trim().to_owned();
        Self { there, here: Sandbox::new(), url, token }
    }

    fn run(&self, args: &[&str]) -> Run {
        self.run_given(&[], args)
    }

    fn run_given(&self, variables: &[(&str, &str)], args: &[&str]) -> Run {
        self.here.run_with(args, |command| {
            command.env("MCPX_DAEMON_ENDPOINT", &self.url).env("MCPX_DAEMON_TOKEN", &self.token);
            command.envs(variables.iter().copied())
        })
    }

    /// With the token.
    fn curl(&self, path: &str, args: &[&str]) -> (u16, String) {
        curl(&self.here, &format!("{}{path}", self.url), &[&["--oauth2-bearer", &self.token], args].concat())
    }
}

/// The status and the body.
pub fn curl(s: &Sandbox, url: &str, args: &[&str]) -> (u16, String) {
    let mut curl = s.program("curl");
    let said = s
        .finish(curl.args(["--silent", "--write-out", "%{http_code}", url]).args(args).spawn().unwrap())
        .ok();
    let (body, status) = said.split_at(said.len() - 3);
    (status.parse().unwrap(), body.to_owned())
}

fn listen_finding(s: &Sandbox) -> (String, String) {
    let findings = s.run(&["doctor", "--json"]).document();
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["check"] == "listen").unwrap();
    ["severity", "message"].map(|key| finding[key].as_str().unwrap().to_owned()).into()
}

#[test]
fn there_is_no_port_and_no_token_until_one_is_asked_for() {
    let s = Sandbox::new();
    s.write("project/.mcpx.json", json!({"daemon": {"listen": ":0"}}).to_string());
    s.run(&["trust"]).ok();
    s.run(&["ls"]).ok();
    assert_eq!(s.run(&["status", "--json"]).json()["url"], Value::Null);
    assert!(!s.path("state/token").exists());
    assert_eq!(listen_finding(&s), ("ok".into(), "the daemon is on no network".into()));
    configure(&s, json!({"daemon": {"listen": ":0"}}));
    assert_has(&listen_finding(&s).1, "the daemon started before");
}

#[test]
fn every_route_needs_the_token() {
    let pair = Pair::new(json!({}));
    let (status, document) = pair.curl("/v1/openapi.json", &[]);
    let document: Value = serde_json::from_str(&document).unwrap();
    let operations = document["paths"].as_object().unwrap().keys().map(String::as_str);
    assert!(status == 200 && operations.len() > 40);
    for path in operations.chain(["/", "/mcp", "/sse", "/openapi.json", "/v1/openapi.json"]) {
        assert_eq!(curl(&pair.here, &format!("{}{path}", pair.url), &["-d", "{}"]).0, 401, "{path}");
    }
    for wrong in ["", "wrong", "two\nlines", &pair.token[1..]] {
        assert_has(
            &pair.run_given(&[("MCPX_DAEMON_TOKEN", wrong)], &["ls"]).fails(1),
            "set MCPX_DAEMON_TOKEN",
        );
    }
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    assert_eq!(pair.curl("/mcp", &["--json", &ping]).0, 200);
    assert!(!pair.there.read("state/daemon.log").contains(&pair.token));
}

#[test]
fn a_named_token_may_do_only_what_the_config_says_on_every_route() {
    let tokens = json!({"ci": "read-only profile:ci", "other": "all"});
    let mut pair = Pair::new(json!({"daemon": {"tokens": tokens}, "exec": {"permissions": "all"}}));
    let owner = pair.token.clone();
    let server = |profile: &str| {
        let options = json!({"profiles": [profile], "readOnlyTools": ["get", "echo"], "scope": "session"});
        pair.there.fixture_with(&[], json!({"mcpx": options}))
    };
    pair.there.configure(json!({"mcpServers": {"fix": server("ci"), "private": server("home")}}));
    pair.run(&["--profile", "ci", "--session", "ada", "call", "fix.set", "id=x"]).ok();
    assert_has(&pair.there.run(&["auth", "token", "cj"]).fails(1), "daemon.tokens has no cj");
    pair.token = pair.there.run(&["auth", "token", "ci"]).ok().trim().to_owned();

    assert_eq!(column(&pair.run(&["ls", "--json", "--profile", "home"]).json(), "namespace"), json!(["fix"]));
    assert_eq!(pair.run(&["--session", "ada", "call", "fix.get"]).json(), json!({}));
    assert_has(&pair.run(&["call", "fix.set"]).fails(1), "read-only");
    assert_has(&pair.run(&["exec", "await call('fix.' + 'set')"]).fails(1), "read-only");
    assert_has(&pair.run(&["exec", "await session.list()"]).fails(1), "may only find and use tools");
    assert_has(&pair.run(&["exec", "--permissions", "read", "1"]).fails(2), "at most strict");
    assert_eq!(pair.curl("/v1/tools/fix/echo", &["-d", "{}"]).0, 200);
    assert_has(&pair.curl("/v1/tools/fix/set", &["-d", "{}"]).1, "read-only");
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "set"}}).to_string();
    assert_has(&pair.curl("/mcp?passthrough=fix", &["--json", &call]).1, "read-only");
    for operation in ["stop", "status", "log", "log/calls", "restart", "auth/status", "session/list"] {
        assert_has(&pair.curl(&format!("/v1/{operation}"), &["-d", "{}"]).1, "may only find and use tools");
    }

    let forged = pair.token.replacen("ci", "other", 1);
    pair.run_given(&[("MCPX_DAEMON_TOKEN", &forged)], &["ls"]).fails(1);
    pair.there.configure(json!({"daemon": {"tokens": {"ci": "readonly"}}}));
    assert_eq!(pair.curl("/v1/ls", &["-d", "{}"]).0, 401);
    assert_has(&listen_finding(&pair.there).1, "daemon.tokens.ci: expected");
    pair.run_given(&[("MCPX_DAEMON_TOKEN", &owner)], &["ls"]).ok();
}

#[test]
fn a_caller_with_limited_access_cannot_approve_its_own_call() {
    let policy = json!([{"action": "ask", "tools": "echo"}]);
    let config =
        json!({"daemon": {"tokens": {"ci": "profile:ci"}}, "policy": policy, "approval": {"timeout": "1ms"}});
    let mut pair = Pair::new(config);
    pair.token = pair.there.run(&["auth", "token", "ci"]).ok().trim().to_owned();
    let request = json!({"caller": {"answerer": "terminal"}, "params": {"tool": "fix.echo"}}).to_string();
    assert_has(&pair.curl("/v1/call", &["--json", &request]).1, "no one gave it within");
}

#[test]
fn a_stranger_is_hung_up_on() {
    let pair = Pair::new(json!({}));
    let mut stream = TcpStream::connect(pair.url.strip_prefix("http://").unwrap()).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    stream.write_all(b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_has(&reply, "401");
}

#[test]
fn the_token_is_private_and_a_new_one_counts_at_once() {
    let pair = Pair::new(json!({}));
    let file = pair.there.path("state/token");
    let mode = || fs::metadata(&file).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(), pair.there.read("state/token").trim()), (0o600, &*pair.token));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let new = pair.there.run(&["auth", "token", "--rotate"]).ok();
    assert_eq!((mode(), pair.curl("/v1/status", &[]).0), (0o600, 401));
    pair.run_given(&[("MCPX_DAEMON_TOKEN", &new)], &["ls"]).ok();
}

#[test]
fn host_and_origin_are_checked_even_with_the_token() {
    let pair = Pair::new(json!({"daemon": {"allowedHosts": ["*.box.test"]}}));
    for (header, status) in [
        ("Host: localhost:1", 200),
        ("Host: [::1]", 200),
        ("Host: a.box.test", 200),
        ("Host: other.test", 403),
        ("Host: localhost.other.test", 403),
        ("Host:", 403),
        ("Origin: http://localhost:3000", 200),
        ("Origin: https://a.box.test", 200),
        ("Origin: https://other.test", 403),
        ("Origin: http://192.0.2.1", 403),
        ("Origin: null", 403),
    ] {
        assert_eq!(pair.curl("/v1/status", &["--header", header]).0, status, "{header}");
    }
}

#[test]
fn tls_is_served_to_a_caller_that_trusts_the_certificate() {
    let there = Sandbox::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let openssl = there.program("openssl").args(request.split(' ')).current_dir(there.path("home")).spawn();
    there.finish(openssl.unwrap()).ok();
    let pair = Pair::of(there, json!({"daemon": {"tlsCert": "~/cert.pem", "tlsKey": "key.pem"}}));
    let certificate = pair.there.path("home/cert.pem");
    pair.run_given(&[("SSL_CERT_FILE", certificate.to_str().unwrap())], &["call", "fix.echo"]).ok();
    assert_has(&pair.run(&["ls"]).fails(1), "set SSL_CERT_FILE");
    let plain = pair.url.replace("https", "http");
    assert_has(&pair.run_given(&[("MCPX_DAEMON_ENDPOINT", &plain)], &["ls"]).fails(1), "needs https://");
    assert_has(&listen_finding(&pair.there).1, "serves https://127.0.0.1:");
}

#[test]
fn a_daemon_that_may_not_listen_says_why_and_serves_its_socket() {
    for (daemon, cause) in [
        (json!({"listen": ELSEWHERE}), "the token would travel in the clear"),
        (json!({"listen": ":0", "tlsCert": "cert.pem"}), "go together"),
        (json!({"listen": ":0", "tlsCert": "no.pem", "tlsKey": "no.pem"}), "cannot read $ROOT/home/no.pem"),
    ] {
        let s = Sandbox::new();
        configure(&s, json!({"daemon": daemon}));
        s.run(&["call", "fix.echo"]).ok();
        assert_has(&s.run(&["status"]).ok(), cause);
        let (severity, message) = listen_finding(&s);
        assert_eq!(severity, "error");
        assert_has(&message, cause);
    }
}

#[test]
fn doctor_reports_the_opt_out_of_tls() {
    let s = Sandbox::new();
    for (insecure, severity) in [(false, "error"), (true, "warning")] {
        configure(&s, json!({"daemon": {"listen": ELSEWHERE, "insecure": insecure}}));
        let finding = listen_finding(&s);
        assert_eq!(finding.0, severity);
        assert_has(&finding.1, "has no TLS");
    }
}

#[test]
fn serve_goes_without_a_token_only_on_loopback_and_says_so() {
    let s = Sandbox::with_fixture(&[]);
    let serve = ["serve", "--transport", "http", "--listen"];
    let beyond = s.run_with(&[&serve[..], &[ELSEWHERE, "--no-token"]].concat(), |command| {
        command.env("MCPX_DAEMON_INSECURE", "true")
    });
    assert_has(&beyond.fails(2), "only for a loopback address");
    assert_has(&s.run(&[&serve[..], &[ELSEWHERE]].concat()).fails(2), "in the clear");
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    for (flags, words, status) in
        [(&[":0"][..], "with the token", 401), (&[":0", "--no-token"], "with no token", 200)]
    {
        let mut server = s.spawn(&[&serve, flags].concat());
        let said = BufReader::new(server.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let url = said.split(' ').nth(1).unwrap();
        let statuses = ["Origin:", "Origin: https://other.test"]
            .map(|origin| curl(&s, url, &["--json", &ping, "--header", origin]).0);
        server.kill().and_then(|()| server.wait()).unwrap();
        assert_has(&said, words);
        assert_eq!(statuses, [status, 403]);
    }
}

#[test]
fn a_remote_caller_gets_the_daemons_own_config_and_variables() {
    let pair = Pair::new(json!({}));
    pair.here.servers(json!({"mine": pair.here.fixture(&[])}));
    assert_eq!(column(&pair.run(&["ls", "--json"]).json(), "namespace"), json!(["fix"]));
    let server = pair.run_given(&[("MARK_HERE", "1")], &["call", "fix.whoami"]).json();
    assert_eq!(server["cwd"], json!(pair.there.path("home")));
    assert_eq!([&server["env"]["MARK_THERE"], &server["env"]["MARK_HERE"]], [&json!("1"), &Value::Null]);
    assert_has(&pair.run(&["ls", "--stdio", "true"]).fails(2), "only its own config");
    assert_eq!(pair.run(&["status", "--json"]).json()["socket"], Value::Null);
    assert_has(&pair.run(&["doctor"]).stdout, &format!("commands go to {}", pair.url));
    assert_eq!(pair.here.run(&["status", "--json"]).json()["running"], false);

    let config = pair.here.path("home/.config/mcpx/config.json");
    let claims =
        json!({"cwd": "/", "env": {"MCPX_CONFIG": config}, "config": config, "server": {"command": "true"}});
    let (_, reply) = pair.curl("/v1/ls", &["--json", &json!({"caller": claims}).to_string()]);
    assert_eq!(
        column(&serde_json::from_str::<Value>(&reply).unwrap()["result"], "namespace"),
        json!(["fix"])
    );
}

#[test]
fn a_remote_caller_sends_its_session_and_nothing_of_its_machine() {
    let (s, listener) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = s.command(&["ls"]);
    command.env("MCPX_DAEMON_ENDPOINT", format!("http://{}/under/", listener.local_addr().unwrap()));
    let caller = command.env("MCPX_SESSION", "mine").spawn().unwrap();
    let (mut stream, mut sent) = (BufReader::new(listener.accept().unwrap().0), Vec::new());
    while !sent.ends_with(b"\"params\":{}") {
        assert_ne!(stream.read_until(b'}', &mut sent).unwrap(), 0);
    }
    drop(stream);
    assert_has(&s.finish(caller).fails(1), "lost the daemon");
    let sent = String::from_utf8(sent).unwrap();
    for part in ["POST /under/v1/ls ", r#""cwd":"","env":{},"pid":null"#, r#""session":"mine""#] {
        assert_has(&sent, part);
    }
}

#[test]
fn a_script_runs_on_the_daemons_side_under_strict_unless_its_config_says_otherwise() {
    let marks = "return Object.keys(process.env).filter(name => name.startsWith('MARK')).join() || 'none'";
    let mark = |pair: &Pair, side: &str, flags: &[&str]| {
        pair.run_given(&[("MARK_HERE", "1"), ("MCPX_EXEC_WHERE", side)], &[&["exec", marks], flags].concat())
    };
    let pair = Pair::new(json!({}));
    assert_eq!(mark(&pair, "auto", &[]).ok(), "none\n");
    assert_eq!(mark(&pair, "auto", &["--local"]).ok(), "MARK_HERE\n");
    assert_eq!(mark(&pair, "local", &[]).ok(), "MARK_HERE\n");
    assert_eq!(mark(&pair, "local", &["--remote"]).ok(), "none\n");
    assert_has(&mark(&pair, "auto", &["--permissions", "all"]).fails(2), "at most strict");
    assert_has(&pair.run(&["exec", "--lang", "python", "print(1)"]).fails(2), "only TypeScript");
    let private = pair.there.write("home/private.ts", "export default 'kept'");
    for path in ["./private.ts", private.to_str().unwrap()] {
        let code = format!("import word from {path:?}; console.log(word)");
        pair.here.write("project/reads.ts", &code);
        for run in [pair.run(&["exec", &code]), pair.run(&["run", "./reads.ts"])] {
            assert!(run.code != Some(0) && run.stdout.is_empty(), "{run:?}");
        }
    }
    assert_eq!(mark(&Pair::new(json!({"exec": {"permissions": "all"}})), "auto", &[]).ok(), "MARK_THERE\n");
}

#[test]
fn a_script_that_imports_files_is_told_to_run_here() {
    let pair = Pair::new(json!({"exec": {"permissions": "all"}}));
    pair.there.write("home/word.ts", "export default 'there'");
    pair.here.write("project/word.ts", "export default 'here'");
    pair.here.write("project/say.ts", "import word from './word.ts'; console.log(word)");
    assert_has(&pair.run(&["run", "./say.ts"]).fails(2), "run it with --local");
    assert_eq!(pair.run(&["run", "--local", "./say.ts"]).ok(), "here\n");
}

#[test]
fn a_script_that_runs_here_has_this_machines_permissions() {
    let pair = Pair::new(json!({}));
    let exec = ["exec", "--local", "return Object.keys(process.env)"];
    assert_eq!(
        pair.run_given(&[("MCPX_SCRIPT_PERMISSIONS", "strict")], &exec).json(),
        json!(["MCPX_SESSION"])
    );
}

#[test]
fn over_the_socket_a_script_runs_on_the_daemons_side_only_if_told_to() {
    let s = Sandbox::with_fixture(&[]);
    let code = "await fix.echo({}); return 'HOME' in process.env";
    assert_eq!(s.run(&["exec", code]).json(), true);
    assert_eq!(s.run(&["exec", "--remote", code]).json(), false);
    assert_eq!(s.run_with(&["exec", code], |command| command.env("MCPX_EXEC_WHERE", "remote")).json(), false);
}

#[test]
fn a_remote_scripts_output_artifacts_and_failure_come_back() {
    let pair = Pair::new(json!({}));
    let code = "console.log('out'); console.error('err'); emit(await fix.echo({ n: 1 })); log.info('noted');
        return (await artifact('report', { a: 1 })).path";
    let document = pair.run(&["exec", "--json", code]).json();
    assert_eq!(
        ["stdout", "stderr", "results"].map(|key| &document[key]),
        [&json!("out\n"), &json!("err\n"), &json!([{"n": 1}])]
    );
    assert_has(&document["logs"].to_string(), "noted");
    assert_eq!(column(&document["artifacts"], "path"), json!([document["result"]]));
    assert_eq!(
        pair.here.read(document["result"].as_str().unwrap().strip_prefix("$ROOT/").unwrap()),
        r#"{"a":1}"#
    );

    let image =
        "return await fix.reply({ content: [{ type: 'image', data: 'AAEC', mimeType: 'image/png' }] })";
    assert_has(&pair.run(&["exec", image]).ok(), "$ROOT/state/artifacts/");
    pair.here
        .write("project/greet.ts", "console.log('before', process.argv[2]);\nthrow new Error('no luck')");
    let failed = pair.run(&["run", "./greet.ts", "you"]);
    assert_eq!(failed.stdout, "before you\n", "{failed:?}");
    assert_has(&failed.fails(1), "greet.ts:2");
    assert_eq!(pair.run(&["exec", "process.exit(7)"]).code, Some(7));
    assert_has(&pair.run(&["exec", "--timeout", "50ms", "for (;;);"]).fails(124), "50ms");
}

#[test]
fn daemons_lists_each_with_its_state_and_sends_each_only_its_own_token() {
    let pair = Pair::new(json!({}));
    let gone = Pair::new(json!({}));
    gone.there.run(&["stop"]).ok();
    let endpoints = json!({
        "my-box": pair.url,
        "locked": format!("{}/?token=hunter", pair.url),
        "gone": gone.url,
        "socket": format!("unix:{}", pair.there.path("state/daemon.sock").display()),
    });
    configure(&pair.here, json!({"daemon": {"endpoints": endpoints}}));
    let rows = pair.run(&["daemons", "--json"]).json();
    assert_eq!(column(&rows, "name"), json!(["local", "my-box", "locked", "gone", "socket"]));
    assert_eq!(
        column(&rows, "state"),
        json!(["stopped", "running", "unauthorized", "unreachable", "running"])
    );
    assert_eq!(column(&rows, "selected"), json!([false, true, false, false, false]));
    let own = pair
        .here
        .run_with(&["daemons", "--json"], |command| command.env("MCPX_DAEMON_TOKEN_MY_BOX", &pair.token));
    assert_eq!(own.json()[1]["state"], "running");
    for args in [&["daemons"][..], &["settings"], &["settings", "--json"]] {
        assert_has(&pair.run(args).ok(), "?token=****");
    }
}

#[test]
fn the_openapi_document_is_whole() {
    let pair = Pair::new(json!({}));
    let text = pair.curl("/v1/openapi.json", &[]).1;
    let document: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(document["paths"]["/v1/auth/status"]["post"]["operationId"], "auth_status");
    let references: Vec<_> =
        text.split(r##""$ref":"#"##).skip(1).flat_map(|rest| rest.split('"').next()).collect();
    assert!(references.contains(&"/components/schemas/Caller"));
    assert_eq!(references.iter().find(|pointer| document.pointer(pointer).is_none()), None);
}

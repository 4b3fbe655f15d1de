mod apis;
mod providers;
mod real_issuer;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sandbox::{Run, Sandbox, assert_has, column, in_repository, tool};

/// The mock as the server `web`, until this is dropped and its stdin closes.
struct Protected {
    _process: Child,
    origin: String,
    url: String,
}

impl Protected {
    fn start(s: &Sandbox) -> Self {
        Self::start_with(s, &[])
    }

    fn start_with(s: &Sandbox, flags: &[&str]) -> Self {
        let mut python = s.program(tool("python"));
        python.arg("-S").arg(in_repository("tests/fixtures/oauth.py")).args(flags);
        let mut process = python.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let origin = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = format!("{origin}/mcp");
        s.servers(json!({"web": {"url": url}}));
        Self { _process: process, origin, url }
    }

    fn logged_in(s: &Sandbox) -> Self {
        let server = Self::start(s);
        log_in(s, &["web"]).ok();
        server
    }

    fn file(&self, s: &Sandbox) -> PathBuf {
        let name: String = Sha256::digest(&self.url)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        s.path(&format!("state/logins/{name}.json"))
    }
}

fn curl(s: &Sandbox, args: &[&str]) -> String {
    s.finish(s.program("curl").arg("--silent").args(args).spawn().unwrap()).ok()
}

/// Where a browser is sent from this address.
fn redirect(s: &Sandbox, url: &str) -> String {
    curl(s, &["--output", "/dev/null", "--write-out", "%{redirect_url}", url])
}

/// The address that a login says to visit.
fn address(login: &mut Child) -> String {
    // A buffer of one byte leaves the later lines for the test to read.
    let mut said = BufReader::with_capacity(1, login.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().unwrap(), "To log in, visit");
    said.next().unwrap()
}

fn log_in_by(s: &Sandbox, server: &[&str], browser: impl FnOnce(&str) -> String) -> Run {
    let mut command = s.command(&[&["auth", "login", "--no-browser"], server].concat());
    let mut login = command.stdin(Stdio::piped()).spawn().unwrap();
    let pasted = browser(&address(&mut login));
    writeln!(login.stdin.take().unwrap(), "{pasted}").unwrap();
    s.finish(login)
}

fn log_in(s: &Sandbox, server: &[&str]) -> Run {
    log_in_by(s, server, |url| redirect(s, url))
}

fn grants(s: &Sandbox) -> Value {
    s.run(&["call", "web.grants"]).json()
}

fn status(s: &Sandbox) -> Value {
    s.run(&["auth", "status", "web", "--json"]).json()[0].take()
}

#[track_caller]
fn assert_needs_login(s: &Sandbox, namespace: &str) {
    let run = s.run(&["call", &format!("{namespace}.grants")]);
    assert_has(&run.fails(1), &format!("run `mcpx auth login {namespace}`"));
}

#[test]
fn a_call_names_the_command_and_works_after_it() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    s.servers(json!({"my-web": {"url": server.url}, "twin": {"url": server.url}}));
    assert_needs_login(&s, "my-web");
    assert_has(&s.run(&["ls"]).stdout, "mcpx auth login my-web");
    assert_has(&s.run(&["doctor", "--probe"]).stdout, "fix: mcpx auth login my_web");
    assert_has(&log_in(&s, &["my-web"]).ok(), &format!("my_web: logged in, by {}, for read", server.origin));
    assert_eq!(column(&s.run(&["ls", "--json"]).json(), "error"), json!([null, null]));
    assert_eq!(s.run(&["call", "my_web.grants"]).json(), json!({"authorization_code": 1}));
}

// On macOS, BROWSER is not heeded, and the real one would open.
#[cfg(target_os = "linux")]
#[test]
fn the_browser_comes_back_to_a_loopback_port_that_ignores_other_requests() {
    let s = Sandbox::new();
    let _server = Protected::start(&s);
    let visit = "#!/bin/sh\nback=$(curl -so /dev/null -w '%{redirect_url}' \"$1\")\n\
        curl -s \"${back%%\\?*}?code=x&state=other\" >stray\ncurl -s \"$back\"\n";
    s.write_program("browser", visit);
    let login = s.run_with(&["auth", "login", "web"], |command| command.env("BROWSER", s.path("browser")));
    assert_has(&login.ok(), "web: logged in");
    assert_has(&s.read("project/stray"), "not the login");
    assert_eq!(grants(&s), json!({"authorization_code": 1}));
}

#[test]
fn a_refused_or_wrong_redirect_logs_no_one_in() {
    let s = Sandbox::new();
    let _server = Protected::start(&s);
    let denied = log_in_by(&s, &["web"], |url| redirect(&s, &format!("{url}&deny=1")));
    assert_has(&denied.fails(1), "the login was refused: access_denied");
    log_in_by(&s, &["web"], |url| redirect(&s, url).replace("state=", "state=x")).fails(1);
    assert_has(&log_in_by(&s, &["web"], |_| "what?".into()).fails(2), "paste the whole address");
    assert_has(&s.run(&["auth", "login", "web", "--no-browser"]).fails(75), "no address was pasted");
    assert_eq!(status(&s)["loggedIn"], false);
}

#[test]
fn a_login_outlives_the_daemon_and_belongs_to_the_url() {
    let s = Sandbox::new();
    let (other, server) = (Protected::start(&s), Protected::logged_in(&s));
    assert_eq!(fs::metadata(server.file(&s)).unwrap().permissions().mode() & 0o777, 0o600);
    s.run(&["stop"]).ok();
    s.servers(json!({"renamed": {"url": server.url}, "web": {"url": other.url}}));
    assert_eq!(s.run(&["call", "renamed.grants"]).json(), json!({"authorization_code": 1}));
    s.run(&["call", "--url", &server.url, "grants"]).ok();
    assert_needs_login(&s, "web");
}

#[test]
fn a_server_in_no_config_is_logged_in_to_by_its_url() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    s.servers(json!({}));
    assert_has(
        &s.run(&["call", "--url", &server.url, "grants"]).fails(1),
        &format!("mcpx auth login --url {}`", server.url),
    );
    log_in(&s, &["--url", &server.url]).ok();
    s.run(&["call", "--url", &server.url, "grants"]).ok();
}

#[test]
fn an_entry_that_names_another_client_or_issuer_does_not_get_the_login() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    for oauth in [json!({"clientId": "known"}), json!({"issuer": format!("{}/other", server.origin)})] {
        s.servers(json!({"web": {"url": server.url, "oauth": oauth}}));
        assert_needs_login(&s, "web");
        assert_eq!(status(&s)["loggedIn"], false);
    }
    s.servers(json!({"web": {"url": server.url, "oauth": {"issuer": server.origin}}}));
    assert_eq!(grants(&s), json!({"authorization_code": 1}));
}

#[test]
fn ten_calls_with_a_refused_token_refresh_it_once() {
    let s = Sandbox::new();
    let _server = Protected::logged_in(&s);
    s.run(&["call", "web.expire"]).ok();
    for call in [(); 10].map(|()| s.spawn(&["call", "web.meet"])) {
        assert_eq!(s.finish(call).json()["refresh_token"], 1);
    }
    // The mock takes a refresh token only once, so this needs the new one to have been saved.
    s.run(&["call", "web.expire"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(grants(&s), json!({"authorization_code": 1, "refresh_token": 2}));
}

#[test]
fn a_login_of_format_1_opens_and_is_refreshed_once_when_its_time_is_up() {
    for (received, expected) in [(4_000_000_000_u64, json!({})), (1, json!({"refresh_token": 1}))] {
        let s = Sandbox::new();
        // The sample does not say which resource its login sent.
        let server = Protected::start_with(&s, &["--origin-resource"]);
        let sample = fs::read_to_string(in_repository("tests/fixtures/login-1.json")).unwrap();
        let sample =
            sample.replace("http://origin", &server.origin).replace("1800000000", &received.to_string());
        s.write(server.file(&s).to_str().unwrap(), sample);
        for call in [(); 10].map(|()| s.spawn(&["call", "web.grants"])) {
            assert_eq!(s.finish(call).json(), expected);
        }
    }
}

#[test]
fn a_login_that_is_withdrawn_or_damaged_can_be_replaced() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    s.run(&["call", "web.revoke"]).ok();
    assert_needs_login(&s, "web");
    assert!(!server.file(&s).exists());
    log_in(&s, &["web"]).ok();

    s.run(&["call", "web.forget"]).ok();
    assert_needs_login(&s, "web");
    s.run(&["stop"]).ok();
    log_in(&s, &["web"]).ok();

    s.run(&["stop"]).ok();
    fs::write(server.file(&s), r#"{"version": 2}"#).unwrap();
    assert_needs_login(&s, "web");
    assert_has(&s.run(&["auth", "status"]).ok(), "is damaged, or from a newer mcpx");
    log_in(&s, &["web"]).ok();
    assert_eq!(grants(&s)["authorization_code"], 4);
}

#[test]
fn a_login_outlasts_an_outage_of_its_issuer() {
    let s = Sandbox::new();
    let _server = Protected::logged_in(&s);
    s.run(&["call", "web.outage"]).ok();
    assert_has(&s.run(&["call", "web.grants"]).fails(1), "try again");
    assert_eq!(grants(&s)["refresh_token"], 2);
}

#[test]
fn a_refresh_token_is_not_spent_while_its_successor_cannot_be_saved() {
    let s = Sandbox::new();
    let _server = Protected::logged_in(&s);
    s.run(&["call", "web.expire"]).ok();
    s.run(&["stop"]).ok();
    assert_has(&s.run_with_full_disk(0, &["call", "web.grants"]).fails(1), "cannot save a new token");
    s.run(&["stop"]).ok();
    assert_eq!(grants(&s)["refresh_token"], 1);
    assert_eq!(fs::read_dir(s.path("state/logins")).unwrap().count(), 1);
}

#[test]
fn a_stopping_daemon_saves_the_token_that_is_on_its_way() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    let step = || curl(&s, &[&format!("{}/step", server.origin)]);
    s.run(&["call", "web.stall"]).ok();
    let mut call = s.spawn(&["call", "web.grants"]);
    step();
    call.kill().and_then(|()| call.wait()).unwrap();
    let stop = s.spawn(&["stop"]);
    s.follow_log(&[], "web ended: the daemon stopped");
    step();
    s.finish(stop).ok();
    assert_eq!(grants(&s)["refresh_token"], 1);
}

#[test]
fn status_starts_no_daemon_and_logout_forgets_at_once() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    s.servers(json!({"web": {"url": server.url}, "program": {"command": "true"}}));
    s.run(&["stop"]).ok();
    let all = s.run(&["auth", "status", "--json"]).json();
    assert_eq!(
        ["namespace", "loggedIn", "scopes", "renewable", "store"].map(|key| column(&all, key)),
        [json!(["web"]), json!([true]), json!([["read"]]), json!([true]), json!(["file"])]
    );
    assert_eq!(s.run(&["status", "--json"]).json()["running"], false);
    grants(&s);
    let logout = s.run(&["auth", "logout", "web"]);
    assert_has(&logout.stderr, "not revoked: its issuer names no revocation endpoint");
    assert_eq!(logout.ok(), "web: not logged in\n");
    assert!(!server.file(&s).exists());
    assert_needs_login(&s, "web");
    assert_has(&s.run(&["auth", "login", "program"]).fails(2), "is a program");
}

#[test]
fn a_client_with_its_own_secret_needs_no_user_and_shares_its_token_with_no_one() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    let client = |secret| {
        let oauth = json!({"grant": "client_credentials", "clientId": "known", "clientSecret": secret});
        json!({"url": server.url, "oauth": oauth})
    };
    s.servers(json!({"web": client("hunter-known"), "guess": client("wrong"), "user": {"url": server.url}}));
    assert_eq!(grants(&s), json!({"client_credentials": 1}));
    assert_has(&s.run(&["call", "guess.grants"]).fails(1), "invalid_client");
    assert_needs_login(&s, "user");
    assert_has(&s.run(&["auth", "login", "web"]).ok(), "kept in memory");
    assert!(!server.file(&s).exists());
}

#[test]
fn no_token_or_secret_reaches_a_listing_an_error_or_the_log() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    let oauth = json!({"clientId": "known", "clientSecret": "hunter-known"});
    s.servers(json!({"web": {"url": server.url, "oauth": oauth}}));
    let mut said = log_in(&s, &["web"]).ok();
    let lines = "auth status,config,ls,status web,doctor,call web.echo_token,call web.fail_token,\
        call web.outage,call web.grants,call web.grants,log";
    for format in ["", " --json"] {
        for line in lines.split(',').map(|line| format!("{line}{format}")) {
            let run = s.run(&line.split(' ').collect::<Vec<_>>());
            said += &(run.stdout + &run.stderr);
        }
    }
    s.run(&["stop"]).ok();
    let entries = walkdir::WalkDir::new(s.path("state"))
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "logins");
    for file in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        said += &String::from_utf8_lossy(&fs::read(file.path()).unwrap());
    }
    assert_has(&said, "no luck with ****");
    assert_has(&said, "'refresh_token': '****'");
    assert_eq!(said.lines().find(|line| line.contains("hunter")), None);
}

#[test]
fn a_refresh_sends_the_resource_that_its_login_sent() {
    let s = Sandbox::new();
    let _server = Protected::start_with(&s, &["--origin-resource"]);
    log_in(&s, &["web"]).ok();
    s.run(&["call", "web.expire"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(grants(&s)["refresh_token"], 1);
}

#[test]
fn a_configured_resource_is_sent_and_its_refusal_names_the_setting() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    s.servers(json!({"web": {"url": server.url, "oauth": {"resource": "urn:other"}}}));
    let login = log_in_by(&s, &["web"], |url| {
        assert_has(url, "resource=urn%3Aother");
        redirect(&s, url)
    });
    assert_has(&login.fails(1), "invalid_target\nhint: set oauth.resource");
}

#[test]
fn further_parameters_stay_text_and_cannot_replace_those_that_keep_a_login_safe() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    let configure = |parameters| {
        s.servers(json!({"web": {"url": server.url, "oauth": {"authorizationParams": parameters}}}));
    };
    configure(json!({"audience": "a&state=b", "access_type": ""}));
    let login = log_in_by(&s, &["web"], |url| {
        assert_has(url, "&audience=a%26state%3Db");
        assert!(!url.contains("access_type"), "{url}");
        redirect(&s, url)
    });
    login.ok();
    configure(json!({"state": "fixed"}));
    assert_has(&s.run(&["auth", "login", "web"]).fails(2), "state: mcpx sets this parameter itself");
}

#[test]
fn a_secret_goes_in_the_body_if_the_header_is_refused() {
    let s = Sandbox::new();
    let _server = Protected::start_with(&s, &["--secret-in-body"]);
    log_in(&s, &["web"]).ok();
    s.run(&["call", "web.expire"]).ok();
    s.run(&["call", "web.grants"]).ok();
}

#[test]
fn a_redirect_to_another_machine_is_pasted() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    s.servers(json!({"web": {"url": server.url, "oauth": {"redirectUri": "https://app.invalid/back"}}}));
    let login = log_in_by(&s, &["web"], |url| {
        let back = redirect(&s, url);
        assert!(back.starts_with("https://app.invalid/back?"), "{back}");
        back
    });
    assert_has(&login.ok(), "web: logged in");
}

#[test]
fn accounts_at_one_url_have_separate_logins() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    let account = |name| json!({"url": server.url, "oauth": {"account": name}});
    s.servers(json!({"web": {"url": server.url}, "work": account("work"), "twin": account("work")}));
    assert_needs_login(&s, "work");
    assert_has(&log_in(&s, &["work"]).ok(), "work: logged in, as work");
    s.run(&["stop"]).ok();
    let whoami = |namespace| s.run(&["call", &format!("{namespace}.whoami")]).ok();
    assert_eq!(whoami("work"), whoami("twin"));
    assert_ne!(whoami("work"), whoami("web"));
    s.run(&["auth", "logout", "work"]).ok();
    assert_needs_login(&s, "twin");
    whoami("web");
}

#[test]
fn an_expired_login_that_cannot_be_refreshed_is_not_shown_as_logged_in() {
    let s = Sandbox::new();
    let server = Protected::logged_in(&s);
    let mut stored: Value = serde_json::from_slice(&fs::read(server.file(&s)).unwrap()).unwrap();
    stored["login"]["credentials"]["token_received_at"] = json!(1);
    stored["login"]["credentials"]["token_response"]["refresh_token"].take();
    fs::write(server.file(&s), stored.to_string()).unwrap();
    assert_eq!(status(&s)["loggedIn"], false);
}

#[test]
fn a_workloads_jwt_is_read_again_for_each_token() {
    let s = Sandbox::new();
    let server = Protected::start(&s);
    let oauth = json!({"grant": "jwt_bearer", "clientId": "known", "clientSecret": "hunter-known", "assertion": "$file:~/jwt"});
    s.servers(json!({"web": {"url": server.url, "oauth": oauth}}));
    s.write("home/jwt", "one\n");
    s.run(&["call", "web.expire"]).ok();
    s.write("home/jwt", "two\n");
    let counts = grants(&s);
    assert_eq!([&counts["one"], &counts["two"]], [1, 1]);
}

#[test]
fn a_device_login_at_an_issuer_without_one_names_the_other_way() {
    let s = Sandbox::new();
    let _server = Protected::start(&s);
    assert_has(&s.run(&["auth", "login", "web", "--device"]).fails(1), "hint: use --no-browser");
}

#[test]
fn an_issuer_behind_the_servers_gateway_gets_the_entrys_headers() {
    let s = Sandbox::new();
    let server = Protected::start_with(&s, &["--behind-gateway"]);
    s.servers(json!({"web": {"url": server.url, "headers": {"X-Gate": "open"}}}));
    log_in(&s, &["web"]).ok();
    assert_eq!(grants(&s), json!({"authorization_code": 1}));
}

#[test]
fn a_callback_port_means_localhost_only_in_claude_codes_own_file() {
    for (file, host) in [(".mcp.json", "localhost"), (".mcpx.json", "127.0.0.1")] {
        let s = Sandbox::new();
        let server = Protected::start(&s);
        let entry = json!({"url": server.url, "oauth": {"callbackPort": 3118}});
        s.write(&format!("project/{file}"), json!({"mcpServers": {"web": entry}}).to_string());
        s.run(&["trust"]).ok();
        let login = log_in_by(&s, &["web"], |url| {
            let back = redirect(&s, url);
            assert_has(&back, &format!("http://{host}:3118/callback?"));
            back
        });
        login.ok();
    }
}

#[test]
fn a_token_that_breaks_the_server_does_not_prevent_a_new_login() {
    let s = Sandbox::new();
    let _server = Protected::start_with(&s, &["--fail-on-stale"]);
    log_in(&s, &["web"]).ok();
    s.run(&["call", "web.expire"]).ok();
    s.run(&["stop"]).ok();
    log_in(&s, &["web"]).ok();
    assert_eq!(grants(&s)["authorization_code"], 2);
}

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, tool};

/// Serves a page that names its own path, on a port that it returns.
fn serve_pages() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = |mut stream: std::net::TcpStream| {
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let name = head.first().and_then(|line| line.split([' ', '/']).nth(2)).unwrap_or_default();
        write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<h1>page of {name}</h1>")
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(move || answer(stream))))
    });
    port
}

#[test]
fn two_sessions_drive_a_real_browser_each_and_see_only_their_own_page() {
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let chromium = names.iter().find_map(|name| which::which(name).ok()).expect("install chromium");
    let (s, port) = (Sandbox::new(), serve_pages());
    // The browser may reach nothing but these pages.
    let flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"];
    let launch = json!({"executablePath": chromium, "headless": true, "chromiumSandbox": !rustix::process::geteuid().is_root(), "args": flags});
    let config = s.write(
        "browser.json",
        json!({"browser": {"browserName": "chromium", "launchOptions": launch}}).to_string(),
    );
    let args = json!(["--config", config, "--user-data-dir", "{{tmpdir}}"]);
    s.servers(
        json!({"browser": {"command": tool("playwright-mcp"), "args": args, "mcpx": {"scope": "session"}}}),
    );

    let at_once = |args: &dyn Fn(&str) -> [String; 2]| {
        let calls = ["left", "right"]
            .map(|session| s.spawn(&["--session", session, "call", &args(session)[0], &args(session)[1]]));
        calls.map(|call| s.finish(call).ok())
    };
    at_once(&|session| ["browser.browser_navigate".into(), format!("url=http://127.0.0.1:{port}/{session}")]);
    let [left, right] =
        at_once(&|_| ["browser.browser_evaluate".into(), "function=() => document.body.innerText".into()]);
    assert_has(&left, "page of left");
    assert_has(&right, "page of right");
    assert!(!left.contains("of right") && !right.contains("of left"));

    s.run(&["stop"]).ok();
    let processes = s.finish(s.program("ps").args(["-A", "-ww", "-o", "args="]).spawn().unwrap()).ok();
    assert_eq!(processes.lines().find(|line| line.contains("$ROOT/state/tmp")), None);
}

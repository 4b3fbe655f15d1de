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

fn with_browser() -> Sandbox {
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let chromium = names.iter().find_map(|name| which::which(name).ok()).expect("install chromium");
    let s = Sandbox::new();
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
    s
}

#[test]
fn a_script_that_drove_a_real_browser_replays_with_none_installed() {
    let port = serve_pages();
    let script = format!(
        "const texts = [];
         for (const page of ['one', 'two']) {{
           await browser.browser_navigate({{ url: `http://127.0.0.1:{port}/${{page}}` }});
           texts.push(await browser.browser_evaluate({{ function: '() => document.body.innerText' }}));
         }}
         return texts.map((text) => text.match(/page of \\w+/)[0])"
    );
    let s = with_browser();
    let recorded = s.run(&["exec", "--record", "tape.jsonl", &script]).json();
    assert_eq!(recorded, json!(["page of one", "page of two"]));
    // Its PATH is an empty folder.
    let replayed = crate::replay::elsewhere(&s).run_having(&[], &["exec", "--replay", "tape.jsonl", &script]);
    assert_eq!(replayed.json(), recorded);
}

#[test]
fn two_sessions_drive_a_real_browser_each_and_see_only_their_own_page() {
    let s = with_browser();
    let port = serve_pages();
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

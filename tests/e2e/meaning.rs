//! Search by meaning, with the real default model.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::discovery::offering;
use crate::host::{Host, STATELESS};
use crate::sandbox::{Run, Sandbox, assert_has, column, in_repository, kill, tool};

const DOWNLOADED: &str = "state/models-1/Xenova--all-MiniLM-L6-v2";
const FETCH: [&str; 2] = ["search", "--fetch-model"];
/// It has no word of the tool that it asks for.
const QUERY: &str = "will it rain tomorrow";

fn model_folder() -> PathBuf {
    in_repository("tests/tools/.model")
}

fn tools() -> Vec<Value> {
    let tools = [
        ("send_email", "Sends a message to a recipient"),
        ("weather_forecast", "Gives the expected temperature and precipitation in a city"),
        ("delete_branch", "Removes a git branch"),
        ("rain", "Deprecated. Plays a sound"),
    ];
    tools.iter().map(|(name, about)| json!({"name": name, "description": about})).collect()
}

fn sandbox() -> Sandbox {
    offering(tools()[..3].into(), json!({}))
}

/// With the model in a folder that the user's config names.
fn with_model() -> Sandbox {
    let s = sandbox();
    std::os::unix::fs::symlink(model_folder(), s.path("home/model")).unwrap();
    s.configure(json!({"search": {"model": "./model"}}));
    assert_eq!(s.run(&["refresh"]).stderr, "");
    s
}

fn found(run: Run) -> Value {
    column(&run.json(), "tool")
}

/// The pid of the daemon's `mcpx-embed`, if one runs.
fn embedder(s: &Sandbox) -> Option<u64> {
    let daemon = s.daemon_pid().to_string();
    let processes = s.finish(s.program("ps").args(["-Ao", "ppid=,pid=,args="]).spawn().unwrap()).ok();
    processes.lines().filter(|line| line.contains("mcpx-embed")).find_map(|line| {
        let mut columns = line.split_whitespace();
        columns.next().filter(|parent| *parent == daemon)?;
        columns.next()?.parse().ok()
    })
}

/// The fixture as the hub, until this is dropped and its stdin closes.
struct Hub {
    _process: Child,
    url: String,
}

impl Hub {
    fn start(s: &Sandbox) -> Self {
        let mut python = s.program(tool("python"));
        python.arg(in_repository("tests/fixtures/hub.py")).arg(model_folder()).arg(s.write("hub.log", ""));
        let mut process = python.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { _process: process, url }
    }

    fn run(&self, s: &Sandbox, args: &[&str], variables: &[(&str, &str)]) -> Run {
        s.run_with(args, |command| command.env("HF_ENDPOINT", &self.url).envs(variables.iter().copied()))
    }
}

#[test]
fn the_model_is_downloaded_only_when_asked_and_only_once() {
    let s = sandbox();
    let hub = Hub::start(&s);
    let before = hub.run(&s, &["search", "--json", QUERY], &[]);
    assert_has(&before.stderr, "mcpx search --fetch-model");
    assert_eq!(found(before), json!([]));
    assert_has(&hub.run(&s, &["doctor"], &[]).stdout, "mcpx search --fetch-model");
    assert_eq!(hub.run(&s, &["search", "send", "email"], &[]).stderr, "");
    hub.run(&s, &["refresh"], &[]).ok();
    assert_eq!(s.read("hub.log"), "");

    assert_has(&hub.run(&s, &FETCH, &[("HF_TOKEN", "hf_secret")]).ok(), DOWNLOADED);
    assert_eq!(found(s.run(&["search", "--json", QUERY]))[0], "weather_forecast");
    hub.run(&s, &FETCH, &[]).ok();
    let at = "/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9";
    let requests = [
        format!("hub {at}/onnx/model_quantized.onnx Bearer hf_secret"),
        format!("cdn {at}/onnx/model_quantized.onnx None"),
        format!("hub {at}/tokenizer.json Bearer hf_secret"),
    ];
    assert_eq!(s.read("hub.log").lines().collect::<Vec<_>>(), requests);

    let switched_off = hub.run(&s, &["search", "--json", QUERY], &[("MCPX_SEARCH_MODEL", "none")]);
    assert_eq!(switched_off.stderr, "");
    assert_eq!(found(switched_off), json!([]));
}

#[test]
fn another_hub_model_is_pinned_to_a_commit_and_checked() {
    let s = sandbox();
    let hub = Hub::start(&s);
    let fetch = |model| hub.run(&s, &FETCH, &[("MCPX_SEARCH_MODEL", model)]);
    assert_has(&fetch("acme/tampered-onnx").fails(1), "model_quantized.onnx does not have the expected hash");
    assert_has(&fetch("acme/tampered-json").fails(1), "tokenizer.json does not have the expected hash");
    assert_has(&fetch("acme/missing").fails(1), "a private model needs a valid HF_TOKEN");
    assert_has(&fetch("acme/torch").fails(2), "weights in the ONNX format");
    assert_has(&fetch("mini").fails(2), "write OWNER/NAME");
    let search = hub.run(&s, &["search", "email"], &[("MCPX_SEARCH_MODEL", "acme/tampered-onnx")]);
    assert_has(&search.stderr, "acme/tampered-onnx has not been downloaded");
    assert_has(&search.ok(), "send_email");

    fetch("acme/mini@v2").ok();
    assert_has(&s.read("hub.log"), "/api/models/acme/mini/revision/v2");
    let receipt: Value =
        serde_json::from_str(&s.read("state/models-1/acme--mini@v2/mcpx-model.json")).unwrap();
    assert_eq!(receipt["version"], 1);
    assert_has(receipt["commit"].as_str().unwrap(), "c0ffee");
}

#[test]
fn offline_the_model_comes_only_from_the_hubs_own_cache() {
    let s = sandbox();
    let hub = Hub::start(&s);
    let home = s.path("hf");
    let variables = [("HF_HUB_OFFLINE", "1"), ("HF_HOME", home.to_str().unwrap())];
    assert_has(&hub.run(&s, &FETCH, &variables).fails(1), "HF_HUB_OFFLINE is set");
    let snapshots = home.join("hub/models--Xenova--all-MiniLM-L6-v2/snapshots");
    fs::create_dir_all(&snapshots).unwrap();
    let snapshot = snapshots.join("751bff37182d3f1213fa05d7196b954e230abad9");
    std::os::unix::fs::symlink(model_folder(), snapshot).unwrap();
    hub.run(&s, &FETCH, &variables).ok();
    assert_eq!(s.read("hub.log"), "");
}

#[test]
fn a_damaged_download_is_reported_and_fetching_mends_it() {
    let s = sandbox();
    let hub = Hub::start(&s);
    hub.run(&s, &FETCH, &[]).ok();
    // The model would still load, and give wrong vectors.
    let weights = format!("{DOWNLOADED}/onnx/model_quantized.onnx");
    let mut bytes = fs::read(s.path(&weights)).unwrap();
    bytes[1_000_000..2_000_000].fill(0);
    fs::rename(s.write("draft", bytes), s.path(&weights)).unwrap();
    let search = s.run(&["search", "email"]);
    assert_has(&search.stderr, "model_quantized.onnx is damaged; `mcpx search --fetch-model` downloads it");
    assert_has(&search.ok(), "send_email");
    assert_has(&s.run(&["doctor"]).stdout, "is damaged");
    assert_eq!(found(hub.run(&s, &["search", "--fetch-model", "--json", QUERY], &[]))[0], "weather_forecast");
}

#[test]
fn a_folder_without_a_working_model_leaves_search_to_words() {
    let s = sandbox();
    let run = |args: &[&str]| s.run_with(args, |command| command.env("MCPX_SEARCH_MODEL", "./own"));
    assert_has(&run(&["search", "email"]).stderr, "must hold tokenizer.json, and one of");
    s.write("project/own/tokenizer.json", fs::read(model_folder().join("tokenizer.json")).unwrap());
    s.write("project/own/model.onnx", "version https://git-lfs.github.com/spec/v1");
    assert_has(&run(&FETCH).fails(1), "the model does not run");
    assert_has(&run(&["doctor"]).stdout, "the model does not run: $ROOT/project/./own");
    assert_has(&run(&["refresh"]).stderr, "search matches only words: the model does not run");
    assert_has(&run(&["search", "email"]).ok(), "send_email");
}

#[test]
fn every_way_to_search_uses_meaning() {
    let s = with_model();
    s.write(
        "home/.config/mcpx/scripts/outlook.ts",
        "// Shows the weather forecast.\n// @param city:string\nreturn @city",
    );
    s.write(
        "home/.config/mcpx/scripts/tidy.ts",
        "// Deletes old branches.\n// @param days:number\nreturn @days",
    );
    assert_eq!(found(s.run(&["search", "--json", "get in touch with my boss by mail"]))[0], "send_email");
    assert_eq!(
        s.run(&["exec", &format!("return (await search({QUERY:?}))[0].tool")]).ok(),
        "weather_forecast\n"
    );
    assert_eq!(
        s.run(&["catalog", "--json", "--bias", QUERY]).json()["namespaces"][0]["signatures"][0],
        "weather_forecast()"
    );
    assert_eq!(column(&s.run(&["recipes", "match", "--json", QUERY]).json(), "name"), json!(["outlook"]));
    let mut host = Host::new(s.command(&["serve"]), STATELESS, json!({}));
    assert!(host.text("mcpx_search", json!({"query": QUERY})).starts_with("fix.weather_forecast("));
    assert_eq!(found(s.run(&["search", "--json", "--no-daemon", QUERY]))[0], "weather_forecast");
}

#[test]
fn a_query_that_the_model_cannot_read_matches_only_words() {
    let s = with_model();
    s.write("tools.json", json!([{"name": "tickets", "description": "查询余票信息"}]).to_string());
    s.run(&["refresh"]).ok();
    for query in ["🍕", "菜谱", "\u{200b}"] {
        assert_eq!(found(s.run(&["search", "--json", query])), json!([]), "{query}");
    }
    assert_eq!(found(s.run(&["search", "--json", "余票"])), json!(["tickets"]));
}

#[test]
fn each_tool_is_embedded_once_and_an_exact_name_comes_first() {
    let s = with_model();
    s.run(&["stop"]).ok();
    s.write("tools.json", Value::from(tools()).to_string());
    s.run(&["refresh"]).ok();
    assert_eq!(found(s.run(&["search", "--json", "-n2", "rain"])), json!(["rain", "weather_forecast"]));
    s.run(&["stop"]).ok();
    s.run(&["refresh"]).ok();
    assert_eq!(embedder(&s), None);
    let log = s.run(&["log"]).ok();
    let counts: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("embedded ")?.1)).collect();
    assert_eq!(counts, ["4 descriptions for search", "1 description for search"]);
}

#[test]
fn the_model_ends_when_it_is_idle_and_returns_after_a_crash() {
    let s = with_model();
    let pid = embedder(&s).unwrap();
    let mut process = waitpid_any::WaitHandle::open(pid as i32).unwrap();
    kill(pid, rustix::process::Signal::KILL);
    process.wait().unwrap();
    assert_has(&s.run(&["search", "email"]).stderr, "mcpx-embed was ended");
    assert_eq!(found(s.run(&["search", "--json", QUERY]))[0], "weather_forecast");

    s.run(&["stop"]).ok();
    s.run_with(&FETCH, |command| command.env("MCPX_POOL_IDLE_TIMEOUT", "1s")).ok();
    // On a loaded machine, it may have ended already.
    if let Some(mut process) = embedder(&s).and_then(|pid| waitpid_any::WaitHandle::open(pid as i32).ok()) {
        process.wait().unwrap();
    }
    assert_eq!(embedder(&s), None);
    assert_eq!(found(s.run(&["search", "--json", QUERY]))[0], "weather_forecast");
}

#[test]
fn readers_get_a_short_list_and_programs_the_whole() {
    let tools = (0..15).map(|n| json!({"name": format!("read_{n}"), "description": "Reads"})).collect();
    let s = offering(tools, json!({}));
    assert_eq!(s.run(&["search", "read"]).ok().lines().count(), 15);
    assert_eq!(s.run(&["search", "--brief", "read"]).ok().lines().count(), 10);
    assert_eq!(s.run(&["search", "--brief", "read_7"]).ok().lines().count(), 3);
    let mut host = Host::new(s.command(&["serve"]), STATELESS, json!({}));
    assert_eq!(host.text("mcpx_search", json!({"query": "read_7"})).lines().count(), 3);
    assert_eq!(host.text("mcpx_search", json!({"query": "read_7", "limit": 12})).lines().count(), 12);
}

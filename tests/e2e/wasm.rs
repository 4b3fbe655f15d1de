//! WebAssembly, with the real components that `tests/wasm/build` makes.
//!
//! Compiling a component takes most of a test's time, so each has one test.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::discovery::assert_compiles;
use crate::sandbox::{Sandbox, assert_has, in_repository};

fn built(name: &str) -> PathBuf {
    in_repository(&format!("tests/wasm/built/{name}.wasm"))
}

/// Makes this component the server of its name.
fn configure(s: &Sandbox, name: &str, mut entry: Value) {
    entry["wasm"] = json!(built(name));
    entry["mcpx"]["startTimeout"] = "20m".into();
    s.servers(json!({name: entry}));
}

#[test]
fn a_python_components_functions_are_tools_with_only_what_is_granted() {
    let s = Sandbox::new();
    let wit = in_repository("tests/wasm/shop.wit");
    configure(&s, "shop", json!({"wit": wit, "memoryLimit": 64, "env": {"GIVEN": "yes"}}));
    let types = s.run(&["types", "shop"]).ok();
    for comment in ["Adds up a basket", "Prices baskets"] {
        assert_has(&types, comment);
    }
    assert_compiles(&s, &types);
    assert_has(&s.run(&["ls"]).ok(), "shop (8 tools");

    let items = json!([{"unit_price": 9007199254740993_u64, "count": 1, "size": "extra-large"}, {"unit_price": 0, "count": 3}]);
    let check_out = |args: Value| s.run(&["call", "shop.check_out", &args.to_string()]);
    let bill = check_out(json!({"items": items, "extras": ["express"], "discount": {"percent": 0}})).json();
    assert_eq!(bill["total"], 9007199254740993_u64);
    assert_eq!(
        [&bill["sizes"], &bill["extras"], &bill["discount"]],
        [&json!(["extra-large"]), &json!(["express"]), &json!({"percent": 0})]
    );
    assert_eq!(check_out(json!({"items": items, "extras": []})).json()["discount"], "none");
    assert_has(&check_out(json!({"items": [], "extras": []})).fails(1), "the basket is empty");
    assert_has(
        &check_out(json!({"items": items, "extras": [], "discount": {"percent": 256}})).fails(1),
        "discount: expected a u8",
    );
    assert_eq!(s.run(&["call", "shop.reverse", "data=AQID"]).json(), "AwIB");
    let misspelt = json!([{"unit_price": 1, "count": 1, "Size": "small"}]);
    assert_has(&check_out(json!({"items": misspelt, "extras": []})).fails(1), "Size is none of its fields");
    let too_long = "await shop.reverse({data: 'A'.repeat(12 << 20)})";
    assert_has(&s.run(&["exec", too_long]).fails(1), "over the limit of 8 MiB");
    let variable = |name: &str| s.run(&["call", "shop.variable", &format!("name={name}")]).json();
    assert_eq!(variable("GIVEN"), "yes");
    assert_eq!(variable("HOME"), Value::Null);

    let visits = || s.run(&["call", "shop.visits"]).json();
    assert_eq!([visits(), visits()], [1, 2]);
    s.run(&["call", "--timeout", "500ms", "shop.spin"]).fails(124);
    assert_eq!(visits(), 1);
    assert_has(&s.run(&["call", "shop.allocate", "mebibytes=64"]).fails(1), "memoryLimit of 64 MiB");
    assert_eq!(s.run(&["call", "shop.allocate", "mebibytes=8"]).json(), 8);

    let path = |name: &str| format!("path={}", s.path(name).display());
    let read = |name| s.run(&["call", "shop.read_file", &path(name)]);
    let write = |name| s.run(&["call", "shop.write_file", &path(name), "text=new"]);
    s.write("home/notes", "mine");
    let refusal = read("home/notes").fails(1);
    assert_has(&refusal, "FileNotFoundError");
    assert_has(&refusal, "sees only the folders in mcpx.sandbox");
    configure(&s, "shop", json!({"mcpx": {"sandbox": {"read": ["~"], "write": ["${workspaceFolder}"]}}}));
    assert_eq!(read("home/notes").ok(), "mine\n");
    write("project/out").ok();
    assert_eq!(s.read("project/out"), "new");
    write("home/notes").fails(1);
    read("home/.config/mcpx/config.json").fails(1);
    read("project/../witness").fails(1);

    let log = s.run(&["log", "-n1000", "shop"]).ok();
    assert_eq!([log.matches("compiling it").count(), log.matches("reversing").count()], [1, 1]);
}

#[test]
fn a_javascript_component_reaches_only_the_listed_hosts() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ =
                stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 5\r\n\r\nhello");
        }
    });
    let s = Sandbox::new();
    let wit = in_repository("tests/wasm/web.wit");
    let get = |network: Value| {
        configure(&s, "web", json!({"wit": wit, "env": {"SUFFIX": "!"}, "mcpx": {"sandbox": network}}));
        s.run(&["call", "web.get", &json!({"page": {"url": format!("http://{address}/")}}).to_string()])
    };
    assert_has(&get(json!(false)).fails(1), "list its host in mcpx.sandbox.network");
    assert_has(&s.run(&["types", "web.get"]).ok(), "Its address.");
    assert_eq!(s.run(&["call", "web.shout", "text=hi"]).ok(), "HI!\n");
    assert!(!get(json!({"network": ["127.0.0.1:1"]})).stdout.contains("hello"));
    assert_eq!(get(json!({"network": [address]})).ok(), "hello\n");
    assert_eq!(get(json!({"network": true})).ok(), "hello\n");
}

#[test]
fn a_wasi_command_is_a_server() {
    let s = Sandbox::new();
    configure(&s, "server", json!({"args": ["--flag", "a b"]}));
    assert_eq!(s.run(&["call", "server.words"]).json(), json!(["--flag", "a b"]));
}

#[test]
fn a_wrong_file_and_a_missing_program_are_explained() {
    let s = Sandbox::new();
    s.servers(json!({"w": {"wasm": "w.wasm"}}));
    assert_has(&s.run(&["call", "w.f"]).fails(2), "cannot read $ROOT/home/w.wasm");
    s.write("home/w.wasm", "text");
    assert_has(&s.run(&["call", "w.f"]).fails(1), "is not a WebAssembly file");
    s.write("home/w.wasm", b"\0asm\x01\0\0\0");
    assert_has(&s.run(&["call", "w.f"]).fails(1), "neither a component nor a WASI command");
    s.run(&["stop"]).ok();
    let without = s.program(s.install_mcpx("bin/mcpx")).args(["call", "w.f"]).spawn().unwrap();
    assert_has(&s.finish(without).fails(3), "add `--features wasm` to `cargo install`");
}

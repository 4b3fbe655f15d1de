//! `--brief`, `--jq`, `--output` and `KEY@=FILE`.

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_has};

/// Has the fixture reply with this text and this structured result.
fn reply(s: &Sandbox, text: &str, structured: Value, flags: &[&str]) -> Run {
    let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": structured});
    s.write("project/reply.json", result.to_string());
    s.run(&[&["call", "fix.reply", "@reply.json"], flags].concat())
}

fn rows(count: usize) -> Value {
    (0..count).map(|id| json!({"id": id, "name": format!("row {id}")})).collect()
}

fn artifact_in(text: &str) -> &str {
    text.split("mcpx artifact get ").nth(1).unwrap().split(' ').next().unwrap()
}

#[test]
fn a_reader_gets_no_wrappers_and_a_pipe_gets_what_it_always_did() {
    let s = Sandbox::with_fixture(&[]);
    let file = "one\n\"two\"\n";
    assert_eq!(reply(&s, file, json!({"content": file}), &["--brief"]).ok(), file);
    let piped = reply(&s, file, json!({"content": file}), &[]);
    assert_eq!(piped.stderr, "");
    assert_eq!(piped.json(), json!({"content": file}));

    let text = format!("{:#}", json!({"rows": rows(2), "cut": false}));
    let printed = reply(&s, &text, json!({"result": text}), &["--brief"]).ok();
    assert_eq!(printed, "cut: false\nrows (2 rows):\nid\tname\n0\trow 0\n1\trow 1\n");
}

#[test]
fn a_json_file_keeps_its_exact_text_and_can_still_be_filtered() {
    let s = Sandbox::with_fixture(&[]);
    let read = |file: &str, flags| reply(&s, file, json!({"content": file}), flags).ok();
    assert_eq!(read("{ \"content\": 1 }\n", &["--brief"]), "{ \"content\": 1 }\n");
    assert_eq!(read("{ \"content\": 1 }\n", &["--brief", "--jq", ".content"]), "1\n");
    read("{ \"a\": 1 }", &["--brief", "-o", "copy.json"]);
    assert_eq!(s.read("project/copy.json"), "{ \"a\": 1 }");
}

#[test]
fn a_document_beside_its_metadata_is_kept_or_else_noted() {
    let s = Sandbox::with_fixture(&[]);
    let call = |flags| reply(&s, "# Title\nThe body.", json!({"pages": 1}), flags);
    assert_eq!(
        call(&["--brief"]).ok(),
        "structuredContent: {\"pages\":1}\ntext (2 lines):\n# Title\nThe body.\n"
    );
    let piped = call(&[]);
    assert_has(&piped.stderr, "fix.reply also sent text, which is left out; --brief");
    assert_eq!(piped.json(), json!({"pages": 1}));

    let args = s.read("project/reply.json");
    assert_has(
        &s.run(&["batch", &format!(r#"[{{"tool": "fix.reply", "args": {args}}}]"#)]).stderr,
        "left out",
    );
    assert_has(&s.run(&["exec", &format!("await fix.reply({args})")]).stderr, "`.raw` has it");
    assert_eq!(s.run(&["exec", &format!("await fix.reply.raw({args}); return 1")]).stderr, "");
}

#[test]
fn a_long_result_is_cut_and_can_be_picked_from_without_another_call() {
    let s = Sandbox::with_fixture(&[]);
    let printed = reply(&s, "", json!({"result": rows(5000)}), &["--brief"]).ok();
    assert!(
        printed.starts_with("shape: [5000 × {id: number, name: string}]\n5000 rows:\nid\tname\n0\trow 0\n")
    );
    assert!(printed.len() < 5000, "{printed}");
    let artifact = artifact_in(&printed);
    assert_eq!(s.run(&["artifact", "get", artifact, "--brief", "--jq", ".[-1].name"]).ok(), "row 4999\n");
    assert_eq!(s.run(&["artifact", "get", artifact]).json(), rows(5000));
    assert_eq!(s.count("call reply"), 1);
}

#[test]
fn the_budget_comes_from_a_flag_or_a_setting_and_also_limits_a_failure() {
    let s = Sandbox::with_fixture(&[]);
    let big = ["call", "fix.big", "bytes=100000", "--brief"];
    assert!(s.run(&[&big[..], &["--budget", "100"]].concat()).ok().len() < 400);
    assert_eq!(s.run_with(&big, |command| command.env("MCPX_BRIEF_BUDGET", "0")).ok().len(), 100_001);

    let failure = json!({"isError": true, "content": [{"type": "text", "text": "trace\n".repeat(9000)}]});
    let error = s.run(&["call", "fix.reply", &failure.to_string(), "--brief"]).fails(1);
    assert!(error.len() < 8000 && error.contains("mcpx artifact get"), "{error}");
}

#[test]
fn a_filter_is_checked_before_the_call_and_its_failure_loses_nothing() {
    let s = Sandbox::with_fixture(&[]);
    let pick = |flags| reply(&s, "", json!({"result": rows(2)}), flags);
    assert_has(&pick(&["--jq", ".["]).fails(2), "--jq: expected closing bracket");
    assert_has(&pick(&["--jq", "nope"]).fails(2), "there is no filter nope");
    assert_has(&pick(&["--brief", "--json"]).stdout, "leave out one");
    assert_has(&pick(&["-o", "no/such/file"]).fails(2), "a directory that exists");

    assert_eq!(pick(&["--jq", ".result[] | .name, {id}"]).ok(), "row 0\n{\"id\":0}\nrow 1\n{\"id\":1}\n");
    assert_eq!(pick(&["--jq", ".result[0].name", "--json"]).ok(), "\"row 0\"\n");
    assert_eq!(pick(&["--jq", ".[].id", "--brief"]).ok(), "0\n1\n");
    let error = pick(&["--jq", ".result.name"]).fails(1);
    assert_has(&error, "{result: [2 × {id: number, name: string}]}");
    assert_eq!(s.run(&["artifact", "get", artifact_in(&error), "--jq", ".result[1].id"]).ok(), "1\n");
    assert_eq!(s.count("call reply"), 4);
}

#[test]
fn a_filter_keeps_the_digits_of_a_long_integer() {
    let s = Sandbox::with_fixture(&[]);
    assert_eq!(
        s.run(&["call", "fix.echo", "n=79606071431014645770001", "--jq", ".n"]).ok(),
        "79606071431014645770001\n"
    );
}

#[test]
fn output_goes_to_a_file_uncut_and_an_image_as_its_bytes() {
    let s = Sandbox::with_fixture(&[]);
    assert_eq!(s.run(&["call", "fix.big", "bytes=100000", "--brief", "-o", "big.txt"]).ok(), "");
    assert_eq!(s.read("project/big.txt").len(), 100_000);
    let image = json!({"content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]});
    s.run(&["call", "fix.reply", &image.to_string(), "-o", "shot.png"]).ok();
    assert_eq!(s.read("project/shot.png"), "hi");

    s.run(&["call", "fix.fail", "-o", "shot.png"]).fails(1);
    s.run(&["exec", "console.log(1); throw 1", "-o", "shot.png"]).fails(1);
    assert_eq!(s.read("project/shot.png"), "hi");
}

#[test]
fn scripts_batches_and_resources_print_for_a_reader_too() {
    let s = Sandbox::with_fixture(&[]);
    let brief = |args: &[&str]| s.run(&[args, &["--brief"]].concat());
    assert_eq!(
        brief(&["exec", "console.log('two:'); emit({a: 1}); emit({a: 2})"]).ok(),
        "two:\n2 rows:\na\n1\n2\n"
    );
    assert_eq!(brief(&["exec", "return {content: 'a\\nb'}"]).ok(), "a\nb\n");
    assert_has(
        &brief(&["exec", "for (let n = 0; n < 9000; n++) console.log(n)"]).ok(),
        "shape: text (9000 lines",
    );
    let stuck = brief(&[
        "exec",
        "--timeout",
        "1s",
        "console.log('so far'); for (;;) new Promise(() => { for (;;); })",
    ]);
    assert_eq!((stuck.code, stuck.stdout.as_str()), (Some(124), "so far\n"));
    assert_eq!(s.run(&["exec", "console.log('debug'); return {a: [1, 2]}", "--jq", ".a[1]"]).ok(), "2\n");
    let failed = brief(&["exec", "console.log('so far'); throw new Error('no')"]);
    assert_eq!((failed.code, failed.stdout.as_str()), (Some(1), "so far\n"));

    let batch = brief(&["batch", r#"[{"tool": "fix.big", "args": {"bytes": 99999}}, {"tool": "fix.fail"}]"#]);
    assert_has(&batch.fails(1), "1 of 2 calls failed; the first is [1]: fix.fail: no luck");

    s.run(&["call", "fix.set", &json!({"table": rows(2)}).to_string()]).ok();
    assert_eq!(brief(&["resources", "fix", "state:table"]).ok(), "2 rows:\nid\tname\n0\trow 0\n1\trow 1\n");
}

#[test]
fn a_terminal_gets_aligned_columns_and_no_cut() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/reply.json", json!({"structuredContent": {"result": rows(3000)}}).to_string());
    let mut python = s.program(crate::sandbox::tool("python"));
    python.args([
        "-c",
        "import pty, sys; pty.spawn(sys.argv[1:])",
        crate::sandbox::MCPX,
        "call",
        "fix.reply",
        "@reply.json",
    ]);
    let shown = s.finish(python.spawn().unwrap()).ok();
    assert_has(&shown, "id    name\r\n0     row 0\r\n");
    assert_has(&shown, "2999  row 2999");
}

#[test]
fn a_value_comes_from_a_file_or_stdin() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/note.md", "a \"note\"\n");
    s.write("project/n.txt", "5\n");
    assert_eq!(
        s.run(&["call", "fix.echo", "id@=note.md", "n@=n.txt"]).json(),
        json!({"id": "a \"note\"\n", "n": 5})
    );
    assert_eq!(s.pipe(&["call", "fix.echo", "id@=-"], "piped").json(), json!({"id": "piped"}));
    assert_has(&s.run(&["call", "fix.echo", "id@=nope"]).fails(2), "cannot read nope");
    assert_has(&s.run(&["call", "fix.echo", "id@=-", "city@=-"]).fails(2), "only one argument");

    let literal = s.run(&["call", "fix.echo", "id=@note.md"]);
    assert_has(&literal.stderr, "write id@=note.md");
    assert_eq!(literal.json(), json!({"id": "@note.md"}));
    assert_eq!(s.run(&["call", "fix.echo", "id=@someone"]).stderr, "");
}

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column, tool};

const GREET: &str = r#"// Greet a person by name.
// @param who:string  Whom to greet
// @param times:integer = -2  How often
// @param tags:string[]?
const mail = "@who@example.com" // @times
@tags?.forEach((tag) => emit(tag))
return [await fix.echo({ id: `@who ${@who}`, n: @times ** 2 }), { @times }, mail, /@who/.source, /* @tags */ 1 -@times]
"#;

fn kitchen() -> Sandbox {
    let s = Sandbox::with_fixture(&[]);
    let write = |name: &str, text: &str| s.write(&format!("home/.config/mcpx/scripts/{name}.ts"), text);
    write("greet", GREET);
    write(
        "list-stale-branches",
        "// Lists the branches that are stale.\n// @param days:number = 30\nreturn [@days, 1]",
    );
    write("tally", "// @param data:json  The votes\nreturn [@data, Object.keys(@data), await fix.get()]");
    write("plain", "// @param name as in a comment\nreturn 1");
    s
}

#[test]
fn values_go_into_code_as_json_and_never_into_strings_or_comments() {
    let s = kitchen();
    let who = "\"); emit('run'); // `${1}` @times \\\n\u{2028}";
    let run = s.run(&["recipes", "run", "greet", &format!("who={who}")]);
    assert_eq!(
        run.json(),
        json!([{"id": format!("@who {who}"), "n": 4}, {"times": -2}, "@who@example.com", "@who", 3])
    );
    assert!(s.run(&["run", "greet", "who=", "tags=a,b"]).ok().starts_with("a\nb\n[{"));
    let data = r#"{"__proto__":{"n":7960607143101464577}}"#;
    assert_eq!(
        s.run(&["recipes", "run", "tally", &format!("data={data}")]).ok(),
        format!("[{data},[\"__proto__\"],{{}}]\n")
    );
    assert_eq!(s.run(&["diagnose", "greet"]).ok(), "ok\n");
    for (word, cause) in
        [("times=x", "times must be of type integer"), ("woh=a", "did you mean who?"), ("a", "key=value")]
    {
        assert_has(&s.run(&["recipes", "run", "greet", word]).fails(2), cause);
    }
}

#[test]
fn missing_values_are_listed_or_asked_for_together() {
    let s = kitchen();
    s.write("project/two.ts", "// @param a:number  The first\n// @param b:string\nreturn [@a, @b]");
    assert_eq!(
        s.run(&["recipes", "run", "two.ts"]).fails(75),
        "error: two.ts needs:\n  a:number  The first\n  b:string\nhint: add a=… b=…\n"
    );
    let on_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut terminal = s.program(tool("python"));
    let mut child = terminal
        .args(["-c", on_a_terminal, crate::sandbox::MCPX, "recipes", "run", "two.ts"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.as_ref().unwrap().write_all(b"one\n1\ntwo words\n").unwrap();
    let _open = child.stdin.take();
    let screen = s.finish(child).ok();
    ["a must be of type number", "[1,\"two words\"]"].iter().for_each(|part| assert_has(&screen, part));
}

#[test]
fn recipes_are_listed_and_ranked_and_a_broken_one_hides_no_other() {
    let s = kitchen();
    s.write("home/.config/mcpx/scripts/broken.ts", "// @param a:string\nreturn @b");
    s.write("project/.mcpx/scripts/theirs.ts", "// Greet.\n// @param a:string\nreturn @a");
    let run = s.run(&["recipes"]);
    ["left out broken: @b is not a parameter", "is not trusted"]
        .iter()
        .for_each(|part| assert_has(&run.stderr, part));
    assert_eq!(
        run.ok(),
        "greet who:string times:integer=-2 tags:string[]? // Greet a person by name\n\
         list-stale-branches days:number=30 // Lists the branches that are stale\ntally data:json\n"
    );
    for (words, first) in [
        ("greeting", "greet"),
        ("stale branch", "list-stale-branches"),
        ("votes", "tally"),
        ("echo", "greet"),
    ] {
        assert_eq!(
            column(&s.run(&["recipes", "match", "--json", words]).json(), "name"),
            json!([first]),
            "{words}"
        );
    }
}

/// The model keeps its prompts, and gives these answers in turn.
fn with_model(s: &Sandbox, answers: &[&str]) {
    answers.iter().enumerate().for_each(|(at, answer)| drop(s.write(&format!("project/answer{at}"), answer)));
    let command = ["sh", "-c", "n=$(ls | grep -c prompt); cat >prompt$n; cat answer$n", "hunter2"];
    s.write("home/.mcpx.json", json!({"prompt": {"command": command}}).to_string());
}

#[test]
fn a_prompt_takes_a_recipe_that_fits_and_runs_only_when_told() {
    let s = kitchen();
    assert_has(&s.run(&["prompt", "greet a person", "who=Al"]).ok(), "id: `@who ${\"Al\"}`");
    assert_has(&s.run(&["prompt", "greet a person"]).fails(75), "add who=…");
    assert_eq!(s.run(&["prompt", "--run", "list my stale branches"]).ok(), "[30,1]\n");
    assert_has(
        &s.run(&["prompt", "--run", "delete stale branches"]).fails(1),
        "the nearest recipe is list-stale-branches",
    );
    s.write(
        "home/.config/mcpx/scripts/prune.ts",
        "// Drop tags that are not signed.\n// @param most:number = 9  At most 50\nreturn @most",
    );
    for words in [
        "list stale branches of alice",
        "list 5 stale branches",
        "list branches that are not stale",
        "drop signed tags",
        "drop 50 tags that are not signed",
    ] {
        assert_has(&s.run(&["prompt", "--run", words]).fails(1), "no recipe does that");
    }
    assert_eq!(s.run(&["prompt", "--run", "please drop the tags that are not signed"]).ok(), "9\n");
    assert_eq!(s.count("call echo"), 0);
}

#[test]
fn a_recipe_is_known_after_comments_and_imports_and_however_it_is_run() {
    let s = Sandbox::new();
    let code = "/* Licence\n * text */\nimport {\n  log, // it's used\n} from './mcpx-client.ts';\n\
        // @param a:number\n/** More */\n// @param b:number\nreturn @a + @b";
    s.write("project/sum.ts", code);
    let run = s.run(&["run", "sum.ts", "a=1", "--timeout", "1m", "b=2", "--json"]);
    assert_eq!(run.json()["result"], 3);
    assert_has(&s.run(&["run", "sum.ts", "a=1", "--nope", "b=2"]).fails(2), "key=value");
    assert_has(&s.run(&["exec", "@sum.ts"]).fails(2), "hint: mcpx recipes run sum.ts a:number b:number");
}

#[test]
fn a_model_s_script_is_diagnosed_and_mended_once() {
    let s = kitchen();
    let (wrong, right) = ("await fix.set(); return fix.ehco({ n: 1 })", "return fix.echo({ n: 1 })");
    with_model(&s, &[wrong, &format!("Here:\n```ts\n{right}\n```\nEnjoy."), right, wrong, wrong]);
    assert_eq!(s.run(&["prompt", "send back $(my) arguments"]).ok(), format!("{right}\n"));
    ["send back $(my) arguments", "function echo(args?: {"]
        .iter()
        .for_each(|part| assert_has(&s.read("project/prompt0"), part));
    assert_has(&s.read("project/prompt1"), "did you mean fix.echo?");
    assert_eq!(s.run(&["prompt", "--run", "again"]).json(), json!({"n": 1}));
    assert_has(&s.run(&["prompt", "--run", "again"]).fails(1), "no tool named ehco");
    assert_has(
        &s.run(&["prompt", "out of answers"]).fails(1),
        "prompt.command: sh ended with exit status: 1",
    );
    assert!(!s.run(&["settings"]).ok().contains("hunter2"));
    assert_eq!([s.count("call echo"), s.count("call set")], [1, 0]);
}

#[test]
fn a_project_cannot_choose_the_model() {
    let s = Sandbox::new();
    s.write("project/.mcpx.json", r#"{"prompt": {"command": "echo 'return 1'"}}"#);
    s.run(&["trust"]).ok();
    let said = s.run(&["prompt", "anything"]).fails(1);
    ["a project cannot choose the model", "no model is set up"]
        .iter()
        .for_each(|part| assert_has(&said, part));
}

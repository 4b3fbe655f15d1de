use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::discovery::assert_compiles;
use crate::sandbox::{Sandbox, assert_has, column, tool};

#[test]
fn the_main_job_works_on_four_real_servers() {
    let s = Sandbox::new();
    let project = s.path("project");
    s.git(&["init"]);
    s.write("project/notes.txt", "buy milk");
    s.servers(json!({
        "everything": {"command": tool("mcp-server-everything")},
        "fs": {"command": tool("mcp-server-filesystem"), "args": [project]},
        "memory": {"command": tool("mcp-server-memory"), "env": {"MEMORY_FILE_PATH": s.path("memory.json")}},
        "git": {"command": tool("mcp-server-git")},
    }));
    assert_eq!(column(&s.run(&["ls", "--json"]).json(), "error"), json!([null, null, null, null]));
    assert_has(&s.run(&["search", "-n", "1", "comit", "logs"]).ok(), "git.git_log({repo_path: string");
    assert_eq!(s.run(&["call", "everything.get-sum", "a=1", "b=2"]).ok(), "The sum of 1 and 2 is 3.\n");
    assert_has(
        &s.run(&["call", "git.git_status", &format!("repo_path={}", project.display())]).ok(),
        "notes.txt",
    );
    assert_has(
        &s.run(&["call", "fs.read_text_file", &format!("path={}", s.path("witness").display())]).fails(1),
        "Access denied",
    );
    let script = format!(
        r#"const {{ content }} = await fs.read_text_file({{ path: {} }});
        await memory.create_entities({{ entities: [{{ name: "notes", entityType: "file", observations: [content] }}] }});
        return (await memory.read_graph()).entities[0].observations;"#,
        json!(project.join("notes.txt"))
    );
    assert_eq!(s.run(&["exec", &script]).json(), json!(["buy milk"]));
    assert_compiles(&s, &format!("{}async function script() {{ {script} }}", s.run(&["types"]).ok()));
}

#[test]
fn the_types_of_the_notion_server_pass_tsc() {
    let s = Sandbox::new();
    s.servers(json!({"notion": {"command": tool("notion-mcp-server")}}));
    let types = s.run(&["types", "notion"]).ok();
    assert_eq!(types.matches("type RichTextRequest").count(), 1);
    assert_compiles(&s, &types);
}

#[test]
fn resources_and_prompts_are_listed_and_read() {
    let s = Sandbox::new();
    s.servers(json!({"e": {"command": tool("mcp-server-everything")}}));
    let uri = "demo://resource/static/document/architecture.md";
    assert_has(&s.run(&["resources"]).ok(), &format!("e {uri}"));
    assert_has(&s.run(&["resources", uri]).ok(), "# Everything Server");
    assert_has(&s.run(&["resources", "e", "demo://resource/dynamic/blob/1"]).ok(), "$ROOT/state/artifacts/");
    assert_has(&s.run(&["prompts", "e"]).ok(), "e.args-prompt(city, state?)");
    assert_has(&s.run(&["prompts", "e.args-prompt", "city=Oslo"]).ok(), "Oslo");
    assert_has(&s.run(&["prompts", "e.arg-prompt"]).fails(1), "did you mean args-prompt?");
}

#[test]
fn a_real_server_works_over_http() {
    let s = Sandbox::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = s
        .program(tool("mcp-server-everything"))
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
    let is_listening = log.any(|line| line.contains("listening"));
    s.run(&["servers", "add", "e", "--url", &format!("http://127.0.0.1:{port}/mcp")]);
    let run = s.run(&["call", "e.echo", "message=hi"]);
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!((is_listening, run.ok().as_str()), (true, "Echo: hi\n"));
}

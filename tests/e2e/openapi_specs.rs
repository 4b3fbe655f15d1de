//! Reading descriptions: real ones, broken ones, and ones in several files. Only the fixture is ever called.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::host::{Host, STATELESS};
use crate::openapi::Service;
use crate::sandbox::{Sandbox, assert_has, column, in_repository, tool};

const SPLIT: &str = "openapi: 3.0.3
paths:
  /pets:
    $ref: paths/pets.yaml
";
const PETS: &str = "get:
  operationId: pets
  responses:
    200:
      content:
        application/json:
          schema: {$ref: '../Pet.yaml'}
";

fn package(path: &str) -> PathBuf {
    in_repository("tests/tools/node_modules").join(path)
}

fn passes_tsc(s: &Sandbox, types: &str) {
    s.write("project/types.ts", types);
    let mut tsc = s.program(tool("tsc"));
    assert_eq!(s.finish(tsc.args(["--strict", "--noEmit", "types.ts"]).spawn().unwrap()).ok(), "");
}

#[test]
fn github_imports_whole_and_declares_each_schema_once() {
    let s = Sandbox::new();
    let spec = package("@octokit/openapi/generated/api.github.com.json");
    let added = s.run(&["api", "add", "--json", "github", spec.to_str().unwrap(), "--methods", "*"]).json();
    let whole = json!({"offered": 1234, "otherMethods": {}, "excluded": 0, "skipped": [], "warnings": []});
    assert_eq!(added["operations"], whole);
    let types = s.run(&["types", "github"]).ok();
    assert_eq!(types.matches("\n  function ").count(), 1234);
    assert_eq!(types.lines().filter(|line| line.starts_with("  type SimpleUser")).count(), 1);
    passes_tsc(
        &s,
        &format!(
            "{types}\ngithub.issues_get({{ owner: '', repo: '', issue_number: 1 }}).then((it) => it.user?.login.length);"
        ),
    );
    let one = s.run(&["types", "github.licenses_get"]).ok();
    assert_has(&one, "function licenses_get(args: { license: string }): Promise<License>;");
    assert_eq!(one.matches("\n  type ").count(), 1);
    assert_has(
        &s.run(&["search", "-n", "1", "create an issue"]).ok(),
        "github.issues_create({owner: string, repo: string, title:",
    );
    s.run(&["stop"]).ok();
    assert!(std::fs::metadata(s.path("state/catalogs-2.db")).unwrap().len() < 4 << 20);
}

fn documents(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| !path.ends_with("README.md"));
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { documents(&path) } else { vec![path] }).collect()
}

#[test]
fn every_published_example_imports_or_is_refused_with_its_cause() {
    let (s, top) = (Sandbox::new(), package("@readme/oas-examples"));
    let (mut offered, mut remarks) = (Vec::new(), String::new());
    for (at, path) in
        ["2.0", "3.0", "3.1"].iter().flat_map(|version| documents(&top.join(version))).enumerate()
    {
        let added = s
            .run(&["api", "add", "--json", &format!("e{at:03}"), path.to_str().unwrap(), "--methods", "*"])
            .document();
        let report = &added["operations"];
        offered.extend(report.get("offered").cloned());
        let faults = ["skipped", "warnings"].into_iter().filter_map(|key| report[key].as_array()).flatten();
        for remark in faults.chain([&added["error"]["message"]]).filter_map(Value::as_str) {
            let (name, path) = (path.strip_prefix(&top).unwrap().display(), path.canonicalize().unwrap());
            remarks += &format!("{name}: {}\n", remark.replace(path.to_str().unwrap(), "it"));
        }
    }
    insta::assert_snapshot!(format!("{} import\n{remarks}", offered.len()), @r"
    126 import
    3.0/json/openapi-workshop/title.json: it has no operations: nothing is under paths
    3.1/json/webhooks.json: it has no operations: only webhooks, which no one calls
    3.1/yaml/webhooks.yaml: it has no operations: only webhooks, which no one calls
    ");
    assert_eq!(column(&s.run(&["ls", "--json"]).json(), "tools"), json!(offered));
    passes_tsc(&s, &s.run(&["types"]).ok());
    s.run(&["types", "--lang", "python", "--write"]).ok();
    s.finish(s.program(tool("mypy")).args(["--strict", "mcpx.pyi"]).spawn().unwrap()).ok();
}

const ACCOUNTS: &str = "openapi: 3.0.3
x-id: &id {type: integer, minimum: '0', exclusiveMinimum: true, example: 1}
paths:
  /accounts:
    post:
      operationId: open
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Account'}}}}
      responses:
        201: {content: {application/json: {schema: {$ref: '#/components/schemas/Account'}}}}
        204: {description: Later}
        default: {content: {application/json: {schema: {type: string}}}}
components:
  schemas:
    Account:
      allOf:
      - {required: [id, secret], properties: {id: {<<: *id, readOnly: true}, secret: {type: string, writeOnly: true}}}
      - properties:
          limit: *id
          plan: {type: string, enum: [free, 2], nullable: true}
          parent: {$ref: '#/components/schemas/Account', description: Who pays, nullable: true, type: string}
          loop: {$ref: '#/components/schemas/Loop'}
    Loop: {allOf: [{$ref: '#/components/schemas/Loop'}]}
";

#[test]
fn schemas_mean_what_openapi_says_in_each_direction() {
    let s = Sandbox::new();
    s.write("project/a.yaml", ACCOUNTS);
    s.run(&["api", "add", "a", "a.yaml", "--methods", "post"]).ok();
    insta::assert_snapshot!(s.run(&["types", "a"]).ok(), @r#"
    declare namespace a {
      /** POST /accounts */
      function open(args: {
        secret: string;
        limit?: number;
        plan?: "free" | "2" | null;
        /** Who pays */
        parent?: AccountInput | null;
        loop?: Loop;
      }): Promise<Account | null>;
      type AccountInput = { secret: string } & {
        limit?: number;
        plan?: "free" | "2" | null;
        /** Who pays */
        parent?: AccountInput | null;
        loop?: Loop;
      };
      type Loop = unknown;
      type Account = { id: number } & {
        limit?: number;
        plan?: "free" | "2" | null;
        /** Who pays */
        parent?: Account | null;
        loop?: Loop;
      };
    }
    "#);
    let fault = |args: &[&str]| s.run(&[&["call", "a.open", "secret=s"], args].concat()).fails(2);
    assert_has(&fault(&["limit=0"]), "limit: the value is less than or equal to the minimum of 0");
    assert_has(&fault(&["plan=null", "parent=null", "loop=1"]), "names no host");
    let mut host = Host::new(s.command(&["serve", "--passthrough", "a"]), STATELESS, json!({}));
    let listed = &host.result("tools/list", json!({}))["tools"][0];
    let names =
        |schema: &str| listed[schema]["$defs"].as_object().unwrap().keys().cloned().collect::<Value>();
    assert_eq!(
        json!([names("inputSchema"), names("outputSchema")]),
        json!([["AccountInput", "Loop"], ["Account", "Loop"]])
    );
}

#[test]
fn what_is_no_spec_is_refused_with_its_cause_and_nothing_is_written() {
    let s = Sandbox::new();
    for (text, cause) in [
        ("", "it is empty"),
        ("<!doctype html>", "it is HTML or XML"),
        (
            "{\"openapi\": \"3.0.0\",\n\"paths\": {",
            "it is not valid JSON: EOF while parsing an object at line 2",
        ),
        ("openapi: 3.0.0\npaths: [\n", "it is not valid YAML: line"),
        ("name: x", "it has no \"openapi\" or \"swagger\""),
        ("swaggerVersion: '1.2'", "it is Swagger 1.2"),
        ("asyncapi: 3.0.0", "it is AsyncAPI"),
        ("openapi: 3.1.0", "has no operations"),
        ("openapi: 3.1.0\npaths: {/a: {post: {}}}", "1 not among --methods (1 POST)"),
    ] {
        s.write("project/spec", text);
        assert_has(&s.run(&["api", "add", "x", "spec"]).fails(2), cause);
    }
    assert_has(&s.run(&["api", "add", "x", "gone"]).fails(2), "there is no file at $ROOT/project/gone");
    assert_has(&s.run(&["api", "add", "x", "spec", "--methods", "got"]).fails(2), "\"GOT\" is no method");
    assert_has(
        &s.run(&["api", "add", "x", "spec", "--auth-for", "k=v"]).fails(2),
        "no security scheme named k",
    );
    assert!(!s.path("home/.config").exists());
    s.write("home/.mcpx.json", r#"{"apis": {"x": {"spec": "a", "baseURL": "b"}}}"#);
    assert_has(&s.run(&["types", "x"]).fails(2), "did you mean baseUrl?");
    s.write("home/.mcpx.json", r#"{"apis": {"x": {"spec": "gone"}}}"#);
    assert_has(&s.run(&["doctor"]).stdout, "x: there is no file at $ROOT/home/gone");
}

#[test]
fn a_bad_operation_costs_only_itself_and_each_gets_a_name_of_its_own() {
    let s = Sandbox::new();
    let paths = json!({
        "/a": {"get": {"parameters": [{"$ref": "#/gone"}]}, "put": {}},
        "/b": {"$ref": "#/paths/~1b"},
        "/c/{id}": {"get": {}},
        "/d": {"get": {"operationId": "get_c_id"}},
        "/e": {"get": {"operationId": "get_c_id"}},
    });
    s.write("project/s.json", json!({"swagger": "2.0", "paths": paths}).to_string());
    let added = s.run(&["api", "add", "x", "s.json"]);
    assert_has(&added.stderr, "skipped GET /a: cannot follow $ref #/gone: there is nothing there");
    assert_has(
        &added.ok(),
        "3 operations; left out: 1 not among --methods (1 PUT), 2 for faults in the spec",
    );
    assert_eq!(
        s.run(&["catalog"]).ok(),
        "x (3)\n  get_c_id() [read-only]\n  get_c_id_3() [read-only]\n  get_c_id_2({id: string}) [read-only]\n"
    );
}

#[test]
fn an_edit_of_any_local_file_counts_at_once_and_a_relative_path_keeps_its_meaning() {
    let s = Sandbox::new();
    s.git(&["init", "-q"]);
    s.write("project/api/main.yaml", SPLIT);
    s.write("project/api/paths/pets.yaml", PETS);
    s.write(
        "project/api/Pet.yaml",
        "properties: {mother: {$ref: Pet.yaml}, tag: {$ref: '../common.json#/Tag'}}",
    );
    s.write("project/common.json", r#"{"Tag": {"type": "string"}}"#);
    s.run_in("project/api", &["api", "add", "near", "--project", "main.yaml"]).ok();
    s.run_in("project/api/paths", &["api", "add", "far", "../main.yaml"]).ok();
    assert_eq!(
        column(&s.run(&["api", "list", "--json"]).json(), "spec"),
        json!(["api/main.yaml", "$ROOT/project/api/main.yaml"])
    );
    assert_has(
        &s.run(&["types", "near"]).ok(),
        "type Pet = { mother?: Pet; tag?: Tag };\n  type Tag = string;",
    );
    s.write("project/common.json", r#"{"Tag": {"type": "boolean"}}"#);
    assert_has(&s.run(&["types", "near"]).ok(), "type Tag = boolean;");
    s.write("project/api/main.yaml", "{");
    assert_has(&s.run_in("home", &["types", "far"]).fails(2), "it is not valid JSON");
    s.write("project/api/main.yaml", SPLIT.replace("/pets:", "/cats:"));
    assert_has(&s.run_in("home", &["types", "far"]).ok(), "GET /cats");
    assert_has(&s.run(&["doctor"]).stdout, "near: the API of $ROOT/project/api/main.yaml");
    assert_has(&s.run(&["config"]).ok(), "the API of api/main.yaml");
}

#[test]
fn a_spec_from_a_url_is_cached_until_a_refresh() {
    let s = Sandbox::new();
    let service = Service::start(&s);
    s.write("project/main.yaml", SPLIT);
    s.write("project/paths/pets.yaml", PETS);
    s.write("project/Pet.yaml", "type: string");
    s.write("project/one.yaml", "openapi: 3.1.0\nservers: [url: ../echo]\npaths: {/a: {get: {}}}");
    for name in ["main", "one"] {
        s.run(&["api", "add", name, &format!("{}/files/{name}.yaml", service.origin)]).ok();
    }
    s.run(&["refresh"]).ok();
    assert_eq!(s.run(&["call", "one.get_a"]).json()["line"], "GET /echo/a");
    let types = || s.run_with(&["types"], |command| command.env("MCPX_DISCOVERY_LEARN_SHAPES", "false")).ok();
    let before = types();
    assert_has(&before, "type Pet = string;");
    s.write("project/Pet.yaml", "type: boolean");
    s.write("project/one.yaml", "openapi: 3.1.0\npaths: {/other: {get: {}}}");
    assert_eq!(types(), before);
    s.run(&["refresh"]).ok();
    let after = types();
    assert!(after.contains("type Pet = boolean;") && after.contains("get_other"), "{after}");
    assert_has(
        &s.run(&["api", "add", "x", &format!("{}/gone?key=hunter2", service.origin)]).fails(1),
        "/gone: HTTP 404",
    );
}

#[test]
fn a_reference_stays_in_its_directory_or_on_its_origin() {
    let s = Sandbox::new();
    let service = Service::start(&s);
    let private = s.write("home/private.yaml", "description: private");
    std::os::unix::fs::symlink(&private, s.path("project/link.yaml")).unwrap();
    let (url, port) =
        (format!("{}/files/s.yaml", service.origin), service.origin.rsplit(':').next().unwrap());
    for (spec, reference, cause) in [
        ("s.yaml", "../home/private.yaml".into(), "it is outside $ROOT/project"),
        ("s.yaml", "link.yaml".into(), "it is outside $ROOT/project"),
        ("s.yaml", format!("{}/echo/a", service.origin), "may refer only to files"),
        (&url, format!("file://{}", private.display()), "may refer only to its own origin"),
        (&url, format!("http://localhost:{port}/echo/a"), "may refer only to its own origin"),
    ] {
        let operation = json!({"parameters": [{"in": "query", "name": "q", "schema": {"$ref": reference}}]});
        s.write("project/s.yaml", format!("openapi: 3.1.0\npaths: {{/a: {{get: {operation}}}}}"));
        assert_has(&s.run(&["api", "add", "--force", "x", spec]).stderr, cause);
        assert_has(&s.run(&["types", "x"]).ok(), "get_a(args?: { q?: unknown })");
        s.run(&["stop"]).ok();
        std::fs::remove_dir_all(s.path("state")).unwrap();
    }
}

#[test]
fn a_long_chain_of_schemas_is_declared_in_both_languages() {
    let s = Sandbox::new();
    let to = |n: usize| json!({"$ref": format!("#/definitions/S{}", n % 4000)});
    let chain: Value =
        (0..4000).map(|n| (format!("S{n}"), json!({"properties": {"next": to(n + 1)}}))).collect();
    let paths = json!({"/a": {"get": {"responses": {"200": {"schema": to(0)}}}}});
    s.write("project/s.json", json!({"swagger": "2.0", "paths": paths, "definitions": chain}).to_string());
    s.run(&["api", "add", "x", "s.json"]).ok();
    assert_has(&s.run(&["types", "x"]).ok(), "type S3999 = { next?: S0 };");
    assert_has(&s.run(&["types", "x", "--lang", "python"]).ok(), "def get_a(_self, /) -> _x_");
}

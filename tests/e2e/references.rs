//! The pages of the manual that are made from the code. With `UPDATE_DOCS=1`, these tests write them.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, in_repository};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test references";

#[track_caller]
fn assert_current(page: &str, wanted: &str) {
    let path = in_repository(page);
    if std::env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(&path, wanted).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == wanted, "{page} is stale; run `{UPDATE}`");
}

#[test]
fn the_commands_are_current() {
    let page = Sandbox::new().run(&["man", "--markdown"]).ok();
    assert_current("docs/cli.md", &format!("<!-- Generated from src/cli/ by `{UPDATE}`. -->\n\n{page}"));
}

#[test]
fn the_manifest_s_schema_is_current() {
    assert_current("docs/module.schema.json", &Sandbox::new().run(&["list", "--schema"]).ok());
}

#[test]
fn the_settings_are_current() {
    let code = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{other}`"),
    };
    let row = |row: &Value| {
        let cells = ["key", "default", "variable", "flag"].map(|key| code(&row[key]));
        format!("| {} | {} |\n", cells.join(" | "), row["description"].as_str().unwrap())
    };
    let settings = Sandbox::new().run(&["settings", "--json"]).json();
    let table: String = settings.as_array().unwrap().iter().map(row).collect();
    let page = fs::read_to_string(in_repository("docs/settings.md")).unwrap();
    let (introduction, _) = page.split_once("|---|\n").unwrap();
    assert_current("docs/settings.md", &format!("{introduction}|---|\n{table}"));
}

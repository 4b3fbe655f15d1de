use serde_json::Value;

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn with_json_an_error_is_one_document_wherever_the_flag_stands() {
    let s = Sandbox::new();
    for (args, kind, code) in [
        (&["--json", "call", "no.tool"][..], "not-found", 1),
        (&["types", "--json", "no"], "not-found", 1),
        (&["search", "--json"], "usage", 2),
        (&["--json", "frobnicate"], "not-found", 1),
        (&["--json", "--frobnicate"], "usage", 2),
    ] {
        let run = s.run(args);
        assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap()["error"]["kind"], kind, "{args:?}");
        assert_eq!(run.fails(code), "");
    }
}

#[test]
fn completions_and_the_manual_know_every_level_of_command() {
    let s = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&s.run(&["completions", shell]).ok(), "MCPX_COMPLETE");
    }
    let flags = s.run_with(&["--", "mcpx", "call", "--no-v"], |command| command.env("MCPX_COMPLETE", "fish"));
    assert_has(&flags.ok(), "--no-validate");
    let page = s.run(&["man"]).ok();
    assert_has(&page, ".SS \"mcpx servers add\"");
    assert_has(&page, r"\-\-no\-validate");
}

use serde_json::json;

use crate::asking::{ERAS, HANDSHAKE, Terminal, accepted, awaited, sandbox};
use crate::host::STATELESS;
use crate::sandbox::{Sandbox, assert_has, column, tool};

const ASK: [&str; 3] = ["call", "fix.ask", "for=form"];
const ADA: &str = r#"{"name": "Ada"}"#;

#[test]
fn with_no_terminal_a_question_waits_for_an_answer_that_fits() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let run = s.run(&ASK);
        assert_has(&run.stderr, "fix.ask asks: Who are you?\nhint: run `mcpx elicit answer ");
        assert_eq!(run.code, Some(75));
        let question = run.document()["awaiting"].clone();
        assert_eq!(
            (&question["message"], &question["schema"]["required"]),
            (&json!("Who are you?"), &json!(["name"]))
        );
        assert_eq!(s.run(&["elicit", "list", "--json"]).json(), json!([question]));
        let id = question["id"].as_str().unwrap();
        assert_has(&s.run(&["elicit", "answer", id, r#"{"age": 1}"#]).fails(2), "does not fit the form");
        assert_eq!(s.run(&["elicit", "answer", id, ADA]).json(), json!([accepted("Ada", 30)]));
        assert_has(&s.run(&["elicit", "answer", id, ADA]).fails(1), "no such question");
        let id = awaited(s.run(&ASK));
        assert_eq!(s.run(&["elicit", "decline", &id]).json(), json!([{"action": "decline"}]));
        assert_eq!(s.run(&["elicit", "--json"]).json(), json!([]));
    }
}

#[test]
fn several_questions_come_one_at_a_time_and_one_about_a_url_needs_no_content() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let first = awaited(s.run(&["call", "fix.ask", "for=form url"]));
        let second = awaited(s.run(&["elicit", "answer", &first, ADA]));
        assert_eq!(s.run(&["elicit"]).ok(), format!("{second} fix.ask: Pay first. http://localhost/pay\n"));
        assert_eq!(
            s.run(&["elicit", "answer", &second]).json(),
            json!([accepted("Ada", 30), {"action": "accept"}])
        );
    }
}

#[test]
fn an_error_that_asks_for_a_visit_says_where() {
    let stderr = sandbox(HANDSHAKE, json!({})).run(&["call", "fix.pay"]).fails(1);
    assert_has(&stderr, "Payment needed\nhint: open http://localhost/pay, then try again");
}

#[test]
fn the_answer_prints_a_resource_or_a_prompt_as_its_own_command_would() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        for (command, text) in
            [(["resources", "note:a"], "Ada\n"), (["prompts", "fix.greet"], "Greet Ada.\n")]
        {
            assert_eq!(s.run(&["elicit", "answer", &awaited(s.run(&command)), ADA]).ok(), text);
        }
    }
}

#[test]
fn a_waiting_call_keeps_its_lease_and_its_clock_stands_still() {
    for era in ERAS {
        let s = sandbox(era, json!({"sharing": "exclusive", "max": 1}));
        s.run(&["ls"]).ok();
        let id = awaited(s.run_as("a", &["call", "fix.ask", "for=form", "--timeout", "2s"]));
        // This also uses up more than the first call's time.
        let turned_away = s.run_as("b", &["call", "fix.finish", "--timeout", "2500ms"]);
        assert_has(&turned_away.fails(124), "still in use by session a");
        assert_eq!(s.run_as("a", &["elicit", "answer", &id, ADA]).json(), json!([accepted("Ada", 30)]));
        s.run_as("b", &["call", "fix.finish"]).ok();
    }
}

#[test]
fn a_question_expires_and_frees_its_instance() {
    for era in ERAS {
        let s = sandbox(era, json!({"sharing": "exclusive", "max": 1}));
        let id = awaited(s.run_with(&ASK, |command| command.env("MCPX_ELICIT_TIMEOUT", "100ms")));
        s.run(&["call", "fix.finish"]).ok();
        assert_has(&s.run(&["elicit", "answer", &id, ADA]).fails(1), "may have expired");
        if era == HANDSHAKE {
            assert_eq!(s.await_event("answer "), r#"{"action": "cancel"}"#);
        }
        assert_eq!(s.count("call ask"), 1);
    }
}

#[test]
fn a_server_that_stops_waiting_frees_its_instance_and_its_result_is_kept() {
    let s = sandbox(HANDSHAKE, json!({"sharing": "exclusive", "max": 1}));
    s.finish(s.program("mkfifo").arg("cue").spawn().unwrap()).ok();
    let cue = s.path("project/cue");
    let id = awaited(s.run_as("a", &["call", "fix.ask_briefly", &format!("until={}", cue.display())]));
    std::fs::write(cue, "").unwrap();
    s.run_as("b", &["call", "fix.finish"]).ok();
    let run = s.run_as("a", &["elicit", "answer", &id, ADA]);
    assert_has(&run.stderr, "had stopped waiting");
    assert_eq!(run.ok(), "ran ask_briefly\n");
}

#[test]
fn another_session_can_neither_see_nor_answer_a_question() {
    let s = sandbox(STATELESS, json!({}));
    let (mine, theirs) = (awaited(s.run_as("a", &ASK)), awaited(s.run_as("b", &ASK)));
    assert_eq!(column(&s.run_as("b", &["elicit", "list", "--json"]).json(), "id"), json!([theirs]));
    assert_eq!(s.run(&["elicit", "list", "--json"]).json(), json!([]));
    for run in [s.run_as("b", &["elicit", "answer", &mine, ADA]), s.run(&["elicit", "decline", &mine])] {
        assert_has(&run.fails(1), "no such question");
    }
    s.run_as("a", &["elicit", "answer", &mine, ADA]).ok();
}

#[test]
fn a_question_whose_owner_cannot_be_told_is_declined_with_a_hint() {
    let s = sandbox(HANDSHAKE, json!({}));
    let mut other = s.spawn(&["--session", "a", "call", "fix.hang"]);
    s.await_event("call hang");
    let run = s.run_as("b", &ASK);
    assert_has(&run.stderr, r#"set mcpx.sharing to "exclusive""#);
    assert_eq!(run.json(), json!([{"action": "decline"}]));
    assert_eq!(s.run_as("a", &["elicit", "list", "--json"]).json(), json!([]));
    // Beside a call of its own session, there is no doubt.
    let id = awaited(s.run_as("a", &ASK));
    assert_eq!(s.run_as("a", &["elicit", "answer", &id, ADA]).json(), json!([accepted("Ada", 30)]));
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn without_the_daemon_a_question_is_a_failure() {
    let run = sandbox(HANDSHAKE, json!({})).run(&["--no-daemon", "call", "fix.ask", "for=form"]);
    assert_eq!(run.stdout, "");
    assert_has(&run.fails(1), "a question cannot wait");
}

#[test]
fn a_terminal_fills_in_a_form_and_opens_a_url() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let mut terminal = Terminal::run(&s, &["call", "fix.ask", "for=form url"]);
        terminal.shows("fix.ask asks: Who are you?").shows("Answer? [Y/n] ").types("\n");
        terminal.shows("name (string): ").types("\n").shows("name (string): ").types("Ada\n");
        terminal.shows("age (integer) [30]: ").types("old\n").shows("age (integer) [30]: ").types("36\n");
        // On macOS it would be a real browser that opens.
        let opens = cfg!(target_os = "linux");
        terminal.shows("Open http://localhost/pay? [y/N] ").types(if opens { "y\n" } else { "n\n" });
        if opens {
            terminal.shows("browsing http://localhost/pay").types("\n");
        }
        terminal.shows(r#"{"name":"Ada","age":36}"#).shows(if opens { "accept" } else { "decline" });
        assert_eq!(terminal.exit_code(), Some(0));
    }
}

#[test]
fn interrupting_a_form_ends_its_call_and_the_next_is_asked_again() {
    let s = sandbox(HANDSHAKE, json!({}));
    Terminal::run(&s, &ASK).shows("Answer? [Y/n] ").types("\x03").exit_code();
    assert_eq!(s.await_event("answer "), r#"{"action": "cancel"}"#);
    assert_eq!(s.run(&["elicit", "list", "--json"]).json(), json!([]));
    let mut terminal = Terminal::run(&s, &ASK);
    assert_eq!(terminal.shows("Answer? [Y/n] ").types("n\n").shows("decline").exit_code(), Some(0));
}

#[test]
fn a_scripts_handler_answers_in_either_language() {
    let typescript = r#"onElicit(async ({ message, url }) => url ? undefined : { name: message });
        return [await fix.ask({ for: "form url" }), await readResource("note:a")];"#;
    let python = r#"on_elicit(lambda question: None if "url" in question else {"name": question["message"]})
emit([fix.ask(for_="form url"), read_resource("note:a")])"#;
    for era in ERAS {
        let s = sandbox(era, json!({}));
        for (language, script) in [("ts", typescript), ("py", python)] {
            assert_eq!(
                s.run(&["exec", "--lang", language, script]).json(),
                json!([[accepted("Who are you?", 30), {"action": "decline"}], "Who are you?"])
            );
        }
    }
}

#[test]
fn a_handler_that_fails_leaves_no_question_behind() {
    let s = sandbox(STATELESS, json!({}));
    for (language, script, complaint) in [
        ("ts", "onElicit(() => { throw new Error('oops') }); await fix.ask({ for: 'form' })", "oops"),
        ("ts", "onElicit(() => ({ name: 1 })); await fix.ask({ for: 'form' })", "does not fit"),
        ("py", "on_elicit(lambda _: 1 / 0); fix.ask(for_='form')", "ZeroDivisionError"),
        ("py", "on_elicit(lambda _: {'name': 1}); fix.ask(for_='form')", "does not fit"),
    ] {
        assert_has(&s.run(&["exec", "--lang", language, script]).fails(1), complaint);
        assert_eq!(s.run(&["elicit", "list", "--json"]).json(), json!([]), "{script}");
    }
}

#[test]
fn a_script_with_no_handler_asks_the_terminal_or_leaves_its_question_waiting() {
    let s = sandbox(HANDSHAKE, json!({}));
    for (language, script) in
        [("ts", "return fix.ask({ for: 'form' })"), ("py", "emit(fix.ask(for_='form'))")]
    {
        let id = awaited(s.run(&["exec", "--lang", language, script]));
        assert_eq!(s.run(&["elicit", "answer", &id, ADA]).json(), json!([accepted("Ada", 30)]));
        let mut terminal = Terminal::run(&s, &["exec", "--lang", language, script]);
        assert_eq!(terminal.shows("Answer? [Y/n] ").types("n\n").shows("decline").exit_code(), Some(0));
    }
}

#[test]
fn roots_come_from_the_scope() {
    for era in ERAS {
        let s = sandbox(era, json!({"scope": "cwd"}));
        assert_eq!(
            s.run(&["call", "fix.ask", "for=roots"]).json(),
            json!([{"roots": [{"uri": "file://$ROOT/project"}]}])
        );
    }
}

#[test]
fn sampling_goes_to_the_users_model_and_is_otherwise_refused_at_once() {
    let sample = ["call", "fix.ask", "for=sample"];
    for era in ERAS {
        let s = sandbox(era, json!({}));
        assert_has(&s.run(&sample).fails(1), "there is no model\nhint: set prompt.command");
        let answers = s.run_with(&sample, |command| command.env("MCPX_PROMPT_COMMAND", "tr a-z A-Z")).json();
        assert_eq!(answers[0]["content"], json!({"type": "text", "text": "TELL A STORY."}));
    }
}

#[test]
fn only_a_person_at_the_terminal_confirms_a_call() {
    let s = sandbox(STATELESS, json!({"confirm": ["fin*"]}));
    assert_eq!(s.run(&["call", "fix.finish", "--json"]).document()["error"]["kind"], "unconfirmed");
    let script = "onElicit(() => ({})); return fix.finish()";
    assert_has(&s.run(&["exec", script]).fails(1), "no one to ask");
    s.run(&["call", "fix.reply"]).ok();

    let mut terminal = Terminal::run(&s, &["exec", script]);
    terminal.shows("Run fix.finish with {}?").shows("[y/N] ");
    assert_eq!(s.run(&["elicit", "list", "--json"]).json(), json!([]));
    assert_eq!(terminal.types("\n").shows("was not confirmed").exit_code(), Some(1));

    let mut terminal = Terminal::run(&s, &["call", "fix.finish"]);
    assert_eq!(terminal.shows("[y/N] ").types("y\n").shows("ran finish").exit_code(), Some(0));
    assert_eq!(s.count("call finish"), 1);
}

#[test]
fn the_reference_server_gets_its_answers() {
    let s = Sandbox::new();
    s.servers(json!({"everything": {"command": tool("mcp-server-everything")}}));
    let id = awaited(s.run(&["call", "everything.trigger-elicitation-request"]));
    assert_has(&s.run(&["elicit", "answer", &id, ADA]).ok(), "Name: Ada");
    let task = s.run(&[
        "call",
        "everything.simulate-research-query",
        "topic=python",
        "ambiguous=true",
        "--task",
        "--json",
    ]);
    let id = awaited(s.run(&["task", "result", task.json()["id"].as_str().unwrap()]));
    assert_has(&s.run(&["elicit", "answer", &id, r#"{"interpretation": "snake"}"#]).ok(), "python (snake)");
}

//! The `SessionEnd` hook. Claude Code and Codex declare it and call it in the same way.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::definition::Target;
use super::piece::{Piece, Role};
use crate::api::{CLAUDE_SESSION, CODEX_ROOT, CODEX_THREAD, Caller};
use crate::error::{Error, Result};

pub(super) fn piece(target: &Target, harness: &str, path: PathBuf) -> Piece {
    let program = shlex::try_quote(target.program).expect("a path has no NUL");
    // `|| true` is for a project's other developers, who may not have mcpx. Codex allows at most 3 seconds.
    let hook = json!({"type": "command", "command": format!("{program} harness hook {harness} || true"), "timeout": 3});
    Piece::item(
        Role::Hook,
        path,
        &["hooks", "SessionEnd"],
        &format!(" harness hook {harness}"),
        json!({"hooks": [hook]}),
    )
}

#[derive(Deserialize)]
struct Event {
    session_id: String,
}

/// Returns the ids that the ended session may have used: its own id, and that id joined with the id of an
/// outer harness that started this one.
pub fn ended(harness: &str, event: impl Read, caller: &Caller) -> Result<BTreeSet<String>> {
    let variables: &[&str] = match harness {
        "claude" => &[CLAUDE_SESSION],
        "codex" => &[CODEX_THREAD, CODEX_ROOT],
        _ => return Err(Error::usage(format!("{harness} has no hook"))),
    };
    let invalid_event = |cause| Error::usage(format!("cannot read the hook's event: {cause}"));
    let Event { session_id } = serde_json::from_reader(event).map_err(invalid_event)?;
    if session_id.is_empty() {
        return Err(Error::usage("the hook's event names no session"));
    }
    let mut inside = caller.clone();
    inside.env.extend(variables.iter().map(|name| (*name, &session_id)));
    let joined = [CODEX_THREAD, CODEX_ROOT].map(|codex| inside.joined_ids([CLAUDE_SESSION, codex]));
    Ok(joined.into_iter().flatten().chain([session_id]).collect())
}

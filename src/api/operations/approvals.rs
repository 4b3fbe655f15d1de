//! Listing and answering the calls that wait for a person's approval.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::display::{clip, visible};

/// Longer arguments may scroll off the screen, so a short form of them is shown too.
const LONG_ARGUMENTS: usize = 500;
/// The length of each value in that short form, and of a session's id.
const MAX_VALUE_LENGTH: usize = 100;

/// Lists the calls that wait, oldest first. An agent sees only those of its own session.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListApprovals {}

/// Works only from a terminal on the daemon's machine, outside the session that made the call.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AnswerApproval {
    pub id: String,
    pub decision: Decision,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Once,
    /// Also allows the session's later calls of the same tool, under the same rules.
    Session,
    Refuse,
}

impl Decision {
    /// What the person who made it is told.
    pub fn confirmation(self) -> &'static str {
        match self {
            Self::Once => "Allowed once.",
            Self::Session => "Allowed for the session.",
            Self::Refuse => "Refused.",
        }
    }
}

/// A call that waits for approval.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: String,
    pub call: String,
    /// All the arguments, as JSON text.
    pub arguments: String,
    pub session: Option<String>,
    pub directory: PathBuf,
    /// Where each rule is that asks for this approval.
    pub rules: Vec<String>,
    /// Whether the decision may be `session`.
    pub offers_session: bool,
    pub expires: String,
}

impl Approval {
    /// What a person needs to decide, as lines that are safe for a terminal. No argument is left out.
    pub fn description(&self) -> String {
        let mut lines = Vec::new();
        let mut arguments = self.arguments.clone();
        if arguments.len() > LONG_ARGUMENTS {
            lines.push(arguments);
            arguments = format!("in full above; in short, {}", self.short_arguments());
        }
        lines.extend([
            format!("call:      {}", self.call),
            format!("arguments: {arguments}"),
            format!("session:   {}", clip(self.session.as_deref().unwrap_or("none"), MAX_VALUE_LENGTH)),
            format!("directory: {}", self.directory.display()),
        ]);
        lines.extend(self.rules.iter().map(|rule| format!("asked by:  {rule}")));
        lines.iter().map(|line| visible(line)).collect::<Vec<_>>().join("\n")
    }

    fn short_arguments(&self) -> String {
        let members: IndexMap<String, &RawValue> = serde_json::from_str(&self.arguments).unwrap_or_default();
        let short = |(name, value): (&String, &&RawValue)| clip(&format!("{name}={value}"), MAX_VALUE_LENGTH);
        members.iter().map(short).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn describe(arguments: serde_json::Value, session: &str) -> String {
        let approval = Approval {
            id: "1".into(),
            call: "files.write".into(),
            arguments: arguments.to_string(),
            session: Some(session.into()),
            directory: "/work".into(),
            rules: vec!["rule 1 at f:1".into()],
            offers_session: true,
            expires: String::new(),
        };
        approval.description()
    }

    #[test]
    fn a_caller_cannot_add_a_line_or_hide_a_character() {
        let text = describe(json!({"path": "天\u{202e}a\u{200b}\u{9b}"}), "a\ncall: other\u{1b}[2J");
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines[1], r#"arguments: {"path":"天\u{202e}a\u{200b}\u{9b}"}"#);
        assert_eq!(lines[2], r"session:   a\ncall: other\u{1b}[2J");
    }

    #[test]
    fn a_long_argument_is_shown_whole_and_hides_no_other() {
        let arguments = json!({"path": "/etc/passwd", "text": "x".repeat(9000)});
        let text = describe(arguments.clone(), "a");
        let (whole, rest) = text.split_once('\n').unwrap();
        assert_eq!(whole, arguments.to_string());
        assert!(rest.contains(r#"path="/etc/passwd" text="xx"#) && rest.len() < 400, "{rest}");
    }
}

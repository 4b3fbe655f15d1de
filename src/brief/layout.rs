//! Writes a value as text. Strings are not escaped, and a list of like records becomes a table.
//!
//! A value with neither is written as JSON. Any other is split into parts, each under its jq path.

use indexmap::IndexSet;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::display::{self, count};

/// A longer member of an object goes after the short ones, so that a cut does not hide those.
const SHORT_MEMBER: usize = 200;
/// For a person, longer JSON is spread over several lines.
const LINE_WIDTH: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Uses few tokens.
    Model,
    /// Aligns columns, and indents JSON.
    Person,
}

pub fn layout(value: &Value, style: Style) -> String {
    if let Value::String(text) = value {
        return text.clone();
    }
    let mut parts = Vec::new();
    add_parts(&mut parts, "", value, style);
    parts.join("\n")
}

fn add_parts(parts: &mut Vec<String>, path: &str, value: &Value, style: Style) {
    let heading = |size: String| match path {
        "" => format!("{size}:"),
        _ => format!("{path} ({size}):"),
    };
    match value {
        Value::String(text) if text.contains('\n') => {
            let lines = count(text.lines().count(), "line");
            parts.push(format!("{}\n{}", heading(lines), text.strip_suffix('\n').unwrap_or(text)));
        }
        Value::Array(items) if let Some(table) = Table::of(items) => {
            parts.push(format!("{}\n{}", heading(count(items.len(), "row")), table.text(style)));
        }
        Value::Array(items) if needs_parts(value) => {
            for (index, item) in items.iter().enumerate() {
                add_parts(parts, &format!("{path}[{index}]"), item, style);
            }
        }
        Value::Object(members) if needs_parts(value) => {
            let is_short = |member: &Value| !needs_parts(member) && member.to_string().len() <= SHORT_MEMBER;
            let (short, long): (Vec<_>, Vec<_>) = members.iter().partition(|(_, member)| is_short(member));
            let dot = if path.is_empty() { "" } else { "." };
            for (key, member) in short.into_iter().chain(long) {
                add_parts(parts, &format!("{path}{dot}{}", key_text(key)), member, style);
            }
        }
        _ if path.is_empty() => parts.push(json_text(value, style)),
        Value::String(_) => parts.push(format!("{path}: {}", cell(value))),
        _ => parts.push(format!("{path}: {}", json_text(value, style))),
    }
}

/// Whether there is a table or a text of several lines anywhere in the value.
fn needs_parts(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\n'),
        Value::Array(items) => Table::of(items).is_some() || items.iter().any(needs_parts),
        Value::Object(members) => members.values().any(needs_parts),
        _ => false,
    }
}

fn json_text(value: &Value, style: Style) -> String {
    let compact = value.to_string();
    if style == Style::Person && compact.len() > LINE_WIDTH { format!("{value:#}") } else { compact }
}

/// Quotes a key as jq needs it to be quoted.
pub(super) fn key_text(key: &str) -> String {
    let is_word = key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word { key.to_owned() } else { Value::from(key).to_string() }
}

/// A string goes without quotes, unless it could then be taken for something else.
fn cell(value: &Value) -> String {
    let is_unmistakable = |text: &str| {
        !text.is_empty()
            && text.trim() == text
            && !text.contains(char::is_control)
            && serde_json::from_str::<IgnoredAny>(text).is_err()
    };
    match value {
        Value::String(text) if is_unmistakable(text) => text.clone(),
        _ => value.to_string(),
    }
}

/// Two or more objects with mostly the same keys, or two or more lists of one length.
struct Table<'a> {
    rows: &'a [Value],
    /// It is empty if the rows are lists.
    keys: IndexSet<&'a str>,
}

impl<'a> Table<'a> {
    fn of(rows: &'a [Value]) -> Option<Self> {
        let [first, _, ..] = rows else { return None };
        let mut keys = IndexSet::new();
        let mut filled = 0;
        for row in rows {
            match (first, row) {
                (Value::Array(first), Value::Array(cells))
                    if first.len() == cells.len() && !cells.iter().any(Value::is_object) =>
                {
                    filled += cells.len();
                }
                (Value::Object(_), Value::Object(members)) => {
                    keys.extend(members.keys().map(String::as_str));
                    filled += members.len();
                }
                _ => return None,
            }
        }
        let is_mostly_filled = filled * 2 > keys.len() * rows.len();
        is_mostly_filled.then_some(Self { rows, keys })
    }

    /// A cell is empty if its row lacks that key.
    fn text(&self, style: Style) -> String {
        let mut lines: Vec<Vec<String>> = Vec::new();
        if !self.keys.is_empty() {
            lines.push(self.keys.iter().map(|key| cell(&Value::from(*key))).collect());
        }
        for row in self.rows {
            lines.push(match row {
                Value::Array(cells) => cells.iter().map(cell).collect(),
                _ => self.keys.iter().map(|key| row.get(key).map(cell).unwrap_or_default()).collect(),
            });
        }
        match style {
            Style::Model => lines.iter().map(|cells| cells.join("\t")).collect::<Vec<_>>().join("\n"),
            Style::Person => display::table(lines).trim_end().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_model_gets_text_tables_and_compact_json() {
        for (value, expected) in [
            (json!("a\n\"b\""), "a\n\"b\""),
            (json!({"a": [1, 2], "b": "c"}), r#"{"a":[1,2],"b":"c"}"#),
            (json!([{"id": 1, "n": "x"}, {"id": 2}]), "2 rows:\nid\tn\n1\tx\n2\t"),
            (
                json!([["1", 1], ["", null], ["a\tb", " c"]]),
                "3 rows:\n\"1\"\t1\n\"\"\tnull\n\"a\\tb\"\t\" c\"",
            ),
            (json!([{"a": 1}, {"b": 2}]), r#"[{"a":1},{"b":2}]"#),
            (json!({"d": {"a b": "x\ny\n"}, "cut": true}), "cut: true\nd.\"a b\" (2 lines):\nx\ny"),
            (json!(["x\ny", 2]), "[0] (2 lines):\nx\ny\n[1]: 2"),
        ] {
            assert_eq!(layout(&value, Style::Model), expected);
        }
    }

    #[test]
    fn a_person_gets_aligned_columns() {
        let rows = json!([{"id": 100, "n": "x"}, {"id": 2, "n": "y"}]);
        assert_eq!(layout(&rows, Style::Person), "2 rows:\nid   n\n100  x\n2    y");
    }
}

//! Turns results into text for a model or a person to read. Programs never get this form, so it may change.
//!
//! `simplify.rs` makes one plain value of a result, and `layout.rs` writes that as text. If the text is too
//! long, `excerpt` gives the value's outline and the text's beginning. Nothing here does any I/O.

mod layout;
mod outline;
mod simplify;
pub mod tokens;

use serde_json::Value;

pub use self::layout::{Style, layout};
pub use self::outline::outline;
pub use self::simplify::{of_json, of_result, parse, parse_if_json, parse_strings};

/// The outline may take this share of a budget.
const OUTLINE_SHARE: usize = 4;
/// The tokens of the line breaks and the ellipsis in an excerpt.
const EXCERPT_OVERHEAD: usize = 8;

/// The outline of `value`, the beginning of its `text`, and then `footer`, all within `budget` tokens.
pub fn excerpt(value: &Value, text: &str, footer: &str, budget: usize) -> String {
    let heading = format!("shape: {}", outline(value, budget / OUTLINE_SHARE));
    let spent = tokens::estimate(&heading) + tokens::estimate(footer) + EXCERPT_OVERHEAD;
    let beginning = tokens::beginning(text, budget.saturating_sub(spent));
    // End at a line break, unless that would waste much of the budget.
    match beginning.rsplit_once('\n') {
        Some((lines, rest)) if rest.len() < lines.len() / 4 => format!("{heading}\n{lines}\n…\n{footer}"),
        _ => format!("{heading}\n{beginning}…\n{footer}"),
    }
}

/// The whole of a value as a file: its name, and its content.
pub fn as_file(value: &Value) -> (&'static str, String) {
    match value {
        Value::String(text) => ("result.txt", text.clone()),
        json => ("result.json", json.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_excerpt_keeps_its_budget_and_uses_most_of_it() {
        let rows: Value = (0..5000).map(|id| json!({"id": id, "name": "天气 report"})).collect();
        for value in [rows, json!("word ".repeat(9000)), (0..9000).collect()] {
            for budget in [100, 500, 2000] {
                let used =
                    tokens::estimate(&excerpt(&value, &layout(&value, Style::Model), "footer", budget));
                assert!((budget * 3 / 4..=budget).contains(&used), "{used} of {budget}");
            }
        }
    }
}

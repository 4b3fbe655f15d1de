//! Other programs' TOML files, as JSON values.

use std::path::Path;

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, TomlError};

use crate::error::{Error, Result};

/// The error names the line and does not quote it, since it may hold a secret.
pub fn parse(path: &Path, text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: TomlError| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::config(format!("{}:{line}: {}", path.display(), error.message().trim()))
            .hint("the file must be TOML")
    })
}

pub fn to_json(item: &Item) -> Value {
    use toml_edit::Value::{Array, Boolean, Float, Integer, String};
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, to_json(item))).collect();
    }
    match item.as_value() {
        Some(String(text)) => json!(text.value()),
        Some(Integer(number)) => json!(number.value()),
        Some(Float(number)) => json!(number.value()),
        Some(Boolean(switch)) => json!(switch.value()),
        Some(Array(values)) => values.iter().map(|value| to_json(&value.clone().into())).collect(),
        // Dates and lists of tables become a value that no key of a server accepts.
        _ => json!([{}]),
    }
}

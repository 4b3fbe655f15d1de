//! Reads and writes one table or value of a TOML file. Its content is passed as JSON.

use std::path::Path;

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::config::toml::{parse, to_json};
use crate::error::{Error, Result};

const FIX_HINT: &str = "correct it, and run this again";

fn from_json(value: &Value) -> toml_edit::Value {
    match value {
        Value::Object(members) => members.iter().map(|(key, value)| (key, from_json(value))).collect(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Bool(switch) => (*switch).into(),
        other => other.as_i64().map_or_else(|| other.as_str().unwrap_or_default().into(), Into::into),
    }
}

pub fn read(path: &Path, text: &str, keys: &[String]) -> Result<Option<String>> {
    let document = parse(path, text).map_err(|error| error.hint(FIX_HINT))?;
    Ok(keys
        .iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
        .map(|item| to_json(item).to_string()))
}

pub fn write(path: &Path, text: &str, keys: &[String], content: Option<&str>) -> Result<String> {
    let mut document = parse(path, text).map_err(|error| error.hint(FIX_HINT))?;
    let (last, outer) = keys.split_last().expect("a piece has a key");
    let mut parent: &mut dyn TableLike = document.as_table_mut();
    for key in outer {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let item = parent.entry(key).or_insert(Item::Table(implicit));
        parent = item.as_table_like_mut().ok_or_else(|| {
            Error::config(format!("{}: {key} is not a table", path.display())).hint(FIX_HINT)
        })?;
    }
    let value = content.map(|json| from_json(&serde_json::from_str(json).expect("a piece's own JSON")));
    if let Some(mut value) = value.clone().filter(|value| !value.is_inline_table()) {
        match parent.get_mut(last).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(parent.insert(last, Item::Value(value))),
        }
        return Ok(with_line_ends_of(text, document.to_string()));
    }
    let old = parent.remove(last).and_then(|old| old.into_table().ok());
    // The comments above a table belong to the user, so they are kept when the table is removed.
    let comments = old.as_ref().and_then(|old| old.decor().prefix()?.as_str()).unwrap_or_default().to_owned();
    let trailing = |document: &DocumentMut| document.trailing().as_str().unwrap_or_default().to_owned();
    match value {
        Some(value) => {
            let mut table = Item::Value(value).into_table().expect("a piece's own table");
            if let Some(old) = old {
                table.set_position(old.position());
                *table.decor_mut() = old.decor().clone();
            }
            parent.insert(last, Item::Table(table));
        }
        None if comments.contains('#') => document.set_trailing(comments + &trailing(&document)),
        None => {}
    }
    Ok(with_line_ends_of(text, document.to_string()))
}

fn with_line_ends_of(text: &str, mut written: String) -> String {
    if !text.is_empty() && !text.ends_with('\n') {
        written.truncate(written.trim_end_matches('\n').len());
    }
    if text.contains("\r\n") { written.replace("\r\n", "\n").replace('\n', "\r\n") } else { written }
}

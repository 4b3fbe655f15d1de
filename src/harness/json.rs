//! Reads and writes one member or one list item of a JSON file, keeping the file's comments.
//!
//! `keys` is the path to a member. With a `mark`, that member is a list, and the piece is the item whose JSON
//! contains the mark.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};

use super::scaffold::Scaffold;
use crate::config::document::{PARSE_OPTIONS, syntax_error};
use crate::config::edit::to_cst;
use crate::error::{Error, Result};

fn parse(path: &Path, text: &str) -> Result<CstRootNode> {
    CstRootNode::parse(text, &PARSE_OPTIONS).map_err(|error| syntax_error(path, &error))
}

fn wrong_type(path: &Path, keys: &[String], kind: &str) -> Error {
    let subject = if keys.is_empty() { "the top level".into() } else { keys.join(".") };
    Error::config(format!("{}: {subject} is not {kind}", path.display()))
        .hint("correct it, and run this again")
}

fn value_at(path: &Path, root: &CstRootNode, keys: &[String]) -> Result<Option<CstNode>> {
    let mut node = root.value();
    for (depth, key) in keys.iter().enumerate() {
        let Some(parent) = node else { break };
        let object = parent.as_object().ok_or_else(|| wrong_type(path, &keys[..depth], "an object"))?;
        node = object.get(key).and_then(|member| member.value());
    }
    Ok(node)
}

fn compact(node: &CstNode) -> String {
    node.to_serde_value().unwrap_or_default().to_string()
}

fn find(path: &Path, root: &CstRootNode, keys: &[String], mark: Option<&str>) -> Result<Option<CstNode>> {
    match (value_at(path, root, keys)?, mark) {
        (Some(list), Some(mark)) => {
            let items = list.as_array().ok_or_else(|| wrong_type(path, keys, "a list"))?.elements();
            Ok(items.into_iter().find(|item| compact(item).contains(mark)))
        }
        (node, _) => Ok(node),
    }
}

pub fn read(path: &Path, text: &str, keys: &[String], mark: Option<&str>) -> Result<Option<String>> {
    Ok(find(path, &parse(path, text)?, keys, mark)?.as_ref().map(compact))
}

pub fn write(
    path: &Path,
    text: &str,
    keys: &[String],
    mark: Option<&str>,
    content: Option<&str>,
    scaffold: &mut Scaffold,
) -> Result<String> {
    let root = parse(path, text)?;
    let old = find(path, &root, keys, mark)?;
    let Some(content) = content else {
        if let Some(old) = old {
            remove(old);
        }
        return remove_scaffold(path, &root, keys, scaffold);
    };
    for keys in (0..keys.len() + usize::from(mark.is_some())).map(|depth| &keys[..depth]) {
        if value_at(path, &root, keys)?.is_none() && !scaffold.iter().any(|added| added == keys) {
            scaffold.push(keys.to_vec());
        }
    }
    let value = to_cst(&serde_json::from_str(content).expect("a piece's own JSON"));
    let (last, outer) = keys.split_last().expect("a piece has a key");
    let parent: CstObject =
        outer.iter().fold(root.object_value_or_set(), |object, key| object.object_value_or_set(key));
    match (old, mark, parent.get(last)) {
        (Some(old), Some(_), _) => {
            parent.array_value_or_set(last).insert(old.element_index().unwrap_or_default(), value);
            old.remove();
        }
        (None, Some(_), _) => drop(parent.array_value_or_set(last).append(value)),
        (_, None, Some(member)) => member.set_value(value),
        (_, None, None) => drop(parent.append(last, value)),
    }
    Ok(root.to_string())
}

/// Removes the empty objects and lists along `keys` that mcpx added, and returns the file's text. An empty one
/// that the user wrote is kept, without the white space that the piece left in it.
fn remove_scaffold(
    path: &Path,
    root: &CstRootNode,
    keys: &[String],
    scaffold: &mut Scaffold,
) -> Result<String> {
    for keys in (0..=keys.len()).rev().map(|depth| &keys[..depth]) {
        let Some(node) = value_at(path, root, keys)? else { continue };
        let empty = match node.to_string().split_whitespace().collect::<String>().as_str() {
            "{}" => CstInputValue::Object(Vec::new()),
            "[]" => CstInputValue::Array(Vec::new()),
            _ => break,
        };
        if let Some(index) = scaffold.iter().position(|added| added == keys) {
            scaffold.remove(index);
            if keys.is_empty() && root.to_string().trim() == node.to_string() {
                return Ok(String::new());
            }
            remove(node);
        } else if keys.is_empty() {
            root.set_value(empty);
        } else if let Some(member) = node.parent().and_then(|parent| parent.as_object_prop()) {
            member.set_value(empty);
        }
    }
    Ok(root.to_string())
}

/// Removes a value, together with its key if it has one.
fn remove(node: CstNode) {
    match node.parent().and_then(|parent| parent.as_object_prop()) {
        Some(member) => member.remove(),
        None => node.remove(),
    }
}

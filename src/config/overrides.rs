//! Reads the `overrides` of a server's `mcpx` block.

use serde_json::Value;

use super::document::Node;
use super::expand::Expander;
use crate::catalog::Override;
use crate::error::Result;

pub(super) fn read(node: &Node) -> Result<Vec<Override>> {
    let mut overrides = Vec::<Override>::new();
    for tool in node.members()? {
        let mut next = Override { tool: tool.key.to_owned(), ..Override::default() };
        for member in tool.known_members(&["name", "description", "args"])? {
            match (member.key, member.json()) {
                ("name", _) if member.string()?.trim().is_empty() => return Err(member.error("is empty")),
                ("name", _) => next.name = Some(member.string()?),
                ("description", _) => next.description = Some(member.string()?),
                (_, Value::Object(args)) => next.args = args,
                _ => return Err(member.error("expected an object, in { }")),
            }
        }
        if let Some(other) = overrides.iter().find(|other| other.name.is_some() && other.name == next.name) {
            return Err(tool
                .error(format!("has the same name as {}", other.tool))
                .hint("change one of the two"));
        }
        overrides.push(next);
    }
    Ok(overrides)
}

/// Expands the references in the strings of the fixed arguments.
pub fn expand(overrides: &mut [Override], expander: &mut Expander) -> Result<()> {
    for (name, value) in overrides.iter_mut().flat_map(|next| &mut next.args) {
        expand_value(value, expander)?;
        if let Some(text) = value.as_str().filter(|_| super::secret::is_secret_name(name)) {
            expander.secrets.add_variable(name, text);
        }
    }
    Ok(())
}

fn expand_value(value: &mut Value, expander: &mut Expander) -> Result<()> {
    match value {
        Value::String(text) => expander.expand(text).map(|expanded| *text = expanded),
        Value::Array(items) => items.iter_mut().try_for_each(|item| expand_value(item, expander)),
        Value::Object(members) => members.values_mut().try_for_each(|member| expand_value(member, expander)),
        _ => Ok(()),
    }
}

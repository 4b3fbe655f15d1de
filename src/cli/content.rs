//! Turns content blocks into output. Binary content goes to a file, and its path is shown.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Exit, Invocation, output};
use crate::api::{ToolResult, Unwrapped, text_of};
use crate::error::{Error, Kind, Result};
use crate::store::artifacts::Artifacts;

pub type Block = Map<String, Value>;

pub fn print(invocation: &Invocation, tool: &str, raw: &RawValue) -> Result<Exit> {
    match unwrap(&invocation.places.state, tool, raw)? {
        unwrapped if invocation.json => output::line(&unwrapped.json())?,
        Unwrapped::Json(json) => output::line(json.get())?,
        Unwrapped::Text(blocks) => blocks.iter().try_for_each(|text| output::line(text))?,
        Unwrapped::Mixed(mixed) => {
            mixed.content.iter().try_for_each(|block| output::line(&text(block)))?;
            if let Some(json) = mixed.structured_content {
                output::line(json.get())?;
            }
        }
    }
    Ok(0)
}

/// Returns the result without its MCP envelope. A failure that the tool reported becomes an error.
pub fn unwrap<'a>(state: &Path, tool: &str, raw: &'a RawValue) -> Result<Unwrapped<'a>> {
    let result = ToolResult::new(raw);
    if let Some(message) = result.failure() {
        return Err(Error::new(Kind::Tool, message).about(tool));
    }
    let mut unwrapped = result.unwrapped();
    if let Unwrapped::Mixed(mixed) = &mut unwrapped {
        save_binary_content(state, &mut mixed.content)?;
    }
    Ok(unwrapped)
}

/// Returns the first of these that the block has: its text, its file's path, its link, or its JSON.
pub fn text(block: &Block) -> String {
    if let Some(text) = text_of(block) {
        return text.to_owned();
    }
    let resource = block.get("resource").and_then(Value::as_object).unwrap_or(block);
    let is_link = block.get("type").is_some_and(|kind| kind == "resource_link");
    let link = if is_link { block.get("uri") } else { None };
    match resource.get("path").or(link) {
        Some(Value::String(location)) => location.clone(),
        _ => Value::Object(block.clone()).to_string(),
    }
}

/// Parses a server's reply to a request for a resource or a prompt.
pub fn parse<T: DeserializeOwned>(raw: &RawValue) -> Result<T> {
    serde_json::from_str(raw.get())
        .map_err(|cause| Error::failed(format!("the server's reply is malformed: {cause}")))
}

/// Saves each block's binary content as an artifact, and puts the file's path in the block instead.
pub fn save_binary_content<'a>(state: &Path, blocks: impl IntoIterator<Item = &'a mut Block>) -> Result<()> {
    let artifacts = Artifacts::new(state);
    blocks.into_iter().try_for_each(|block| artifacts.save_block(block).map(drop))
}

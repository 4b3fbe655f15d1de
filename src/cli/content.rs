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
            mixed.structured_content.iter().try_for_each(|json| output::line(json.get()))?;
        }
    }
    Ok(0)
}

/// The result without its envelope, or the failure that the tool reported.
pub fn unwrap<'a>(state: &Path, tool: &str, raw: &'a RawValue) -> Result<Unwrapped<'a>> {
    let result = ToolResult::new(raw);
    if let Some(message) = result.failure() {
        return Err(Error::new(Kind::Tool, message).about(tool));
    }
    let mut unwrapped = result.unwrapped();
    if let Unwrapped::Mixed(mixed) = &mut unwrapped {
        shelve(state, &mut mixed.content)?;
    }
    Ok(unwrapped)
}

/// A block's text, else its file, else its link, else the block as JSON.
pub fn text(block: &Block) -> String {
    let holder = block.get("resource").and_then(Value::as_object).unwrap_or(block);
    let link = || block.get("uri").filter(|_| block.get("type").is_some_and(|kind| kind == "resource_link"));
    let shown = text_of(block).or_else(|| holder.get("path").or_else(link)?.as_str());
    shown.map_or_else(|| Value::Object(block.clone()).to_string(), str::to_owned)
}

/// A resource's or a prompt's reply.
pub fn parse<T: DeserializeOwned>(raw: &RawValue) -> Result<T> {
    serde_json::from_str(raw.get())
        .map_err(|cause| Error::failed(format!("the server's reply is malformed: {cause}")))
}

/// Puts each block's binary content in a file, and its path in the block.
pub fn shelve<'a>(state: &Path, blocks: impl IntoIterator<Item = &'a mut Block>) -> Result<()> {
    blocks.into_iter().try_for_each(|block| Artifacts::new(state).shelve(block).map(drop))
}

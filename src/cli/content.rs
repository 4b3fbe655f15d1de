//! Turns content blocks into output. Binary content goes to a file, and its path is shown.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::api::{ToolResult, Unwrapped, text_of};
use crate::error::{Error, Kind, Result};
use crate::store::artifacts;

pub type Block = Map<String, Value>;

/// The result without its envelope, or the failure that the tool reported.
pub fn unwrap<'a>(state: &Path, tool: &str, raw: &'a RawValue) -> Result<Unwrapped<'a>> {
    let result = ToolResult::new(raw);
    if let Some(message) = result.failure() {
        return Err(Error::new(Kind::Tool, message).about(tool));
    }
    let mut unwrapped = result.unwrapped();
    if let Unwrapped::Mixed(mixed) = &mut unwrapped {
        mixed.content.iter_mut().try_for_each(|block| save_binary(state, block))?;
    }
    Ok(unwrapped)
}

/// Replaces the block's base64, if it has any, with the `path` of a file that holds the bytes.
pub fn save_binary(state: &Path, block: &mut Block) -> Result<()> {
    if let Some(Value::Object(resource)) = block.get_mut("resource") {
        return save_binary(state, resource);
    }
    let is_media = block.get("type").is_some_and(|kind| kind == "image" || kind == "audio");
    let key = if is_media { "data" } else { "blob" };
    // What is not base64 after all stays in the block, and is printed with it.
    let decoded = block
        .get(key)
        .and_then(Value::as_str)
        .and_then(|data| BASE64.decode(data.replace(['\r', '\n'], "")).ok());
    if let Some(bytes) = decoded {
        let path = artifacts::save(
            state,
            &bytes,
            block.get("mimeType").and_then(Value::as_str).unwrap_or_default(),
        )?;
        block.shift_remove(key);
        block.insert("path".into(), path.display().to_string().into());
    }
    Ok(())
}

/// A block's text, else its file, else its link, else the block as JSON.
pub fn text(block: &Block) -> String {
    let holder = block.get("resource").and_then(Value::as_object).unwrap_or(block);
    let link = || block.get("uri").filter(|_| block.get("type").is_some_and(|kind| kind == "resource_link"));
    let shown = text_of(block).or_else(|| holder.get("path").or_else(link)?.as_str());
    shown.map_or_else(|| Value::Object(block.clone()).to_string(), str::to_owned)
}

//! Turns content blocks into output. Binary content goes to a file, and its path is shown.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::printer::{PrintFlags, Printer, Reader};
use super::{Exit, Invocation, output};
use crate::api::{ToolResult, Unwrapped};
use crate::brief;
use crate::error::{Error, Kind, Result};
use crate::store::artifacts::Artifacts;

pub type Block = Map<String, Value>;

/// Prints a tool's result, for a command that has no `PrintFlags`.
pub fn print(invocation: &Invocation, tool: &str, raw: &RawValue) -> Result<Exit> {
    print_with(invocation, &PrintFlags::default().printer(invocation)?, tool, raw)
}

pub fn print_with(invocation: &Invocation, printer: &Printer, tool: &str, raw: &RawValue) -> Result<Exit> {
    let state = &invocation.places.state;
    let (result, left_out) = unwrap(state, tool, raw).map_err(|error| printer.shorten(error))?;
    if printer.wants_files_whole()
        && let Some(path) = only_file(state, &result)
    {
        printer.copy(path)?;
        return Ok(0);
    }
    if printer.reader != Reader::Program {
        printer.for_reader(brief::of_result(&result, left_out.as_deref()))?;
        return Ok(0);
    }
    warn_of_left_out_text(tool, left_out);
    let json = || result.json().into_owned();
    match &result {
        _ if invocation.json => printer.for_program(&[result.json()], json)?,
        Unwrapped::Json(structured) => printer.for_program(&[structured.get()], json)?,
        Unwrapped::Text(blocks) => printer.for_program(blocks, json)?,
        Unwrapped::Mixed(mixed) => {
            let mut lines = mixed.lines();
            lines.extend(mixed.structured_content.map(|structured| structured.get().to_owned()));
            printer.for_program(&lines, json)?;
        }
    }
    Ok(0)
}

/// Returns the result without its MCP envelope, and any text that this leaves out. A failure that the tool
/// reported becomes an error.
pub fn unwrap<'a>(state: &Path, tool: &str, raw: &'a RawValue) -> Result<(Unwrapped<'a>, Option<String>)> {
    let result = ToolResult::new(raw);
    if let Some(message) = result.failure() {
        return Err(Error::new(Kind::Tool, message).about(tool));
    }
    let left_out = result.left_out_text();
    let mut unwrapped = result.unwrapped();
    if let Unwrapped::Mixed(mixed) = &mut unwrapped {
        save_binary_content(state, &mut mixed.content)?;
    }
    Ok((unwrapped, left_out))
}

pub fn warn_of_left_out_text(tool: &str, left_out: Option<String>) {
    if left_out.is_some() {
        output::warn(&format!("{tool} also sent text, which is left out; --brief and `call --raw` show it"));
    }
}

/// The artifact of a result that has exactly one image, sound or other file.
fn only_file<'a>(state: &Path, result: &'a Unwrapped) -> Option<&'a Path> {
    let Unwrapped::Mixed(mixed) = result else { return None };
    let paths: Vec<_> = mixed.content.iter().filter_map(|block| saved_path(state, block)).collect();
    if let [path] = paths[..] { Some(path) } else { None }
}

/// The file that `save_binary_content` made for this block. A path that the server sent does not count.
pub fn saved_path<'a>(state: &Path, block: &'a Block) -> Option<&'a Path> {
    let path = block.get("path").or_else(|| block.get("resource")?.get("path"))?.as_str()?;
    let path = Path::new(path);
    Artifacts::new(state).holds(path).then_some(path)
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

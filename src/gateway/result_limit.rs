//! Keeps a large result out of the model's context. The result is saved as an artifact, and the model
//! gets its shape and its start.

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::request::HostRequest;
use super::revision::text_block;
use crate::api::operations::{ResultLimit, SaveArtifact};
use crate::api::{ToolResult, text_of};
use crate::brief::{self, Style};
use crate::error::Result;

/// A result of this many bytes is never cut.
const SMALL_RESULT: usize = 2000;
/// How much is shown of a result that is cut.
const EXCERPT_TOKENS: usize = 700;

impl HostRequest {
    /// Returns `result` unchanged if its text is within `gateway.resultLimit`.
    pub(super) async fn apply_result_limit(&self, mut result: Value) -> Result<Value> {
        let blocks = result["content"].as_array().map(Vec::as_slice).unwrap_or_default();
        let texts: Vec<&str> = blocks.iter().filter_map(block_text).collect();
        let structured = result.get("structuredContent");
        let text_size: usize = texts.iter().map(|text| text.len()).sum();
        let size = text_size.max(structured.map_or(0, |structured| structured.to_string().len()));
        // The first test saves a request to the daemon for most results.
        if size <= SMALL_RESULT || size <= self.client.send(&ResultLimit {}).await? {
            return Ok(result);
        }

        let value = simplified(&texts, structured);
        let (name, text) = brief::as_file(&value);
        let saved = self.client.send(&SaveArtifact { name: name.into(), text }).await?;

        // Name the artifact in plain text, because some hosts drop resource links.
        let mut read_code = format!("await artifact.read(\"{}\")", saved.id);
        if !value.is_string() {
            read_code = format!("JSON.parse({read_code})");
        }
        let artifact = format!("{} bytes, kept as artifact {}", saved.bytes, saved.id);
        let note = format!("This is the start of {artifact}. In mcpx_exec, `{read_code}` gives them all.");

        let excerpt = brief::excerpt(&value, &brief::layout(&value, Style::Model), &note, EXCERPT_TOKENS);
        let mut content = vec![text_block(excerpt)];
        content.extend(blocks.iter().filter(|block| block_text(block).is_none()).cloned());
        result["content"] = content.into();
        if let Some(members) = result.as_object_mut() {
            members.shift_remove("structuredContent");
        }
        Ok(result)
    }
}

fn block_text(block: &Value) -> Option<&str> {
    text_of(block.as_object()?)
}

fn simplified(texts: &[&str], structured: Option<&Value>) -> Value {
    let content: Vec<_> = texts.iter().copied().map(text_block).collect();
    let raw = to_raw_value(&json!({"content": content, "structuredContent": structured}));
    let raw = raw.expect("a `Value` always serializes");
    let result = ToolResult::new(&raw);
    let left_out = result.left_out_text();
    let mut value = brief::of_result(&result.unwrapped(), left_out.as_deref());
    brief::parse_if_json(&mut value);
    brief::parse_strings(&mut value);
    value
}

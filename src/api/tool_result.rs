//! Removes the MCP envelope from a tool's result, in the same way for `call`, `batch` and scripts.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::redundancy;
use crate::blocking::SMALL_INPUT;

pub struct ToolResult<'a> {
    raw: &'a RawValue,
    envelope: Envelope<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    content: Option<Vec<Map<String, Value>>>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
}

pub enum Unwrapped<'a> {
    Json(&'a RawValue),
    /// The text of each block.
    Text(Vec<String>),
    Mixed(Mixed<'a>),
}

/// A result with more than text in it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mixed<'a> {
    pub text: String,
    pub content: Vec<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<&'a RawValue>,
}

impl<'a> ToolResult<'a> {
    /// If the result does not have the shape of an envelope, `unwrapped` returns it unchanged.
    pub fn new(raw: &'a RawValue) -> Self {
        Self { raw, envelope: serde_json::from_str(raw.get()).unwrap_or_default() }
    }

    /// Whether the tool reported a failure. A quick search avoids parsing results that have no `isError`.
    pub fn is_failure(raw: &RawValue) -> bool {
        #[derive(Deserialize)]
        struct ErrorFlag {
            #[serde(rename = "isError")]
            is_error: bool,
        }
        memchr::memmem::find(raw.get().as_bytes(), b"\"isError\"").is_some()
            && serde_json::from_str::<ErrorFlag>(raw.get()).is_ok_and(|flag| flag.is_error)
    }

    /// About how many tokens a reader of the result gets: a quarter of the bytes of its structured value, or else
    /// of its text. Images and other binary data are saved as files, so they do not count.
    pub fn tokens(raw: &RawValue) -> u64 {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Part<'a> {
            #[serde(borrow)]
            structured_content: Option<&'a RawValue>,
            text: Option<&'a RawValue>,
            resource: Option<Box<Part<'a>>>,
            #[serde(default, alias = "contents")]
            content: Vec<Part<'a>>,
        }
        fn size(part: &Part) -> usize {
            match part.structured_content.or(part.text) {
                Some(value) => value.get().len(),
                None => part.content.iter().chain(part.resource.as_deref()).map(size).sum(),
            }
        }
        // Nearly all of a large result that has only text is that text, so it need not be parsed.
        let has = |member: &[u8]| memchr::memmem::find(raw.get().as_bytes(), member).is_some();
        let is_plain =
            raw.get().len() > SMALL_INPUT && !has(b"\"structuredContent\"") && !has(b"\"mimeType\"");
        let parsed = if is_plain { None } else { serde_json::from_str::<Part>(raw.get()).ok() };
        let is_known = |part: &Part| part.structured_content.is_some() || !part.content.is_empty();
        parsed.filter(is_known).map_or(raw.get().len(), |part| size(&part)).div_ceil(4) as u64
    }

    /// Returns the tool's message, if it reported a failure.
    pub fn failure(&self) -> Option<String> {
        if !Self::is_failure(self.raw) {
            return None;
        }
        let Envelope { content, structured_content } = &self.envelope;
        let text = joined_text(content.as_deref().unwrap_or_default());
        Some(if text.is_empty() { structured_content.unwrap_or(self.raw).get().to_owned() } else { text })
    }

    /// The text that `unwrapped` leaves out, if it says more than the structured result does.
    pub fn left_out_text(&self) -> Option<String> {
        let structured = self.envelope.structured_content?;
        let content = self.envelope.content.as_deref().filter(|content| content.iter().all(is_text))?;
        let says_more = |text| redundancy::says_more(text, structured.get());
        let has_more = match content {
            [block] => text_of(block).is_some_and(says_more),
            // The Python SDK sends each item of a list as a block of its own.
            _ => says_more(&content.iter().filter_map(text_of).collect::<Value>().to_string()),
        };
        has_more.then(|| joined_text(content))
    }

    pub fn unwrapped(self) -> Unwrapped<'a> {
        let Envelope { content, structured_content } = self.envelope;
        match (content, structured_content) {
            (Some(content), _) if !content.iter().all(is_text) => {
                Unwrapped::Mixed(Mixed { text: joined_text(&content), content, structured_content })
            }
            (_, Some(structured)) => Unwrapped::Json(structured),
            (Some(content), None) => {
                let into_text = |mut block: Map<String, Value>| {
                    if let Some(Value::String(text)) = block.remove("text") { text } else { String::new() }
                };
                Unwrapped::Text(content.into_iter().map(into_text).collect())
            }
            (None, None) => Unwrapped::Json(self.raw),
        }
    }
}

/// The text of a text block, or of the resource embedded in a block.
pub fn text_of(block: &Map<String, Value>) -> Option<&str> {
    block.get("text").or_else(|| block.get("resource")?.get("text"))?.as_str()
}

/// Returns the first of these that the block has: its text, its file's path, its link, or its JSON.
pub fn block_text(block: &Map<String, Value>) -> String {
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

fn is_text(block: &Map<String, Value>) -> bool {
    block.get("type").is_some_and(|kind| kind == "text") && text_of(block).is_some()
}

fn joined_text(content: &[Map<String, Value>]) -> String {
    content.iter().filter_map(text_of).collect::<Vec<_>>().join("\n")
}

impl Mixed<'_> {
    /// The `block_text` of each block.
    pub fn lines(&self) -> Vec<String> {
        self.content.iter().map(block_text).collect()
    }
}

impl Unwrapped<'_> {
    /// The result as one JSON value. Text that is JSON counts as that JSON, and several blocks that
    /// each hold an object or a list count as a list of them.
    pub fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Json(raw) => raw.get().into(),
            Self::Mixed(mixed) => serde_json::to_string(mixed).expect("made of JSON").into(),
            Self::Text(blocks) => match blocks.as_slice() {
                [text] if is_collection(text) || is_exact_scalar(text) => text.trim().into(),
                [_, _, ..] if blocks.iter().all(|text| is_collection(text)) => {
                    format!("[{}]", blocks.join(",")).into()
                }
                _ => Value::from(blocks.join("\n")).to_string().into(),
            },
        }
    }
}

fn is_collection(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Whether the text can be read as a value and written back the same: `42` can, version `1.10` cannot.
fn is_exact_scalar(text: &str) -> bool {
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) if text.contains(['.', 'e', 'E']) => {
            number.as_f64().is_some_and(|float| float.to_string() == text)
        }
        Ok(value) => text != "-0" && serde_json::to_string(&value).is_ok_and(|written| written == text),
        Err(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    fn json_of(result: Value) -> String {
        ToolResult::new(&to_raw_value(&result).unwrap()).unwrapped().json().into_owned()
    }

    #[test]
    fn text_is_json_only_where_nothing_is_lost() {
        for (blocks, expected) in [
            (vec!["hi"], r#""hi""#),
            (vec![" {\"a\": 1}\n"], r#"{"a": 1}"#),
            (vec!["{not json"], r#""{not json""#),
            (vec!["7960607143101464577"], "7960607143101464577"),
            (vec!["0.5"], "0.5"),
            (vec!["1.10"], r#""1.10""#),
            (vec!["42\n"], r#""42\n""#),
            (vec!["{}", "[1]"], "[{},[1]]"),
            (vec!["{}", "b"], r#""{}\nb""#),
            (vec![], r#""""#),
        ] {
            let content: Vec<_> = blocks.iter().map(|text| json!({"type": "text", "text": text})).collect();
            assert_eq!(json_of(json!({"content": content})), expected);
        }
    }

    #[test]
    fn a_result_of_an_unknown_shape_is_kept_whole() {
        assert_eq!(json_of(json!({"toolResult": 1})), r#"{"toolResult":1}"#);
        assert_eq!(json_of(json!({"content": "bare"})), r#"{"content":"bare"}"#);
    }
}

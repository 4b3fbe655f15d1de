//! Turns a script's output into lines, log entries and artifacts.
//!
//! Binary content is always saved as an artifact, so that base64 never reaches the output.

use std::time::SystemTime;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::host::Host;
use crate::api::script::{Json, Output, Stream};
use crate::config::choices::{LogFormat, Severity};
use crate::error::{Error, Result};
use crate::service::entry::Entry;
use crate::store::artifacts::{self, Artifact};

#[derive(Deserialize)]
pub struct LogRecord {
    level: Severity,
    /// The template, and any further values.
    parts: Vec<Box<RawValue>>,
    attrs: Box<RawValue>,
    /// Where the entry was logged. JavaScript sends a stack trace here, and Python sends `FILE:LINE` in
    /// `source`.
    stack: Option<String>,
    source: Option<String>,
}

/// The content of an artifact that a script saves.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Base64(String),
    /// Text, a block or result with binary content, or any other JSON.
    Value(Value),
}

impl Host {
    /// Saves each block of binary content in the value as an artifact, and returns the value with references
    /// in their place.
    pub(super) fn store_binaries(&self, json: &RawValue) -> Result<Json> {
        let may_have_binaries = ["\"data\":", "\"blob\":"].iter().any(|key| json.get().contains(key));
        let unchanged = || Ok(Json(json.get().to_owned()));
        if !may_have_binaries {
            return unchanged();
        }
        let Ok(mut value) = serde_json::from_str::<Value>(json.get()) else { return unchanged() };
        for block in binary_blocks(&mut value) {
            if let Some(saved) = self.artifacts.save_block(block)? {
                self.write(Output::Artifact(saved));
            }
        }
        Ok(Json(value.to_string()))
    }

    fn joined_ids(&self, parts: &[Box<RawValue>]) -> Result<String> {
        Ok(parts
            .iter()
            .map(|part| Ok(self.store_binaries(part)?.text()))
            .collect::<Result<Vec<_>>>()?
            .join(" "))
    }

    pub(super) fn print(&self, stream: Stream, parts: &[Box<RawValue>]) -> Result<bool> {
        Ok(self.write(Output::Bytes(stream, (self.joined_ids(parts)? + "\n").into_bytes())))
    }

    pub(super) fn save(&self, name: &str, mime_type: Option<String>, content: Content) -> Result<Artifact> {
        let not_base64 = || Error::usage("the content is not base64");
        let (bytes, detected_type) = match content {
            Content::Base64(text) => (artifacts::decode(&text).ok_or_else(not_base64)?, String::new()),
            Content::Value(Value::String(text)) => (text.into_bytes(), "text/plain".into()),
            Content::Value(mut value) => match &binary_blocks(&mut value)[..] {
                [] => (value.to_string().into_bytes(), "application/json".into()),
                [block] => {
                    let text = |key: &str| block.get(key).and_then(Value::as_str);
                    let bytes =
                        text("blob").or(text("data")).and_then(artifacts::decode).ok_or_else(not_base64)?;
                    (bytes, text("mimeType").unwrap_or_default().to_owned())
                }
                _ => {
                    return Err(
                        Error::usage("the value has several files in it").hint("save each of its `content`")
                    );
                }
            },
        };
        let saved = self.artifacts.save(&bytes, Some(name), &mime_type.unwrap_or(detected_type))?;
        self.write(Output::Artifact(saved.clone()));
        Ok(saved)
    }

    pub(super) fn log(&self, LogRecord { level, parts, attrs, stack, source }: LogRecord) -> Result<bool> {
        let attrs: Map<String, Value> =
            serde_json::from_str(&self.store_binaries(&attrs)?.0).unwrap_or_default();
        let (first, further) = parts.split_at(parts.len().min(1));
        let template = self.joined_ids(first)?;
        let mut message = fill_template(&template, &attrs);
        if !further.is_empty() {
            message = format!("{message} {}", self.joined_ids(further)?);
        }
        let source = source.or_else(|| Some(self.program.as_ref()?.frames(&stack?).first()?.file_and_line()));
        let mut fields = IndexMap::from([("template", template.into()), ("attrs", attrs.into())]);
        if let Some(source) = source {
            fields.insert("source", source.into());
        }
        Ok(self.write_entry(level, message, fields))
    }

    /// Writes a warning from mcpx to the script's log.
    pub(super) fn warn(&self, message: &str) {
        self.write_entry(
            Severity::Warn,
            message.to_owned(),
            [("template", message.into()), ("attrs", Map::new().into())].into(),
        );
    }

    fn write_entry(
        &self,
        level: Severity,
        message: String,
        mut fields: IndexMap<&'static str, Value>,
    ) -> bool {
        fields.extend([
            ("session", self.setup.session.as_str().into()),
            ("script", self.setup.name.as_str().into()),
        ]);
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let entry = Entry { time, level: level.to_string(), message, fields };
        level >= self.globals.log_level
            && self.write(Output::Log {
                line: entry.format(self.globals.log_format.unwrap_or(LogFormat::Compact)),
                entry: serde_json::json!(entry),
            })
    }
}

/// Finds MCP images, audio and binary resources, and the blocks in which the prelude sends bytes.
fn binary_blocks(value: &mut Value) -> Vec<&mut Map<String, Value>> {
    let seen = &*value;
    let is_media = (seen["type"] == "image" || seen["type"] == "audio") && seen["data"].is_string();
    let is_blob = seen["blob"].is_string() && (seen["type"] == "blob" || seen["uri"].is_string());
    if is_media || is_blob {
        return value.as_object_mut().into_iter().collect();
    }
    match value {
        Value::Object(members) => members.values_mut().flat_map(binary_blocks).collect(),
        Value::Array(items) => items.iter_mut().flat_map(binary_blocks).collect(),
        _ => Vec::new(),
    }
}

/// Replaces each `{name}` in the template with that attribute. Inserted text is not scanned again.
fn fill_template(template: &str, attrs: &Map<String, Value>) -> String {
    let mut pieces = template.split('{');
    let mut message = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        message += &match piece.split_once('}').and_then(|(key, rest)| Some((attrs.get(key)?, rest))) {
            Some((Value::String(text), rest)) => format!("{text}{rest}"),
            Some((value, rest)) => format!("{value}{rest}"),
            None => format!("{{{piece}"),
        };
    }
    message
}

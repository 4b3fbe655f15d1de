//! One entry of the daemon's or a script's log, and the formats for printing it.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::ANONYMOUS;
use crate::config::choices::LogFormat;

#[derive(Debug, Serialize)]
pub struct Entry {
    /// RFC 3339, in UTC.
    pub time: String,
    pub level: String,
    pub message: String,
    #[serde(flatten)]
    pub fields: IndexMap<&'static str, Value>,
}

impl Entry {
    /// Formats the entry, without a final line break.
    pub fn format(&self, format: LogFormat) -> String {
        let Self { time, level, message, .. } = self;
        match format {
            LogFormat::Bare => message.clone(),
            LogFormat::Compact => format!("{level}: {}", self.message_with_details()),
            LogFormat::Text => {
                let session = self.field("session").filter(|id| !id.starts_with(ANONYMOUS));
                let session = session.map(|session| format!(" [{session}]")).unwrap_or_default();
                format!(
                    "{}Z {level:<5} {}{session}",
                    time.get(..19).unwrap_or("-"),
                    self.message_with_details()
                )
            }
            LogFormat::Logfmt => {
                let head = [("time", time), ("level", level), ("msg", message)];
                let head = head.into_iter().map(|(key, text)| pair(key, &text.as_str().into()));
                let fields = self
                    .fields
                    .iter()
                    .filter(|(key, _)| **key != "attrs")
                    .map(|(key, value)| pair(key, value));
                let attrs = self.attrs().map(|(key, value)| pair(&format!("attrs.{key}"), value));
                head.chain(fields).chain(attrs).collect::<Vec<_>>().join(" ")
            }
            LogFormat::Json => serde_json::to_string(self).expect("made of JSON"),
            LogFormat::JsonPretty => serde_json::to_string_pretty(self).expect("made of JSON"),
        }
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }

    fn attrs(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.fields.get("attrs").and_then(Value::as_object).map(Map::iter).into_iter().flatten()
    }

    /// Returns the message with its stream, its source, and the attributes that it does not already include.
    fn message_with_details(&self) -> String {
        let mut text = match (self.field("server"), self.field("stream")) {
            (Some(server), Some(stream)) => format!("{server} {stream}: {}", self.message),
            _ => self.message.clone(),
        };
        let template = self.field("template").unwrap_or_default();
        for (key, value) in self.attrs() {
            if !template.contains(&format!("{{{key}}}")) {
                text += &format!(" {}", pair(key, value));
            }
        }
        if let Some(source) = self.field("source") {
            text += &format!(" ({source})");
        }
        text
    }
}

/// Formats `key=value` with logfmt's quoting.
fn pair(key: &str, value: &Value) -> String {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '=' | '"' | '\\');
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text =
        if text.is_empty() || text.contains(is_special) { Value::from(text).to_string() } else { text };
    format!("{}={text}", key.replace(is_special, "_"))
}

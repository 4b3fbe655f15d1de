//! One entry of a log, the daemon's or a script's, and the ways to print it.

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
    /// Without a final line break.
    pub fn format(&self, format: LogFormat) -> String {
        let Self { time, level, message, .. } = self;
        match format {
            LogFormat::Bare => message.clone(),
            LogFormat::Compact => format!("{level}: {}", self.sentence()),
            LogFormat::Text => {
                let session = self.field("session").filter(|id| !id.starts_with(ANONYMOUS));
                let session = session.map(|session| format!(" [{session}]")).unwrap_or_default();
                format!("{}Z {level:<5} {}{session}", time.get(..19).unwrap_or("-"), self.sentence())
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
        self.fields.get("attrs").and_then(Value::as_object).into_iter().flat_map(Map::iter)
    }

    /// The message, with what a reader needs and it does not say itself.
    fn sentence(&self) -> String {
        let speaker = self.field("stream").zip(self.field("server"));
        let mut text = speaker.map(|(stream, server)| format!("{server} {stream}: ")).unwrap_or_default()
            + &self.message;
        let template = self.field("template").unwrap_or_default();
        let unsaid = self.attrs().filter(|(key, _)| !template.contains(&format!("{{{key}}}")));
        text.extend(unsaid.map(|(key, value)| format!(" {}", pair(key, value))));
        text.extend(self.field("source").map(|source| format!(" ({source})")));
        text
    }
}

/// `key=value`, as logfmt has it.
fn pair(key: &str, value: &Value) -> String {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '=' | '"' | '\\');
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text =
        if text.is_empty() || text.contains(is_special) { Value::from(text).to_string() } else { text };
    format!("{}={text}", key.replace(is_special, "_"))
}

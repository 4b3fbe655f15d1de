//! The arguments of a tool call or a prompt, after they have been checked.

use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::blocking::SMALL_INPUT;
use crate::error::{Error, Kind, Result};
use crate::json_size;

/// An outline has at most this many members, and no text that is longer than `MAX_OUTLINE_TEXT`.
const MAX_OUTLINE_MEMBERS: usize = 1000;
const MAX_OUTLINE_TEXT: usize = 1000;

/// Large arguments are kept as text. The main thread can then copy, send and drop them at almost no cost.
#[derive(Clone)]
pub enum Arguments {
    Small(Value),
    /// `json` is one line.
    Large {
        json: Bytes,
        outline: Value,
    },
}

impl Arguments {
    /// Call this off the main thread, unless the value is known to be small.
    pub fn of(value: Value) -> Self {
        let json = serde_json::to_vec(&value).expect("made of JSON");
        if json.len() > SMALL_INPUT { Self::large(json, &value) } else { Self::Small(value) }
    }

    /// `parsed` is as much of `json` as has been parsed. Call this off the main thread.
    pub fn large(mut json: Vec<u8>, parsed: &Value) -> Self {
        // In valid JSON, a line break is always white space.
        for byte in json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')) {
            *byte = b' ';
        }
        let mut room = MAX_OUTLINE_MEMBERS;
        Self::Large { json: json.into(), outline: outline(parsed, &mut room) }
    }

    /// The arguments. If they are large, each list and each long text in them is `null` here.
    pub fn outline(&self) -> &Value {
        let (Self::Small(outline) | Self::Large { outline, .. }) = self;
        outline
    }

    /// The size of the text that `into_value` has to parse.
    pub fn unparsed_size(&self) -> usize {
        if let Self::Large { json, .. } = self { json.len() } else { 0 }
    }

    /// The start of the arguments as JSON. It has more than `length` characters, unless it is all of them.
    pub fn json_start(&self, length: usize) -> String {
        match self {
            Self::Small(value) => value.to_string(),
            Self::Large { json, .. } => {
                String::from_utf8_lossy(&json[..json.len().min(4 * length + 4)]).into()
            }
        }
    }

    /// Call this through `blocking::run_if_large`.
    pub fn into_raw(self) -> Box<RawValue> {
        match self {
            Self::Small(value) => to_raw_value(&value).expect("made of JSON"),
            Self::Large { json, .. } => serde_json::from_slice(&json).expect("it was checked"),
        }
    }

    /// Call this through `blocking::run_if_large`.
    pub fn into_value(self) -> Result<Value> {
        match self {
            Self::Small(value) => Ok(value),
            Self::Large { json, .. } => {
                json_size::check("the call", &json)?;
                serde_json::from_slice(&json)
                    .map_err(|cause| Error::new(Kind::Arguments, format!("bad arguments: {cause}")))
            }
        }
    }
}

fn outline(value: &Value, room: &mut usize) -> Value {
    match value {
        Value::Object(members) => {
            let kept: Vec<_> =
                members.iter().filter(|(key, _)| key.len() <= MAX_OUTLINE_TEXT).take(*room).collect();
            *room -= kept.len();
            kept.into_iter()
                .map(|(key, member)| (key.clone(), outline(member, room)))
                .collect::<Map<_, _>>()
                .into()
        }
        Value::String(text) if text.len() > MAX_OUTLINE_TEXT => Value::Null,
        Value::Number(number) if number.as_str().len() > MAX_OUTLINE_TEXT => Value::Null,
        Value::Array(_) => Value::Null,
        scalar => scalar.clone(),
    }
}

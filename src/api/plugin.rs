//! The messages between the daemon and a plugin's process. Each is one line of JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::Result;

#[derive(Serialize, Deserialize)]
pub enum ToPlugin {
    /// Work for the plugin, as the JSON of a `Job`.
    Job(Box<RawValue>),
    /// The outcome of a `FromPlugin::Call`.
    Answer { id: u64, outcome: Result<Box<RawValue>> },
}

#[derive(Serialize, Deserialize)]
pub enum FromPlugin {
    Done {
        job: u64,
        outcome: Result<Box<RawValue>>,
    },
    /// A tool call, to be made as the caller of `job`.
    Call {
        job: u64,
        id: u64,
        tool: String,
        args: Box<RawValue>,
    },
}

/// `script/plugin.js` reads this.
#[derive(Serialize)]
pub struct Job {
    pub id: u64,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// Its reply is `Exports`.
    List {},
    Call {
        name: String,
        args: Box<RawValue>,
        session: Option<String>,
    },
    Before(HookCall),
    After(HookCall),
}

#[derive(Clone, Serialize)]
pub struct HookCall {
    pub tool: String,
    pub args: Box<RawValue>,
    pub session: Option<String>,
    pub cwd: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct Exports {
    pub tools: Vec<Box<RawValue>>,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hook {
    Before,
    After,
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Before { "before" } else { "after" })
    }
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("made of JSON");
    // Raw JSON may have line breaks. In valid JSON, they are always white space.
    for byte in line.iter_mut().filter(|byte| **byte == b'\n') {
        *byte = b' ';
    }
    line.push(b'\n');
    line
}

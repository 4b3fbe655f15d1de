//! What a server asks on the way to a result.
//!
//! A request that meets a question ends with an error of kind `input-needed`, and its call stays
//! open in the daemon. Whoever has the answer takes it up again, and gets its result or its next question.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Client;
use crate::error::{Error, Kind, Result};

pub const ELICITATION: &str = "elicitation/create";
pub const SAMPLING: &str = "sampling/createMessage";
pub const ROOTS: &str = "roots/list";

/// By key: MCP requests as `{method, params}`, or the results that answer them.
pub type Questions = Map<String, Value>;

/// Who is there to answer for a caller.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Answerer {
    /// A question waits for `mcpx elicit`.
    #[default]
    Nobody,
    Terminal,
    /// An MCP host, with its client capabilities.
    Host(Value),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Awaiting {
    pub id: String,
    pub message: String,
    /// Of the form to fill in. A question about a URL has none.
    pub schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The call that it holds up.
    pub call: String,
    pub expires: String,
    /// Only a caller with an answerer gets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private: Option<Private>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Private {
    /// What `question/resume` takes.
    pub key: String,
    /// All that are open, of which `message` is the first.
    pub questions: Questions,
    /// Whether it is mcpx that asks, for a server's `confirm`.
    pub is_confirmation: bool,
}

/// Gives a terminal's or a host's answers, and goes on with the call. With none, it ends the call.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Resume {
    pub key: String,
    pub answers: Option<Questions>,
}

/// Answers a question of the caller's own session, and goes on with the call.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub id: String,
    /// The form's content, or an MCP result such as `{"action": "decline"}`.
    pub answer: Value,
}

/// The questions that wait for the caller's session.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListQuestions {}

impl Awaiting {
    pub fn of(error: &Error) -> Option<Self> {
        serde_json::from_value(error.data.as_ref()?.get("awaiting")?.clone()).ok()
    }

    pub fn into_error(self) -> Error {
        let Self { id, call, message, schema, .. } = &self;
        let content = if schema.is_some() { " JSON" } else { "" };
        Error::new(Kind::InputNeeded, format!("{call} asks: {message}"))
            .hint(format!("run `mcpx elicit answer {id}{content}`, or `mcpx elicit decline {id}`"))
            .with("awaiting", json!(self))
    }
}

impl Client {
    /// Takes an outcome through its questions, as long as `answer` has answers.
    pub async fn follow<F: Future<Output = Option<Questions>>>(
        &self,
        mut outcome: Result<Box<RawValue>>,
        answer: impl Fn(Awaiting) -> F,
    ) -> Result<Box<RawValue>> {
        while let Some(awaiting) = outcome.as_ref().err().and_then(Awaiting::of)
            && let Some(key) = awaiting.private.as_ref().map(|private| private.key.clone())
        {
            outcome = self.ask(&Resume { key, answers: answer(awaiting).await }).await;
        }
        outcome
    }
}

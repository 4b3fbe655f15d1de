//! The other end of a script, whatever runs it: answers its requests, and knows when it is over.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::runtime::Runtime;

use super::failure::Thrown;
use super::program::Program;
use super::transcript::{self, Logged};
use super::{Ask, Flow, Json, Output, Sink, Stream};
use crate::api::operations::*;
use crate::api::questions::{ELICITATION, Private};
use crate::api::{Client, Operation, ToolResult};
use crate::config::Env;
use crate::config::choices::Severity;
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::store::artifacts::Artifacts;

/// The script's own number for something that it waits for.
pub type Ticket = u32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Request {
    Call { tool: String, args: Box<RawValue> },
    Answer(Answer),
    AnswerForResource(Answer),
    HasHandler(bool),
    Functions(String),
    Search(Search),
    Describe(String),
    ReadResource(ReadResource),
    ListSessions(ListSessions),
    NameSession(NameSession),
    KeepAlive(KeepAlive),
    StopSession(StopSession),
    SaveArtifact { name: String, mime_type: Option<String>, content: transcript::Content },
    ReadArtifact { id: String, as_text: bool },
    Print(Vec<Box<RawValue>>),
    PrintError(Vec<Box<RawValue>>),
    Emit(Box<RawValue>),
    Shelve(Box<RawValue>),
    Log(Logged),
    Fail(Thrown),
    Finish(Finish),
}

#[derive(Deserialize)]
struct Finish {
    /// How many calls are still out.
    abandoned: usize,
    #[serde(default, deserialize_with = "even_null")]
    result: Option<Box<RawValue>>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// Each string is JSON, so that a script parses only what it uses.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub value: Option<String>,
    pub envelope: Option<String>,
    pub error: Option<String>,
    /// Whether there may be an integer that a double cannot hold: parsing for those is slower.
    pub has_long_digits: bool,
}

/// What a script is told before its first line.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub session: String,
    pub namespaces: Vec<String>,
    pub globals: Vec<String>,
    pub name: String,
    pub path: String,
    pub args: Vec<String>,
    pub export: Option<String>,
    pub log_level: Severity,
    pub log_source: bool,
    /// All that the script may see, unless it may see everything.
    pub env: Option<Env>,
}

pub struct Host {
    pub setup: Setup,
    pub globals: Globals,
    /// The caller's variables, with the session among them.
    pub env: Env,
    pub cwd: PathBuf,
    /// Only TypeScript has one.
    pub program: Option<Rc<Program>>,
    pub artifacts: Artifacts,
    pub deadline: Cell<Instant>,
    pub ask: Ask,
    /// Whether the script answers servers' questions itself.
    pub has_handler: Cell<bool>,
    pub runtime: Arc<Runtime>,
    pub client: Client,
    pub sink: Sink,
    pub exit_code: Cell<u8>,
    /// Whether the sink has had enough.
    pub is_unheard: Cell<bool>,
    pub ending: OnceCell<Result<Option<Json>>>,
}

impl Host {
    pub async fn serve(&self, request: &str) -> Reply {
        let outcome = match serde_json::from_str(request) {
            Ok(request) => self.answer(request).await,
            Err(cause) => {
                let cause = cause.to_string();
                Err(Error::usage(format!(
                    "bad arguments: {}",
                    cause.split(" at line ").next().unwrap_or_default()
                )))
            }
        };
        outcome.unwrap_or_else(|error| Reply { error: Some(json(&error)), ..Reply::default() })
    }

    async fn answer(&self, request: Request) -> Result<Reply> {
        let value = match request {
            Request::Call { tool, args } => {
                return self
                    .ask_with_questions(&Call { tool, args: Some(args), ..Call::default() })
                    .await
                    .map(result);
            }
            Request::Answer(answer) => return self.ask_with_questions(&answer).await.map(result),
            Request::AnswerForResource(answer) => resource(&self.ask_with_questions(&answer).await?),
            Request::HasHandler(has_one) => json(&self.has_handler.replace(has_one)),
            Request::Functions(namespace) => self.forward(&Functions { namespace }).await?,
            Request::Search(search) => self.forward(&search).await?,
            Request::Describe(name) => {
                let blocks = self.client.ask(&Types { names: vec![name], form: Default::default() }).await?;
                json(&blocks.into_iter().map(|block| block.types).collect::<String>())
            }
            Request::ReadResource(read) => resource(&self.ask_with_questions(&read).await?),
            Request::ListSessions(list) => self.forward(&list).await?,
            Request::NameSession(name) => self.forward(&name).await?,
            Request::KeepAlive(keep) => self.forward(&keep).await?,
            Request::StopSession(stop) => self.forward(&stop).await?,
            Request::SaveArtifact { name, mime_type, content } => {
                json(&self.save(&name, mime_type, content)?)
            }
            Request::ReadArtifact { id, as_text } => {
                let bytes = self.artifacts.find(&id)?.read()?;
                if as_text {
                    json(&String::from_utf8_lossy(&bytes))
                } else {
                    json(&base64::engine::general_purpose::STANDARD.encode(bytes))
                }
            }
            Request::Print(parts) => json(&self.print(Stream::Stdout, &parts)?),
            Request::PrintError(parts) => json(&self.print(Stream::Stderr, &parts)?),
            Request::Emit(value) => json(&self.write(Output::Emit(self.shelved(&value)?))),
            Request::Shelve(value) => self.shelved(&value)?.0,
            Request::Log(logged) => json(&self.log(logged)?),
            Request::Fail(thrown) => json(&self.end(Err(thrown.explain(self)))),
            Request::Finish(Finish { abandoned, result }) => {
                if abandoned > 0 {
                    self.warn(&format!(
                        "cancelled {} that the script did not wait for",
                        count(abandoned, "call")
                    ));
                }
                json(&self.end(result.map(|value| self.shelved(&value)).transpose()))
            }
        };
        Ok(Reply { has_long_digits: has_long_digits(&value), value: Some(value), ..Reply::default() })
    }

    async fn forward(&self, operation: &impl Operation) -> Result<String> {
        self.client.ask(operation).await.map(|reply| json(&reply))
    }

    /// A question goes to the script's handler, as an error, or else to the caller's answerer. A confirmation is never the script's to give.
    async fn ask_with_questions(
        &self,
        operation: &impl Operation<Reply = Box<RawValue>>,
    ) -> Result<Box<RawValue>> {
        let mut outcome = self.client.ask(operation).await;
        while let Some(awaiting) = outcome.as_ref().err().and_then(Awaiting::of) {
            let is_for_the_script = |private: &Private| {
                self.has_handler.get()
                    && !private.is_confirmation
                    && private.questions.values().all(|question| question["method"] == ELICITATION)
            };
            let Some(key) = awaiting
                .private
                .as_ref()
                .filter(|private| !is_for_the_script(private))
                .map(|private| private.key.clone())
            else {
                return Err(Awaiting { private: None, ..awaiting }.into_error());
            };
            let began = Instant::now();
            let answers = (self.ask)(awaiting);
            self.deadline.update(|deadline| deadline + began.elapsed());
            outcome = self.client.ask(&Resume { key, answers }).await;
        }
        outcome
    }

    /// Says whether anyone took it.
    pub fn write(&self, output: Output) -> bool {
        match (!self.is_unheard.get()).then(|| (self.sink)(output)) {
            Some(Ok(Flow::Continue(()))) => return true,
            Some(outcome) => _ = self.end(outcome.map(|_| None)),
            None => {}
        }
        self.is_unheard.set(true);
        false
    }

    /// The first ending is the one that counts. Says whether this was it.
    pub fn end(&self, ending: Result<Option<Json>>) -> bool {
        self.ending.set(ending).is_ok()
    }

    pub fn is_over(&self) -> bool {
        if Instant::now() >= self.deadline.get() {
            self.end(Err(self.out_of_time()));
        }
        self.ending.get().is_some()
    }

    /// Running out of time ends the script.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                biased;
                done = work => Ok(done),
                () = self.time_is_up() => Err(()),
            }
        });
        outcome.map_err(|_| self.out_of_time()).inspect_err(|error| _ = self.end(Err(error.clone())))
    }

    pub async fn time_is_up(&self) {
        while Instant::now() < self.deadline.get() {
            tokio::time::sleep_until(self.deadline.get().into()).await;
        }
    }

    fn out_of_time(&self) -> Error {
        Error::new(Kind::Timeout, format!("the script did not finish within {}", self.globals.timeout))
            .hint("allow longer with --timeout")
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("made of JSON")
}

fn result(raw: Box<RawValue>) -> Reply {
    let result = ToolResult::new(&raw);
    let error = result.failure().map(|message| json(&Error::new(Kind::Tool, message)));
    let value = error.is_none().then(|| result.unwrapped().json().into_owned());
    Reply {
        value,
        error,
        has_long_digits: has_long_digits(raw.get()),
        envelope: Some(Box::<str>::from(raw).into()),
    }
}

/// A resource's contents, unwrapped as a tool's result would be.
fn resource(raw: &RawValue) -> String {
    let block = |contents: &Value| -> Map<String, Value> {
        let (kind, key, value) =
            contents.get("text").map_or(("resource", "resource", contents), |text| ("text", "text", text));
        [("type".into(), kind.into()), (key.into(), value.clone())].into_iter().collect()
    };
    let read: Value = serde_json::from_str(raw.get()).unwrap_or_default();
    let content: Vec<_> = read["contents"].as_array().into_iter().flatten().map(block).collect();
    let envelope =
        serde_json::value::to_raw_value(&serde_json::json!({"content": content})).expect("made of JSON");
    ToolResult::new(&envelope).unwrapped().json().into_owned()
}

fn has_long_digits(json: &str) -> bool {
    json.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16)
}

//! Handles the requests that a running script sends to mcpx. Every runtime sends the same requests.

use std::sync::Mutex;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::failure::Thrown;
use super::host::Host;
use super::plugin::Link;
use super::transcript::{self, LogRecord};
use crate::api::operations::*;
use crate::api::questions::{Method, Private, Question};
use crate::api::script::{Output, Stream};
use crate::api::{Client, Notice, Operation, ToolResult};
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

/// The id that a script gives to a request or a timer.
pub type RequestId = u32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Request {
    Call {
        tool: String,
        args: Box<RawValue>,
        #[serde(default)]
        wants_envelope: bool,
        /// The job that a plugin makes the call for.
        job: Option<u64>,
    },
    NextJob {},
    FinishJob {
        job: u64,
        value: Box<RawValue>,
    },
    FailJob {
        job: u64,
        thrown: Thrown,
    },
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
    SaveArtifact {
        name: String,
        mime_type: Option<String>,
        content: transcript::Content,
    },
    ReadArtifact {
        id: String,
        as_text: bool,
    },
    Print(Vec<Box<RawValue>>),
    PrintError(Vec<Box<RawValue>>),
    Emit(Box<RawValue>),
    StoreBinaries(Box<RawValue>),
    Log(LogRecord),
    Fail(Thrown),
    Finish(Finish),
}

#[derive(Deserialize)]
struct Finish {
    /// The number of calls that have not finished.
    abandoned: usize,
    #[serde(default, deserialize_with = "deserialize_present")]
    result: Option<Box<RawValue>>,
}

/// Reads `null` as `Some`, because returning `null` differs from returning nothing.
fn deserialize_present<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// The reply to a request. Each string contains JSON, so that a script parses only the parts that it uses.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub value: Option<String>,
    pub envelope: Option<String>,
    pub error: Option<String>,
    /// Whether the JSON may contain an integer that is too large for a double. The script then uses a slower
    /// parser.
    pub has_long_digits: bool,
}

impl Host {
    /// Handles one request, which is JSON. A failure is returned to the script in the reply.
    pub async fn serve(&self, request: &str) -> Reply {
        let outcome = match serde_json::from_str(request) {
            Ok(request) => self.answer(request).await,
            Err(cause) => {
                // The position in the request's JSON would mean nothing to the script's author.
                let position = format!(" at line {} column {}", cause.line(), cause.column());
                let cause = cause.to_string();
                Err(Error::usage(format!("bad arguments: {}", cause.trim_end_matches(&position))))
            }
        };
        outcome.unwrap_or_else(|error| Reply { error: Some(json(&error)), ..Reply::default() })
    }

    async fn answer(&self, request: Request) -> Result<Reply> {
        let value = match request {
            Request::Call { tool, args, wants_envelope, job: None } => {
                return self.call(tool, args, wants_envelope).await;
            }
            Request::Call { tool, args, job: Some(job), .. } => {
                return self.link()?.call(job, tool, args).await.map(|raw| result(raw, None));
            }
            Request::NextJob {} => json(&self.link()?.next_job().await),
            Request::FinishJob { job, value } => json(&self.link()?.finish(job, Ok(value))),
            Request::FailJob { job, thrown } => json(&self.link()?.finish(job, Err(thrown.into_error(self)))),
            Request::Answer(answer) => {
                return self.send_interactive(&answer).await.map(|raw| result(raw, None));
            }
            Request::AnswerForResource(answer) => resource(&self.send_interactive(&answer).await?),
            Request::HasHandler(has_one) => json(&self.has_handler.replace(has_one)),
            Request::Functions(namespace) => self.forward(&Functions { namespace }).await?,
            Request::Search(search) => self.forward(&search).await?,
            Request::Describe(name) => {
                let blocks = self.client.send(&Types { names: vec![name], form: Default::default() }).await?;
                json(&blocks.into_iter().map(|block| block.types).collect::<String>())
            }
            Request::ReadResource(read) => resource(&self.send_interactive(&read).await?),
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
            Request::Emit(value) => json(&self.write(Output::Emit(self.store_binaries(&value)?))),
            Request::StoreBinaries(value) => self.store_binaries(&value)?.0,
            Request::Log(record) => json(&self.log(record)?),
            Request::Fail(thrown) => json(&self.state.end(Err(thrown.into_error(self)))),
            Request::Finish(Finish { abandoned, result }) => {
                if abandoned > 0 {
                    let calls = count(abandoned, "call");
                    self.warn(&format!("cancelled {calls} that the script did not wait for"));
                }
                json(&self.state.end(result.map(|value| self.store_binaries(&value)).transpose()))
            }
        };
        Ok(Reply { has_long_digits: has_long_digits(&value), value: Some(value), ..Reply::default() })
    }

    fn link(&self) -> Result<&Link> {
        self.link.as_deref().ok_or_else(|| Error::usage("this script is not a plugin"))
    }

    async fn call(&self, tool: String, args: Box<RawValue>, wants_envelope: bool) -> Result<Reply> {
        let call = Call { tool, args: Some(args), ..Call::default() };
        let tool = &call.tool;
        self.calls.borrow_mut().started(tool);
        let warn = || {
            self.client.warn(format!(
                "{tool} also sent text, which its result leaves out; the result's `.raw` has it"
            ));
        };
        let outcome =
            self.send_interactive(&call).await.map(|raw| result(raw, (!wants_envelope).then_some(&warn)));
        self.calls
            .borrow_mut()
            .finished(tool, outcome.as_ref().ok().and_then(|reply| reply.value.as_deref()));
        outcome
    }

    async fn forward(&self, operation: &impl Operation) -> Result<String> {
        self.client.send(operation).await.map(|reply| json(&reply))
    }

    /// Sends an operation, and handles any questions that the server asks.
    ///
    /// If the script has a handler, it receives the question as an error reply. Otherwise the caller is
    /// asked. A confirmation always goes to the caller, because a script must not approve its own calls.
    async fn send_interactive(
        &self,
        operation: &impl Operation<Reply = Box<RawValue>>,
    ) -> Result<Box<RawValue>> {
        let client = self.client_for_one_call();
        let mut outcome = client.send(operation).await;
        while let Some(awaiting) = outcome.as_ref().err().and_then(Awaiting::of) {
            let is_for_the_script = |private: &Private| {
                self.has_handler.get()
                    && !private.is_confirmation
                    && private
                        .questions
                        .values()
                        .all(|request| Question::of(request).method == Method::Elicitation)
            };
            let key = match &awaiting.private {
                Some(private) if !is_for_the_script(private) => private.key.clone(),
                _ => return Err(Awaiting { private: None, ..awaiting }.into_error()),
            };
            let answers = self.state.with_clock_stopped(|| (self.ask)(awaiting));
            outcome = client.send(&Resume { key, answers }).await;
        }
        outcome
    }

    /// While this client's call waits for approval, the script's time does not run out.
    fn client_for_one_call(&self) -> Client {
        let state = self.state.clone();
        let extension = Mutex::new(None);
        self.client.clone().with_notice_observer(move |notice| match notice {
            Notice::Approval { timeout, .. } => {
                *lock(&extension) = Some(state.extend_deadline(timeout.limit()))
            }
            Notice::Approved => *lock(&extension) = None,
            _ => {}
        })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("made of JSON")
}

fn result(raw: Box<RawValue>, on_left_out_text: Option<&dyn Fn()>) -> Reply {
    let result = ToolResult::new(&raw);
    let error = result.failure().map(|message| json(&Error::new(Kind::Tool, message)));
    if let Some(report) = on_left_out_text
        && error.is_none()
        && result.left_out_text().is_some()
    {
        report();
    }
    let value = error.is_none().then(|| result.unwrapped().json().into_owned());
    Reply {
        value,
        error,
        has_long_digits: has_long_digits(raw.get()),
        envelope: Some(Box::<str>::from(raw).into()),
    }
}

/// Unwraps a resource's contents in the same way as a tool's result.
fn resource(raw: &RawValue) -> String {
    let block = |contents: &Value| match contents.get("text") {
        Some(text) => serde_json::json!({"type": "text", "text": text}),
        None => serde_json::json!({"type": "resource", "resource": contents}),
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

//! The few tools that stand for all the others.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::exchange::Exchange;
use super::passthrough::failure;
use super::revision;
use super::rpc::{self, Fault};
use crate::api::operations::{
    Call, Found, Ls, Namespace, Overview, ResultLimit, SaveArtifact, Search, Types,
};
use crate::api::script::{Ending, Exec, Output};
use crate::api::{ToolResult, text_of};
use crate::catalog::arguments::Checker;
use crate::error::{Error, Kind};
use crate::lock::lock;

pub const INSTRUCTIONS: &str = include_str!("instructions.txt");
/// How much of a large result is shown, in characters.
const PREVIEW: usize = 2000;

pub static ALL: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("tools.json")).expect("a test lists them"));

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_json::from_value(value).map_err(|cause| Error::new(Kind::Arguments, cause.to_string()))
}

fn said(text: String, otherwise: &str) -> Value {
    json!({"content": [revision::text(if text.is_empty() { otherwise } else { text.trim_end() })]})
}

impl Exchange {
    pub(super) async fn call_own_tool(&self) -> Result<Value, Fault> {
        let name = rpc::text(&self.params, "name")?;
        let unknown = || Fault::new(rpc::INVALID_PARAMS, format!("Unknown tool: {name}"));
        let schema = ALL.iter().find(|tool| tool["name"] == name).ok_or_else(unknown)?["inputSchema"].clone();
        let mut args = self.params["arguments"].as_object().cloned().unwrap_or_default();
        // Models write `null` for what they leave out, and some hosts send an object as its JSON text.
        args.retain(|_, value| !value.is_null());
        let as_text: Vec<_> =
            args.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
        let checker = Checker::new(schema);
        checker.add_pairs(&mut args, &as_text);
        let args = Value::Object(args);
        let faults: Vec<_> = checker.faults(&args).into_iter().map(|fault| fault.text).collect();
        let outcome = match name {
            _ if !faults.is_empty() => {
                Err(Error::new(Kind::Arguments, format!("bad arguments: {}", faults.join("; "))))
            }
            "mcpx_call" => {
                let tool = rpc::text(&args, "tool")?.to_owned();
                let args = args.get("args").and_then(|args| to_raw_value(args).ok());
                self.ask_with_questions(&Call { tool, args, meta: self.foreign_meta(), ..Call::default() })
                    .await?
            }
            "mcpx_exec" => Ok(self
                .transcript(self.ask_with_questions(&typed::<Exec>(json!({"code": args["code"]}))?).await?)),
            _ => self.discover(name, args).await,
        };
        let mut result = match outcome {
            Ok(result) => self.within_limit(result, name).await,
            Err(error) => Ok(failure(&error)),
        }?;
        let warnings = std::mem::take(&mut lock(&self.remarks).warnings);
        if let Some(content) = result.get_mut("content").and_then(Value::as_array_mut) {
            content.extend(warnings.into_iter().map(|warning| revision::text(format!("warning: {warning}"))));
        }
        Ok(result)
    }

    async fn discover(&self, name: &str, args: Value) -> Result<Value, Error> {
        Ok(match name {
            "mcpx_namespaces" => said(
                self.client.ask(&Ls {}).await?.iter().map(Namespace::line).collect(),
                "No server is configured.",
            ),
            "mcpx_search" => {
                let found = self.client.ask(&typed::<Search>(args)?).await?;
                said(
                    found.iter().map(Found::line).collect(),
                    "No tool matches. Try other words, or mcpx_catalog; `mcpx search --registry WORDS` finds servers to install.",
                )
            }
            "mcpx_types" => said(
                self.client
                    .ask(&typed::<Types>(json!({"names": args["names"]}))?)
                    .await?
                    .into_iter()
                    .map(|block| block.types)
                    .collect(),
                "There are none.",
            ),
            _ => said(self.client.ask(&typed::<Overview>(args)?).await?.text(), "No server is configured."),
        })
    }

    /// All that a script put out, and then what it returned or why it failed.
    fn transcript(&self, outcome: Result<Value, Error>) -> Value {
        let line = |output| match output {
            Output::Bytes(_, bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Output::Emit(value) => value.line(),
            Output::Log { line, .. } => line + "\n",
            Output::Artifact(saved) => format!("(saved {} as artifact {})\n", saved.name, saved.id),
            Output::Runtime(_) => String::new(),
        };
        let output: String = std::mem::take(&mut lock(&self.remarks).output).into_iter().map(line).collect();
        let (end, has_failed) = match outcome.and_then(typed) {
            Ok(Ending { result, exit_code: 0 }) => {
                (result.map(|value| value.text()).unwrap_or_default(), false)
            }
            Ok(Ending { exit_code, .. }) => (format!("error: the script exited with {exit_code}"), true),
            Err(error) => (format!("error: {error}"), true),
        };
        let mut result = said(output + &end, "The script printed nothing. `return` a value to see it.");
        if has_failed {
            result["isError"] = true.into();
        }
        result
    }

    /// A result with too much text becomes a preview and an artifact, which is named in plain text since some hosts drop links.
    async fn within_limit(&self, mut result: Value, tool: &str) -> Result<Value, Error> {
        let blocks = || result["content"].as_array().into_iter().flatten();
        let text_size: usize = blocks().filter_map(|block| text_of(block.as_object()?)).map(str::len).sum();
        let size = text_size
            .max(result.get("structuredContent").map_or(0, |structured| structured.to_string().len()));
        if size <= PREVIEW || tool == "mcpx_catalog" || size <= self.client.ask(&ResultLimit {}).await? {
            return Ok(result);
        }
        let (wordy, mut kept): (Vec<_>, Vec<_>) =
            blocks().cloned().partition(|block| block.as_object().and_then(text_of).is_some());
        let wordy: Vec<_> =
            wordy.iter().filter_map(|block| text_of(block.as_object()?)).map(revision::text).collect();
        let envelope =
            to_raw_value(&json!({"content": wordy, "structuredContent": result.get("structuredContent")}))
                .expect("made of JSON");
        let json = ToolResult::new(&envelope).unwrapped().json().into_owned();
        let (name, reading, text) = match serde_json::from_str::<String>(&json) {
            Ok(text) => ("result.txt", "await artifact.read(\"ID\")", text),
            Err(_) => ("result.json", "JSON.parse(await artifact.read(\"ID\"))", json),
        };
        let preview: String = text.chars().take(PREVIEW).collect();
        let saved = self.client.ask(&SaveArtifact { name: name.into(), text }).await?;
        let reading = reading.replace("ID", &saved.id);
        let whole = format!("{} bytes, kept as artifact {}", saved.bytes, saved.id);
        let note = format!("This is the start of {whole}. In mcpx_exec, `{reading}` gives them all.");
        kept.insert(0, revision::text(format!("{preview}\n… {note}")));
        result["content"] = kept.into();
        result.as_object_mut().map(|members| members.shift_remove("structuredContent"));
        Ok(result)
    }
}

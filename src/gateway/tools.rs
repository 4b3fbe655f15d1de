//! The gateway's own tools, such as `mcpx_call` and `mcpx_search`. Through them a model reaches every
//! server, without having all the servers' tools in its context. `tools.json` declares them.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::passthrough::error_result;
use super::request::HostRequest;
use super::revision::text_block;
use super::rpc::{self, RequestError};
use crate::api::operations::{Call, Found, Ls, Namespace, Overview, Search, Types};
use crate::api::script::{Ending, Exec, Output};
use crate::catalog::arguments::Checker;
use crate::error::{Error, Kind};
use crate::lock::lock;

pub const INSTRUCTIONS: &str = include_str!("instructions.txt");

pub static ALL: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("tools.json")).expect("tools.json is valid"));

impl HostRequest {
    pub(super) async fn call_own_tool(&self) -> Result<Value, RequestError> {
        let name = rpc::string_param(&self.params, "name")?;
        let Some(tool) = ALL.iter().find(|tool| tool["name"] == name) else {
            return Err(RequestError::invalid_params(format!("Unknown tool: {name}")));
        };
        let outcome = match check_arguments(&tool["inputSchema"], &self.params["arguments"]) {
            Ok(args) => self.run_own_tool(name, args).await?,
            Err(error) => Err(error),
        };
        let mut result = match outcome {
            // The catalog has a size budget of its own.
            Ok(result) if name == "mcpx_catalog" => result,
            Ok(result) => self.apply_result_limit(result).await?,
            Err(error) => error_result(&error),
        };
        let warnings = std::mem::take(&mut lock(&self.collected).warnings);
        if let Some(content) = result.get_mut("content").and_then(Value::as_array_mut) {
            content.extend(warnings.into_iter().map(|warning| text_block(format!("warning: {warning}"))));
        }
        Ok(result)
    }

    /// The two errors are those of `send_interactive`.
    async fn run_own_tool(&self, name: &str, args: Value) -> Result<Result<Value, Error>, RequestError> {
        match name {
            "mcpx_call" => {
                let call = Call {
                    tool: rpc::string_param(&args, "tool")?.to_owned(),
                    args: args.get("args").and_then(|args| to_raw_value(args).ok()),
                    meta: self.meta_for_server(),
                    ..Call::default()
                };
                self.send_interactive(&call).await
            }
            "mcpx_exec" => {
                let exec: Exec = deserialize(json!({"code": args["code"]}))?;
                let outcome = self.send_interactive(&exec).await?;
                Ok(Ok(self.script_result(outcome)))
            }
            _ => Ok(self.run_discovery_tool(name, args).await),
        }
    }

    async fn run_discovery_tool(&self, name: &str, args: Value) -> Result<Value, Error> {
        match name {
            "mcpx_namespaces" => {
                let namespaces = self.client.send(&Ls {}).await?;
                Ok(text_result(namespaces.iter().map(Namespace::line).collect(), "No server is configured."))
            }
            "mcpx_search" => {
                let search: Search = deserialize(args)?;
                // A model that wants more than the short list gives a limit.
                let found = self.client.send(&Search { brief: search.limit.is_none(), ..search }).await?;
                let if_empty = "No tool matches. Try other words, or mcpx_catalog; \
                                `mcpx search --registry WORDS` finds servers to install.";
                Ok(text_result(found.iter().map(Found::line).collect(), if_empty))
            }
            "mcpx_types" => {
                let types: Types = deserialize(json!({"names": args["names"]}))?;
                let blocks = self.client.send(&types).await?;
                Ok(text_result(blocks.into_iter().map(|block| block.types).collect(), "There are none."))
            }
            // This is `mcpx_catalog`.
            _ => {
                let overview = self.client.send(&deserialize::<Overview>(args)?).await?;
                Ok(text_result(overview.text(), "No server is configured."))
            }
        }
    }

    /// A result with the script's output, followed by its return value or its error.
    fn script_result(&self, outcome: Result<Value, Error>) -> Value {
        let output = std::mem::take(&mut lock(&self.collected).script_output);
        let output: String = output.into_iter().map(output_text).collect();
        let (last_line, is_error) = match outcome.and_then(deserialize::<Ending>) {
            Ok(Ending { result: Some(value), exit_code: 0, .. }) => (value.text(), false),
            Ok(ending @ Ending { exit_code: 0, .. }) if output.is_empty() => {
                (ending.why_nothing_was_printed().to_owned(), false)
            }
            Ok(Ending { exit_code: 0, .. }) => (String::new(), false),
            Ok(Ending { exit_code, .. }) => (format!("error: the script exited with {exit_code}"), true),
            Err(error) => (format!("error: {error}"), true),
        };
        let mut result = text_result(output + &last_line, "The script returned an empty string.");
        if is_error {
            result["isError"] = true.into();
        }
        result
    }
}

/// Corrects the common mistakes in a model's arguments, and then checks them against the schema.
fn check_arguments(schema: &Value, args: &Value) -> Result<Value, Error> {
    let checker = Checker::new(schema.clone());
    let mut args = args.as_object().cloned().unwrap_or_default();
    // Models write `null` for an argument that they mean to leave out.
    args.retain(|_, value| !value.is_null());
    // Some hosts send an object as its JSON text. `add_pairs` converts each string to the schema's type.
    let strings: Vec<_> =
        args.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
    checker.add_pairs(&mut args, &strings);

    let args = Value::Object(args);
    let faults: Vec<_> = checker.faults(&args).into_iter().map(|fault| fault.text).collect();
    if !faults.is_empty() {
        return Err(Error::new(Kind::Arguments, format!("bad arguments: {}", faults.join("; "))));
    }
    Ok(args)
}

fn deserialize<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_json::from_value(value).map_err(|cause| Error::new(Kind::Arguments, cause.to_string()))
}

fn text_result(text: String, if_empty: &str) -> Value {
    let text = if text.is_empty() { if_empty } else { text.trim_end() };
    json!({"content": [text_block(text)]})
}

fn output_text(output: Output) -> String {
    match output {
        Output::Bytes(_, bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Output::Emit(value) => value.line(),
        Output::Log { line, .. } => line + "\n",
        Output::Artifact(saved) => format!("(saved {} as artifact {})\n", saved.name, saved.id),
        Output::Runtime(_) => String::new(),
    }
}

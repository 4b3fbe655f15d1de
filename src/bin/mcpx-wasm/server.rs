//! Offers a component's functions as MCP tools, to the daemon on stdio.
//!
//! One instance takes the calls in turn, and keeps its state between them. After a trap, or a call that was
//! interrupted, the next call gets a new one. A thread reads the requests, so it can interrupt code that never returns.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use wasmtime::component::{Component, Instance, InstancePre, Type, Val};
use wasmtime::error::Context;
use wasmtime::{Engine, Result, Store, UpdateDeadline, bail};

use crate::comments::Comments;
use crate::functions::{self, Function};
use crate::guest::{Grants, Guest, describe};
use crate::stderr::{self, Stderr};
use crate::values;

const REVISION: &str = "2025-11-25";
const METHOD_NOT_FOUND: i32 = -32601;

/// For each call that has no reply yet, by its id, what cancels it.
type OpenCalls = Mutex<HashMap<Value, CancellationToken>>;

pub async fn serve(component: &Component, comments: &Comments, grants: &Grants) -> Result<()> {
    let functions = functions::exported_by(component, comments);
    if functions.is_empty() {
        bail!("it exports no function that can be a tool");
    }
    let linked = Guest::linker(component.engine(), grants)?.instantiate_pre(component);
    let mut runner =
        Runner { linked: linked.context("it imports more than WASI 0.2")?, grants, running: None };
    // A mistake in the grants should fail the start, and not each call.
    grants.wasi()?;
    let results = json!({
        "initialize": {
            "protocolVersion": REVISION,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mcpx-wasm", "version": env!("CARGO_PKG_VERSION"), "title": comments.summary()},
        },
        "tools/list": {"tools": Vec::from_iter(functions.iter().map(|function| &function.tool))},
        "ping": {},
    });
    let open_calls = Arc::<OpenCalls>::default();
    let (sender, mut calls) = mpsc::unbounded_channel();
    let reader =
        Reader { results, open_calls: open_calls.clone(), engine: component.engine().clone(), calls: sender };
    std::thread::spawn(move || reader.run());
    while let Some((request, cancel)) = calls.recv().await {
        let params = &request["params"];
        let function = functions.iter().find(|function| params["name"] == function.name);
        let call = async {
            runner.call(function.context("there is no such tool")?, &params["arguments"], &cancel).await
        };
        stderr::take_last_lines();
        let outcome = cancel.run_until_cancelled(call).await;
        open_calls.lock().expect("nothing panics with it").remove(&request["id"]);
        if let Some(outcome) = outcome.filter(|_| !cancel.is_cancelled()) {
            reply(&request, "result", &outcome.unwrap_or_else(|error| failure(&describe(&error))));
        }
    }
    Ok(())
}

struct Reader {
    /// The fixed result of each method but `tools/call`.
    results: Value,
    open_calls: Arc<OpenCalls>,
    engine: Engine,
    calls: mpsc::UnboundedSender<(Value, CancellationToken)>,
}

impl Reader {
    fn run(self) {
        for line in io::stdin().lines().map_while(io::Result::ok) {
            let request: Value = serde_json::from_str(&line).unwrap_or_default();
            let mut open_calls = self.open_calls.lock().expect("nothing panics with it");
            match request["method"].as_str().unwrap_or_default() {
                "tools/call" => {
                    let cancel = open_calls.entry(request["id"].clone()).or_default().clone();
                    let _ = self.calls.send((request, cancel));
                }
                "notifications/cancelled" => {
                    open_calls.get(&request["params"]["requestId"]).inspect(|cancel| cancel.cancel());
                    self.engine.increment_epoch();
                }
                _ if request["id"].is_null() => {}
                method => match self.results.get(method) {
                    Some(result) => reply(&request, "result", result),
                    None => reply(
                        &request,
                        "error",
                        &json!({"code": METHOD_NOT_FOUND, "message": "Method not found"}),
                    ),
                },
            }
        }
        std::process::exit(0);
    }
}

fn reply(request: &Value, member: &str, value: &Value) {
    let line = json!({"jsonrpc": "2.0", "id": request["id"], member: value}).to_string() + "\n";
    let _ = io::stdout().write_all(line.as_bytes());
}

fn failure(cause: &str) -> Value {
    let mut text = cause.to_owned();
    let printed = stderr::take_last_lines();
    if !printed.is_empty() {
        text += &format!("\nits stderr ends:\n  {}", printed.join("\n  "));
    }
    if ["No such file", "pre-opened"].iter().any(|words| text.contains(words)) {
        text += "\nWebAssembly sees only the folders in mcpx.sandbox.read and write, by their absolute paths";
    }
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

struct Runner<'a> {
    linked: InstancePre<Guest>,
    grants: &'a Grants,
    running: Option<(Store<Guest>, Instance)>,
}

impl Runner<'_> {
    async fn call(&mut self, function: &Function, args: &Value, cancel: &CancellationToken) -> Result<Value> {
        let args = values::fields_from_json(args, function.signature.params()).context("bad arguments")?;
        let args: Vec<_> = args.into_iter().map(|(_, value)| value).collect();
        // The instance is put back only if the call returns.
        let (mut store, instance) = match self.running.take() {
            Some((store, instance)) => (store, Some(instance)),
            None => {
                let wasi = self.grants.wasi()?.stdout(io::stderr()).stderr(Stderr).build();
                (Guest::store(self.linked.engine(), wasi, self.grants), None)
            }
        };
        let cancel = cancel.clone();
        store.epoch_deadline_callback(move |_| {
            Ok(if cancel.is_cancelled() { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
        });
        let instance = match instance {
            Some(instance) => instance,
            None => self.linked.instantiate_async(&mut store).await?,
        };
        let func = instance.get_func(&mut store, function.index).context("the function has gone")?;
        let mut results = vec![Val::Bool(false); function.signature.results().len()];
        if let Err(error) = func.call_async(&mut store, &args, &mut results).await {
            bail!("{}; the component starts afresh", describe(&error));
        }
        self.running = Some((store, instance));
        Ok(tool_result(results.pop().zip(function.signature.results().next())))
    }
}

fn tool_result(returned: Option<(Val, Type)>) -> Value {
    match returned {
        Some((Val::Result(Ok(value)), Type::Result(result))) => {
            success(value.map(|value| *value).zip(result.ok()))
        }
        Some((Val::Result(Err(error)), Type::Result(result))) => {
            let error = error.zip(result.err()).map(|(error, ty)| text_of(&values::to_json(*error, &ty)));
            failure(error.as_deref().unwrap_or("it failed"))
        }
        returned => success(returned),
    }
}

fn success(returned: Option<(Val, Type)>) -> Value {
    match returned {
        None => json!({"content": []}),
        Some((Val::String(text), _)) => json!({"content": [{"type": "text", "text": text}]}),
        Some((value, ty)) => {
            let value = values::to_json(value, &ty);
            json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value})
        }
    }
}

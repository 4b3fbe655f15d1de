//! Drives QuickJS: runs its jobs, waits for the host, and hands each outcome to the prelude.

use std::rc::Rc;
use std::time::{Duration, Instant};

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Exception, Function, Object, Promise, Runtime, Value};

use super::compile::{self, Script};
use super::host::{Host, Outcome, Ticket};
use super::{Output, Returned};
use crate::api::ToolResult;
use crate::catalog::text::count;
use crate::error::{Error, Kind, Result, nearest};

const MEMORY_LIMIT: usize = 2 << 30;
/// Well inside the main thread's 8 MiB.
const STACK_LIMIT: usize = 2 << 20;

/// How long calls that were not awaited get, once the script has returned a value.
const GRACE: Duration = Duration::from_secs(2);

struct Engine<'a, 'js> {
    ctx: Ctx<'js>,
    script: &'a Script<'a>,
    host: Rc<Host>,
    namespaces: &'a [String],
}

pub fn run(script: &Script, host: Host, namespaces: Vec<String>) -> Result<Option<Returned>> {
    let broken = |cause: rquickjs::Error| Error::failed(format!("cannot start the script engine: {cause}"));
    let runtime = Runtime::new().map_err(broken)?;
    runtime.set_memory_limit(MEMORY_LIMIT);
    runtime.set_max_stack_size(STACK_LIMIT);
    let host = Rc::new(host);
    let watched = host.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watched.interruption().is_some())));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
        let _ = ctx
            .globals()
            .get::<_, Function>("__mcpxRejected")
            .and_then(|track| track.call::<_, ()>((promise, reason, is_handled)));
    })));
    let context = Context::full(&runtime).map_err(broken)?;
    let outcome =
        context.with(|ctx| Engine { ctx, script, host: host.clone(), namespaces: &namespaces }.run());
    // The process is about to exit, and freeing a large heap object by object takes a while.
    std::mem::forget((context, runtime));
    host.interruption().map_or(outcome, |ending| ending.map(|()| None))
}

impl<'js> Engine<'_, 'js> {
    fn run(&self) -> Result<Option<Returned>> {
        let prelude: Function = self.js(self.eval("prelude", include_str!("prelude.js")))?;
        let control: Object =
            self.js(self.bindings().and_then(|host| prelude.call((host, self.namespaces))))?;
        let method = |name: &str| self.js(control.get::<_, Function>(name));
        let settle = method("settle")?;
        let main: Function = self.js(self.eval(compile::NAME, &self.script.code))?;
        let result: Promise = self.js(method("start")?.call((main,)))?;
        let mut grace = None;
        let returned = loop {
            let drained = self.ctx.drain_jobs();
            if self.host.interruption().is_some() {
                return Ok(None);
            }
            if drained.is_err() {
                return Err(self.thrown(&self.ctx.catch()));
            }
            // A script that ends with no value runs until all that it started is done. One that
            // returns a value has said that it is done, and its stray calls get only a moment.
            let returned = result.result::<Option<String>>().map(|outcome| self.js(outcome)).transpose()?;
            if let Some(Some(_)) = returned {
                grace.get_or_insert_with(|| Instant::now() + GRACE);
            }
            let next =
                if grace.is_some() && self.host.calls_out() == 0 { None } else { self.host.next(grace)? };
            let Some((ticket, outcome)) = next else { break returned };
            self.js(self.reply(outcome).and_then(|reply| settle.call::<_, ()>((ticket, reply))))?;
        };
        self.js(method("finish")?.call::<_, ()>(()))?;
        if self.host.calls_out() > 0 {
            let calls = count(self.host.calls_out(), "call");
            self.host.write(Output::Log {
                level: "warn".into(),
                message: format!("cancelled {calls} that the script did not wait for"),
            });
        }
        let stuck = || Error::new(Kind::Script, "the script waits for a promise that nothing will settle");
        returned.map(|json| json.map(Returned)).ok_or_else(stuck)
    }

    fn eval(&self, name: &str, code: &str) -> rquickjs::Result<Function<'js>> {
        let mut options = EvalOptions::default();
        options.filename = Some(name.to_owned());
        self.ctx.eval_with_options(code, options)
    }

    /// The `host` of prelude.js.
    fn bindings(&self) -> rquickjs::Result<Object<'js>> {
        let object = Object::new(self.ctx.clone())?;
        macro_rules! bind {
            ($name:literal, $host:ident, $function:expr) => {{
                let $host = self.host.clone();
                object.set($name, Function::new(self.ctx.clone(), $function)?)?;
            }};
        }
        bind!("call", host, move |ticket: Ticket, tool: String, args: String| host.call(ticket, tool, args));
        bind!("setTimer", host, move |ticket: Ticket, ms: f64| host
            .set_timer(ticket, Duration::from_micros((ms * 1e3) as u64)));
        bind!("clearTimer", host, move |ticket: Ticket| host.clear_timer(ticket));
        bind!("functions", host, move |ctx: Ctx<'js>, namespace: String| {
            host.functions(namespace).map_err(|error| Exception::throw_message(&ctx, &error.message))
        });
        bind!("session", host, move |ctx: Ctx<'js>, verb: String, value: String, id: Option<String>| {
            host.session(&verb, value, id).map_err(|error| Exception::throw_message(&ctx, &error.to_string()))
        });
        object.set("sessionId", &self.host.session)?;
        bind!("write", host, move |channel: String, text: String| {
            host.write(match channel.as_str() {
                "stdout" => Output::Stdout(text),
                "stderr" => Output::Stderr(text),
                "emit" => Output::Emit(Returned(text)),
                _ => Output::Log { level: channel, message: text },
            });
        });
        Ok(object)
    }

    /// The `Reply` of prelude.js.
    fn reply(&self, outcome: Outcome) -> rquickjs::Result<Object<'js>> {
        let reply = Object::new(self.ctx.clone())?;
        let error = match outcome {
            Outcome::Timer => None,
            Outcome::Call(Err(error)) => Some(error),
            Outcome::Call(Ok(raw)) => {
                reply.set("envelope", raw.get())?;
                reply.set("hasLongDigits", has_long_digits(raw.get()))?;
                let result = ToolResult::new(&raw);
                let failure = result.failure();
                if failure.is_none() {
                    reply.set("value", &*result.unwrapped().json())?;
                }
                failure.map(|message| Error::new(Kind::Tool, message))
            }
        };
        reply.set("error", error.map(|error| serde_json::to_string(&error).expect("only strings")))?;
        Ok(reply)
    }

    fn js<T>(&self, outcome: rquickjs::Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            rquickjs::Error::Exception => self.thrown(&self.ctx.catch()),
            other => Error::new(Kind::Script, other.to_string()),
        })
    }

    fn thrown(&self, thrown: &Value<'js>) -> Error {
        // A string with half a surrogate pair cannot become a Rust one as it is.
        let read = self.eval("prelude", "(value, key) => value?.[key]?.toWellFormed?.()").ok();
        let field = |name: &str| read.as_ref()?.call::<_, String>((thrown.clone(), name)).ok();
        let Some(message) = field("message") else {
            let json = self.ctx.json_stringify(thrown).ok().flatten().and_then(|json| json.to_string().ok());
            return Error::new(
                Kind::Script,
                format!("the script threw {}", json.as_deref().unwrap_or("a value that is no Error")),
            );
        };
        let (name, trace) = (
            field("name").unwrap_or_else(|| "Error".into()),
            self.script.trace(&field("stack").unwrap_or_default()),
        );
        let tool = field("tool")
            .filter(|_| field("kind").as_deref() == Some("tool"))
            .map(|tool| format!("{tool}: "))
            .unwrap_or_default();
        let error = Error {
            kind: Kind::Script,
            message: format!("{name}: {tool}{message}{trace}"),
            hint: field("hint"),
        };
        match message.strip_suffix(" is not defined").filter(|_| name == "ReferenceError") {
            Some(missing) => error.suggest(
                &nearest(missing, self.namespaces.iter().map(String::as_str)),
                "a script has the language, `tools` and the namespaces of `mcpx ls`, and no Node or web API",
            ),
            None => match message
                .strip_suffix(" is not initialized")
                .filter(|name| self.namespaces.iter().any(|known| known == name))
            {
                Some(shadowed) => error
                    .hint(format!("your variable hides the namespace; rename it, or write tools.{shadowed}")),
                None => error,
            },
        }
    }
}

/// Whether the JSON may hold an integer that a double cannot: parsing for those is slower.
fn has_long_digits(json: &str) -> bool {
    json.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16)
}

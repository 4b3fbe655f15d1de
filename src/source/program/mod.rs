//! A command-line program as a source: each call runs it once, in the caller's directory, with no shell.

mod argv;
mod endpoint;
#[cfg(test)]
mod fuzz;
mod listing;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

pub use self::endpoint::ProgramEndpoint;
use super::tracer::traced_start;
use super::{CommandLine, Context, Definition, Request, Source, base_environment, reply};
use crate::blocking;
use crate::catalog::Listing;
use crate::config::adapter::Adapter;
use crate::config::secret::mask_args;
use crate::display::{clip, quoted};
use crate::error::{Error, Kind, Result};
use crate::json_size;
use crate::process::{self, Captured, ProcessSpec};

const MAX_OUTPUT: usize = 16 << 20;
/// How much of stdout and of stderr a failure shows.
const MAX_SHOWN: usize = 4000;

#[derive(Clone)]
struct Program {
    definition: Arc<Definition>,
    adapter: Arc<Adapter>,
    command_line: CommandLine,
    stopped: CancellationToken,
}

impl Program {
    async fn run(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let (Request::Tool { name, args, .. }, Some(requester)) = (request, &context.requester) else {
            return Err(Error::new(Kind::NotFound, "an adapter has only tools"));
        };
        let size = args.unparsed_size();
        let adapter = self.adapter.clone();
        let prepare = move || argv::Run::new(&adapter, &name, &args.into_value()?);
        let run = context.with_deadline(blocking::run(blocking::releasing_memory(size, prepare))).await??;
        let caller = &requester.caller;
        // A sandbox lets the program read its own script. The call's words come later, so they cannot name one.
        let spec = self.command_line.clone().prepare(&self.definition, base_environment(&caller.env));
        let spec = context.with_deadline(spec).await??.args(&run.words).dir(&caller.cwd).umask(caller.umask);
        let spec = spec.envs(context.trace_context().map(|(name, value)| (name.to_uppercase(), value)));
        if let Some(tracer) = &context.tracer {
            let words =
                [&self.command_line.command].into_iter().chain(&self.command_line.args).chain(&run.words);
            let words = mask_args(&words.cloned().collect::<Vec<_>>());
            tracer.sent(&words.iter().map(quoted).collect::<Vec<_>>().join(" "));
        }
        let running = process::capture(&spec, run.input.as_bytes(), MAX_OUTPUT);
        let outcome = context.with_deadline(self.stopped.run_until_cancelled(running)).await?;
        let done =
            outcome.ok_or_else(|| Error::failed("it was stopped during the call, which may have run"))?;
        let done = done.map_err(|cause| {
            process::check_free_descriptors(process::DESCRIPTORS_TO_SPAWN)
                .err()
                .unwrap_or_else(|| Error::file("run", &spec.program, cause))
        })?;
        if let Some(tracer) = &context.tracer {
            let ending = done.failure().unwrap_or_else(|| "succeeded".into());
            tracer.received(&format!("{ending}: {}", traced_start(&done.stdout)));
        }
        let program = self.clone();
        Ok(blocking::run_if_large(done.stdout.len(), move || program.result(done, &spec, run.is_json)).await)
    }

    fn result(&self, done: Captured, spec: &ProcessSpec, is_json: bool) -> Box<RawValue> {
        let name = self.command_line.command.rsplit('/').next().unwrap_or_default();
        // Redact before clipping, since a secret that was cut in two would not be found.
        let shown = |bytes: &[u8]| {
            clip(self.definition.secrets.redact(&String::from_utf8_lossy(bytes)).trim(), MAX_SHOWN)
        };
        if done.is_cut {
            return reply::failure(&format!(
                "{name} was ended for printing more than the limit of 16 MiB; ask it for less"
            ));
        }
        if let Some(ending) = done.failure() {
            let streams = [("stderr", shown(&done.stderr)), ("stdout", shown(&done.stdout))];
            let said = streams
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(stream, text)| format!("\n{stream}: {text}"));
            let mut message = format!("{name} {ending}{}", said.collect::<String>());
            if let Some(note) = spec.sandbox_note(&streams[0].1) {
                message += &format!("\n{note}");
            }
            return reply::failure(&message);
        }
        // Output with too many values to parse is passed on as text.
        if is_json && json_size::check("its output", &done.stdout).is_ok() {
            return match serde_json::Deserializer::from_slice(&done.stdout)
                .into_iter()
                .collect::<Result<Vec<Value>, _>>()
            {
                Ok(mut values) if values.len() == 1 => reply::structured(values.remove(0)),
                Ok(values) => reply::structured(values.into()),
                Err(cause) => reply::failure(&format!(
                    "{name} ran, and printed what is not JSON ({cause}): {}",
                    shown(&done.stdout)
                )),
            };
        }
        match &*String::from_utf8_lossy(&done.stdout) {
            // Many programs report what they did on stderr alone.
            "" => reply::text(&shown(&done.stderr)),
            // A few invalid bytes, as from a Latin-1 file, do not make the whole output binary.
            text if !text.contains('\0') && text.matches('\u{fffd}').count() * 10 <= text.len() => {
                reply::text(text)
            }
            _ => reply::binary("file:///stdout", "application/octet-stream", &done.stdout),
        }
    }
}

impl Source for Program {
    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        ready(Ok(listing::of(&self.adapter))).boxed()
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        self.run(request, context).boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.stopped.cancel();
        ready(()).boxed()
    }
}

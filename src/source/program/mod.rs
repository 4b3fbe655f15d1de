//! A command-line program as a source: each call runs it once, in the caller's directory, with no shell.

mod argv;
#[cfg(test)]
mod fuzz;
mod listing;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{Context, Facts, Request, Source, reply};
use crate::catalog::Listing;
use crate::config::Env;
use crate::config::adapter::Adapter;
use crate::display::clip;
use crate::error::{Error, Kind, Result};
use crate::process::{self, Captured};
use crate::resolve::{Definition, base_environment};

const MAX_OUTPUT: usize = 16 << 20;
/// Of each stream, in a failure.
const MAX_SHOWN: usize = 4000;

pub struct Program {
    pub definition: Arc<Definition>,
    pub adapter: Arc<Adapter>,
    pub command: String,
    pub args: Vec<String>,
    pub env: Env,
    /// What a relative `command` is relative to.
    pub dir: PathBuf,
    pub stopped: CancellationToken,
}

impl Program {
    async fn run(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let (Request::Tool { name, args, .. }, Some(audience)) = (request, &context.audience) else {
            return Err(Error::new(Kind::NotFound, "an adapter has only tools"));
        };
        let run = argv::Run::new(&self.adapter, &name, &args)?;
        let mut env = base_environment(&audience.caller.env);
        env.extend(self.env.iter());
        let program = process::find_runnable(&self.command, env.get("PATH"), &self.dir)?;
        let mut command = Command::new(&program);
        command
            .args(&self.args)
            .args(&run.words)
            .env_clear()
            .envs(env.iter())
            .current_dir(&audience.caller.cwd);
        let running = process::capture(&mut command, run.input.as_bytes(), MAX_OUTPUT);
        let outcome = context.bound(self.stopped.run_until_cancelled(running)).await?;
        let done =
            outcome.ok_or_else(|| Error::failed("it was stopped during the call, which may have run"))?;
        Ok(self.result(done.map_err(|cause| Error::file("run", &program, cause))?, run.is_json))
    }

    fn result(&self, done: Captured, is_json: bool) -> Box<RawValue> {
        let name = self.command.rsplit('/').next().unwrap_or_default();
        // A secret has to be whole when it is looked for, so it is struck out before anything is cut.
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
            return reply::failure(&format!("{name} {ending}{}", said.collect::<String>()));
        }
        if is_json {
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
            // One match in a Latin-1 file must not hide all the others.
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

    fn facts(&self) -> Facts {
        Facts::default()
    }
}

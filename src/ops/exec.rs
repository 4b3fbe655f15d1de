//! Runs a script for an MCP host or a remote caller. The script runs in a child process, `mcpx relay`,
//! so that a crash cannot harm the daemon.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;

use super::{RequestContext, Run};
use crate::api::script::{Exec, RelayRequest, Report};
use crate::api::{Caller, Notice};
use crate::blocking;
use crate::config::choices::Permissions;
use crate::config::{Inputs, settings};
use crate::error::{Error, Result};
use crate::process::{Group, ProcessSpec};
use crate::service::program;

impl Run for Exec {
    async fn run(mut self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let configured = ctx.servers().await?.settings.effective(&settings::EXEC_PERMISSIONS);
        // With any more than this, a guest's script could read the main token, or leave its limits in another way.
        let allowed = if ctx.caller.guest.is_some() { Permissions::Strict } else { configured };
        let requested = *self.choices.permissions.get_or_insert(allowed);
        if requested.within(allowed) != requested {
            let hint = match ctx.caller.guest {
                Some(_) => "run it with --local",
                None => "run it with --local, or raise exec.permissions in that daemon's config",
            };
            return Err(Error::usage(format!(
                "on the daemon's side, a script's permissions are at most {allowed}"
            ))
            .hint(hint));
        }
        ctx.run_with_questions("the script".into(), async move |ctx| ctx.run_script_in_child(self).await)
            .await
    }
}

impl RequestContext {
    async fn run_script_in_child(&self, exec: Exec) -> Result<Box<RawValue>> {
        let mcpx = program::stable_path(&Inputs::new(&self.core.resolver.daemon.env))?;
        let relay = ProcessSpec::new(mcpx, &self.caller.env)
            .arg("relay")
            .dir(&self.caller.cwd)
            .umask(self.caller.umask)
            .env("MCPX_STATE_DIR", &self.core.state);
        let relay = match &self.core.socket {
            Some(socket) => relay.env("MCPX_DAEMON_ENDPOINT", format!("unix:{}", socket.display())),
            None => relay.env_remove("MCPX_DAEMON_ENDPOINT").arg("--no-daemon"),
        };
        let (_group, mut pipes) = Group::spawn(&relay)
            .map_err(|cause| Error::failed(format!("cannot start the script: {cause}")))?;
        let script = Some(exec.name.clone().unwrap_or_else(|| "mcpx_exec".into()));
        let caller =
            Caller { invocation: Some(self.invocation.id.clone()), script, ..Caller::clone(&self.caller) };
        send_line(&mut pipes.stdin, &RelayRequest { caller, exec }).await;
        tokio::spawn(async move { tokio::io::copy(&mut pipes.stderr, &mut tokio::io::sink()).await });
        let mut reports = BufReader::new(pipes.stdout).lines();
        while let Some(Ok(Some(line))) = self.cancel.run_until_cancelled(reports.next_line()).await {
            let report = blocking::run_if_large(line.len(), move || serde_json::from_str(&line))
                .await
                .map_err(|cause| Error::failed(format!("cannot understand the script's process: {cause}")))?;
            match report {
                Report::Output(output) => drop(self.notices.send(Notice::Script { output }).await),
                Report::Warning(message) => self.warn(message).await,
                Report::Notice(notice) => drop(self.notices.send(notice).await),
                Report::Question(awaiting) => {
                    let private = awaiting
                        .private
                        .ok_or_else(|| Error::failed("the script's question has no content"))?;
                    let answers = self.ask_caller(private.questions, private.is_confirmation).await.ok();
                    send_line(&mut pipes.stdin, &answers).await;
                }
                Report::Ending(ending) => {
                    let serialize =
                        move || Ok(to_raw_value(&ending?).expect("an `Ending` always serializes"));
                    return blocking::run(serialize).await;
                }
            }
        }
        Err(Error::failed("the script's process ended without a result"))
    }
}

/// Writes one line of JSON. A write fails only if the child has exited, which the end of its stdout also shows.
async fn send_line(stdin: &mut ChildStdin, value: &impl Serialize) {
    let line = serde_json::to_string(value).unwrap_or_default() + "\n";
    let _ = stdin.write_all(line.as_bytes()).await;
}

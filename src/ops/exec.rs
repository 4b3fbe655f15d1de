//! Runs a script for a host or a remote caller, in a child `mcpx`.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};

use super::{RequestContext, Run};
use crate::api::script::{Assignment, Exec, Report};
use crate::api::{Caller, Notice};
use crate::config::{Inputs, settings};
use crate::error::{Error, Result};
use crate::process::Group;
use crate::service::program;

impl Run for Exec {
    async fn run(mut self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let allowed = ctx.servers().await?.settings.effective(&settings::EXEC_PERMISSIONS);
        let asked = *self.choices.permissions.get_or_insert(allowed);
        if asked.within(allowed) != asked {
            return Err(Error::usage(format!(
                "on the daemon's side, a script's permissions are at most {allowed}"
            ))
            .hint("run it with --local, or raise exec.permissions in that daemon's config"));
        }
        ctx.run_with_questions("the script".into(), async move |ctx| ctx.delegate(self).await).await
    }
}

impl RequestContext {
    async fn delegate(&self, exec: Exec) -> Result<Box<RawValue>> {
        let mut command = Command::new(program::stable_path(&Inputs::new(&self.core.resolver.daemon.env))?);
        command
            .arg("relay")
            .current_dir(&self.caller.cwd)
            .env_clear()
            .envs(self.caller.env.iter())
            .env("MCPX_STATE_DIR", &self.core.state);
        match &self.core.socket {
            Some(socket) => command.env("MCPX_DAEMON_ENDPOINT", format!("unix:{}", socket.display())),
            None => command.env_remove("MCPX_DAEMON_ENDPOINT").arg("--no-daemon"),
        };
        let (_group, mut pipes) = Group::spawn(&mut command)
            .map_err(|cause| Error::failed(format!("cannot start the script: {cause}")))?;
        let caller = Caller { invocation: Some(self.invocation.id.clone()), ..Caller::clone(&self.caller) };
        tell(&mut pipes.stdin, &Assignment { caller, exec }).await;
        tokio::spawn(async move { tokio::io::copy(&mut pipes.stderr, &mut tokio::io::sink()).await });
        let mut reports = BufReader::new(pipes.stdout).lines();
        while let Some(Ok(Some(line))) = self.cancel.run_until_cancelled(reports.next_line()).await {
            match serde_json::from_str(&line)
                .map_err(|cause| Error::failed(format!("cannot understand the script's process: {cause}")))?
            {
                Report::Output(output) => drop(self.notices.send(Notice::Script { output }).await),
                Report::Warning(message) => self.warn(message).await,
                Report::Question(awaiting) => {
                    let private = awaiting
                        .private
                        .ok_or_else(|| Error::failed("the script's question has no content"))?;
                    tell(&mut pipes.stdin, &self.put(private.questions, private.is_confirmation).await.ok())
                        .await;
                }
                Report::Ending(ending) => return Ok(to_raw_value(&ending?).expect("only strings")),
            }
        }
        Err(Error::failed("the script's process ended without a result"))
    }
}

/// A child that has gone says so by the end of its output.
async fn tell(stdin: &mut ChildStdin, value: &impl Serialize) {
    let _ = stdin.write_all((serde_json::to_string(value).unwrap_or_default() + "\n").as_bytes()).await;
}

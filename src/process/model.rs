//! A model, as any program that reads a prompt on stdin and prints an answer.

use std::path::Path;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::group::Pipes;
use super::{Group, find_runnable};
use crate::catalog::text::{clip, one_line};
use crate::config::settings::{self, Layer};
use crate::config::{Env, Span};
use crate::error::{Error, Kind, Result};

const LONGEST_ANSWER: u64 = 4 << 20;

pub struct Model {
    command: Vec<String>,
    timeout: Span,
}

impl Model {
    /// The one that `prompt.command` names.
    pub fn of(set: &Layer) -> Option<Self> {
        let command = set.get(&settings::PROMPT_COMMAND).filter(|command| !command.is_empty())?;
        Some(Self { command, timeout: set.effective(&settings::PROMPT_TIMEOUT) })
    }

    pub fn name(&self) -> &str {
        &self.command[0]
    }

    pub async fn ask(&self, prompt: &str, env: &Env, dir: &Path) -> Result<String> {
        let failed = |cause: String| Error::failed(format!("prompt.command: {} {cause}", self.name()));
        let program = find_runnable(self.name(), env.get("PATH"), dir)
            .map_err(|error| error.about("prompt.command"))?;
        let spawned = Group::spawn(
            Command::new(program).args(&self.command[1..]).env_clear().envs(env.iter()).current_dir(dir),
        );
        let (group, Pipes { mut stdin, stdout, stderr }) =
            spawned.map_err(|cause| failed(format!("cannot be run: {cause}")))?;
        // A program may answer without reading it all.
        let asking = async move { drop(stdin.write_all(prompt.as_bytes()).await) };
        let talk = async { tokio::join!(asking, text(stdout), text(stderr), group.exited()) };
        match tokio::time::timeout(self.timeout.limit(), talk).await {
            Ok((_, answer, _, Some(status))) if status.success() && !answer.trim().is_empty() => Ok(answer),
            Ok((_, answer, complaint, status)) => {
                let ending = status
                    .filter(|status| !status.success())
                    .map_or("printed nothing".into(), |status| format!("ended with {status}"));
                Err(failed(
                    format!("{ending} {}", clip(&one_line(&(complaint + &answer)), 300)).trim_end().into(),
                ))
            }
            Err(_) => {
                let error = failed(format!("did not answer within {}", self.timeout));
                Err(Error { kind: Kind::Timeout, ..error.hint("allow longer with prompt.timeout") })
            }
        }
    }
}

async fn text(pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = pipe.take(LONGEST_ANSWER).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

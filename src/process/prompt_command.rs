//! A model, as any program that reads a prompt on stdin and prints an answer.

use std::path::Path;

use tokio::process::Command;

use super::{capture, find_runnable};
use crate::config::settings::{self, Layer};
use crate::config::{Env, Span};
use crate::display::{clip, one_line};
use crate::error::{Error, Kind, Result};

const MAX_ANSWER: usize = 4 << 20;

pub struct PromptCommand {
    command: Vec<String>,
    timeout: Span,
}

impl PromptCommand {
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
        let mut command = Command::new(program);
        command.args(&self.command[1..]).env_clear().envs(env.iter()).current_dir(dir);
        match tokio::time::timeout(self.timeout.limit(), capture(&mut command, prompt.as_bytes(), MAX_ANSWER))
            .await
        {
            Ok(Err(cause)) => Err(failed(format!("cannot be run: {cause}"))),
            Ok(Ok(done)) => {
                let answer = String::from_utf8_lossy(&done.stdout);
                let ending = done.failure().filter(|_| !done.is_cut);
                let Some(ending) = ending.or(answer.trim().is_empty().then(|| "printed nothing".into()))
                else {
                    return Ok(answer.into_owned());
                };
                let words = one_line(&(String::from_utf8_lossy(&done.stderr) + answer));
                Err(failed(format!("{ending} {}", clip(&words, 300)).trim_end().into()))
            }
            Err(_) => {
                let error = failed(format!("did not answer within {}", self.timeout));
                Err(Error { kind: Kind::Timeout, ..error.hint("allow longer with prompt.timeout") })
            }
        }
    }
}

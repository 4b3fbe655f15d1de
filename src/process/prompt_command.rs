//! Runs the setting `prompt.command`: a program that reads a prompt on stdin, and prints a model's answer.

use std::path::Path;

use super::{ProcessSpec, capture, find_runnable};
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
    /// `None` if `prompt.command` is not set.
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
        let spec = ProcessSpec::new(program, env).args(&self.command[1..]).dir(dir);
        match tokio::time::timeout(self.timeout.limit(), capture(&spec, prompt.as_bytes(), MAX_ANSWER)).await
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

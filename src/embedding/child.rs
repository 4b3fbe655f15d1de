//! Talks to `mcpx-embed`, which turns one text at a time into a vector.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::model::{ModelFiles, TOKENIZER};
use crate::config::Env;
use crate::display::{clip, one_line};
use crate::error::{Error, Kind, Result};
use crate::process::{Group, ProcessSpec, path_beside_this_binary};

const PROGRAM: &str = "mcpx-embed";
/// The first text also waits for the model to load.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The model reads less than this, so more would only cost time.
const MAX_TEXT_CHARS: usize = 1000;
const MAX_ERROR_BYTES: u64 = 500;

pub struct Embedding {
    pub vector: Vec<f32>,
    /// False for a text in a script that the model does not know. All such texts look alike to it.
    pub is_understood: bool,
}

pub struct Child {
    folder: PathBuf,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    stderr: ChildStderr,
    _group: Group,
}

impl Child {
    pub fn start(files: &ModelFiles) -> Result<Self> {
        let path = path_beside_this_binary(PROGRAM)?;
        let args = [files.weights, TOKENIZER].map(|name| files.folder.join(name));
        let (group, pipes) =
            Group::spawn(&ProcessSpec::new(&path, &Env::default()).args(args)).map_err(|cause| {
                Error::new(Kind::MissingProgram, format!("cannot run {}: {cause}", path.display()))
                    .hint("install mcpx again, with all of its programs in one directory")
            })?;
        Ok(Self {
            folder: files.folder.clone(),
            stdin: pipes.stdin,
            stdout: BufReader::new(pipes.stdout),
            stderr: pipes.stderr,
            _group: group,
        })
    }

    /// After an error, or if this future is dropped, the child cannot be used again.
    pub async fn embed(&mut self, text: &str) -> Result<Embedding> {
        let embed = async {
            match self.exchange(text).await {
                Ok(embedding) if embedding.vector.iter().all(|value| value.is_finite()) => Ok(embedding),
                Ok(_) => Err(Error::failed("the model gives values that are not numbers")),
                Err(_) => Err(self.exit_error().await),
            }
        };
        let too_slow = || Error::failed(format!("the model gave no answer in {} s", TIMEOUT.as_secs()));
        timeout(TIMEOUT, embed).await.unwrap_or_else(|_| Err(too_slow()))
    }

    async fn exchange(&mut self, text: &str) -> io::Result<Embedding> {
        let line = one_line(&clip(text, MAX_TEXT_CHARS)) + "\n";
        self.stdin.write_all(line.as_bytes()).await?;
        let is_understood = self.stdout.read_u8().await? == 1;
        let dimensions = self.stdout.read_u32_le().await?;
        let mut bytes = vec![0; dimensions as usize * 4];
        self.stdout.read_exact(&mut bytes).await?;
        let vector = bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        Ok(Embedding { vector, is_understood })
    }

    async fn exit_error(&mut self) -> Error {
        let mut output = Vec::new();
        let _ = (&mut self.stderr).take(MAX_ERROR_BYTES).read_to_end(&mut output).await;
        match one_line(&String::from_utf8_lossy(&output)) {
            cause if cause.is_empty() => Error::failed(format!("{PROGRAM} was ended")).hint("try again"),
            cause => Error::failed(format!("the model does not run: {}: {cause}", self.folder.display())),
        }
    }
}

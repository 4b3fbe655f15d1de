//! The channel between a script's process and mcpx: three named pipes in a directory that only the user can
//! open.
//!
//! The script writes lines of the form `ID REQUEST` to `requests`. The id 0 marks a synchronous request,
//! whose reply goes to `answers`. All other replies go to `replies`, in the order in which they are ready. An
//! empty request closes `replies`.
//!
//! Named pipes are the only transport that deno, bun, node and Python can all use both synchronously and
//! asynchronously.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

use nix::sys::stat::Mode;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::api::REQUEST_LIMIT;
use crate::error::{Error, Result};
use crate::script::requests::{Reply, RequestId};

pub struct Channel {
    requests: mpsc::Receiver<String>,
    answers: Sender<Vec<u8>>,
    replies: Option<Sender<Vec<u8>>>,
}

#[derive(Serialize)]
struct ReplyLine {
    id: RequestId,
    #[serde(flatten)]
    reply: Reply,
}

impl Channel {
    pub fn open(dir: &Path) -> Result<Self> {
        let pipe = |name: &str| -> Result<PathBuf> {
            let path = dir.join(name);
            nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)
                .map_err(|cause| Error::file("create", &path, cause))?;
            Ok(path)
        };
        let path = pipe("requests")?;
        let (sender, requests) = mpsc::channel(16);
        // Each pipe has a thread, because opening a pipe blocks until its other end is open, and because
        // polling a named pipe is unreliable on macOS.
        std::thread::spawn(move || -> Option<()> {
            let mut file = BufReader::new(File::open(path).ok()?);
            loop {
                let mut line = String::new();
                let length = (&mut file).take(2 * REQUEST_LIMIT as u64).read_line(&mut line).ok()?;
                if length == 0 {
                    return None;
                }
                // Skip the rest of a request that is too long. Its first part is then rejected as invalid
                // JSON.
                if !line.ends_with('\n') {
                    file.skip_until(b'\n').ok()?;
                }
                sender.blocking_send(line).ok()?;
            }
        });
        Ok(Self {
            requests,
            answers: spawn_writer(pipe("answers")?),
            replies: Some(spawn_writer(pipe("replies")?)),
        })
    }

    pub async fn next(&mut self) -> Option<(RequestId, String)> {
        loop {
            match self.requests.recv().await?.trim_end().split_once(' ') {
                Some((id, request)) => return Some((id.parse().ok()?, request.to_owned())),
                None => self.replies = None,
            }
        }
    }

    pub fn reply(&self, id: RequestId, reply: Reply) {
        let mut line = serde_json::to_vec(&ReplyLine { id, reply }).expect("only strings");
        line.push(b'\n');
        let pipe = if id == 0 { Some(&self.answers) } else { self.replies.as_ref() };
        if let Some(pipe) = pipe {
            let _ = pipe.send(line);
        }
    }
}

fn spawn_writer(path: PathBuf) -> Sender<Vec<u8>> {
    let (sender, lines) = channel::<Vec<u8>>();
    std::thread::spawn(move || {
        let mut file = File::options().write(true).open(path)?;
        lines.iter().try_for_each(|line| file.write_all(&line))
    });
    sender
}

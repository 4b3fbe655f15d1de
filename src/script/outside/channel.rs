//! The private way between one run and mcpx: three named pipes in a directory that only the user can enter.
//!
//! The script writes `TICKET REQUEST` lines to `requests`. The reply to ticket 0 goes to `answers`,
//! which it waits on, and the others to `replies` as they come. An empty request closes `replies`.
//! Pipes are the one thing that deno, bun, node and Python can all use both blocking and not.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

use nix::sys::stat::Mode;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::api::REQUEST_LIMIT;
use crate::error::{Error, Result};
use crate::script::host::{Reply, Ticket};

pub struct Channel {
    requests: mpsc::Receiver<String>,
    answers: Sender<Vec<u8>>,
    replies: Option<Sender<Vec<u8>>>,
}

#[derive(Serialize)]
struct Numbered {
    ticket: Ticket,
    #[serde(flatten)]
    reply: Reply,
}

impl Channel {
    pub fn open(dir: &Path) -> Result<Self> {
        let pipe = |name: &str| {
            let path = dir.join(name);
            nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)
                .map_err(|cause| Error::file("create", &path, cause))
                .map(|()| path)
        };
        let path = pipe("requests")?;
        let (sender, requests) = mpsc::channel(16);
        // Opening a pipe waits for its other end, and macOS cannot poll one well. So each has a thread.
        std::thread::spawn(move || -> Option<()> {
            let mut file = BufReader::new(File::open(path).ok()?);
            loop {
                let mut line = String::new();
                (&mut file)
                    .take(2 * REQUEST_LIMIT as u64)
                    .read_line(&mut line)
                    .ok()
                    .filter(|length| *length > 0)?;
                // The start of an overlong request is refused, as no JSON.
                if !line.ends_with('\n') {
                    file.skip_until(b'\n').ok()?;
                }
                sender.blocking_send(line).ok()?;
            }
        });
        Ok(Self { requests, answers: writer(pipe("answers")?), replies: Some(writer(pipe("replies")?)) })
    }

    pub async fn next(&mut self) -> Option<(Ticket, String)> {
        loop {
            match self.requests.recv().await?.trim_end().split_once(' ') {
                Some((ticket, request)) => return Some((ticket.parse().ok()?, request.to_owned())),
                None => self.replies = None,
            }
        }
    }

    pub fn reply(&self, ticket: Ticket, reply: Reply) {
        let mut line = serde_json::to_vec(&Numbered { ticket, reply }).expect("only strings");
        line.push(b'\n');
        let _ =
            if ticket == 0 { Some(&self.answers) } else { self.replies.as_ref() }.map(|pipe| pipe.send(line));
    }
}

fn writer(path: PathBuf) -> Sender<Vec<u8>> {
    let (sender, lines) = channel::<Vec<u8>>();
    std::thread::spawn(move || {
        let mut file = File::options().write(true).open(path)?;
        lines.iter().try_for_each(|line| file.write_all(&line))
    });
    sender
}

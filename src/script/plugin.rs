//! A plugin's own process: the script that serves the plugin, and its link to the daemon.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, oneshot};

use super::program::{PLUGIN_ENTRY, Program};
use super::source::{Language, Source};
use crate::api::plugin::{FromPlugin, ToPlugin, line};
use crate::config::choices::Permissions;
use crate::error::{Error, Result};

/// The script that imports the plugin at `path`, and serves it.
pub fn entry(path: &Path) -> Result<Source> {
    let plugin = Source::file(path, Path::new(""))?;
    let (Some(file), Language::TypeScript) = (&plugin.path, plugin.language) else {
        return Err(Error::config(format!("{} is not a TypeScript file", path.display())));
    };
    let specifier = serde_json::Value::from(file.to_string_lossy());
    let text = format!(
        "import * as plugin from {specifier};\n{}\nexport default (link) => serve(plugin, link);\n",
        include_str!("plugin.js")
    );
    Ok(Source { name: PLUGIN_ENTRY.into(), path: Some(plugin.dir.join(PLUGIN_ENTRY)), text, ..plugin })
}

/// The plugin's file, and the files that it imports. This fails if any of them does not compile.
pub fn sources(path: &Path, permissions: Permissions) -> Result<Vec<Source>> {
    let program = Program::load(&entry(path)?, None, permissions, false)?;
    Ok(program.modules.into_iter().skip(1).map(|module| module.source).collect())
}

type Outcome = Result<Box<RawValue>>;

pub struct Link {
    from_daemon: Mutex<BufReader<pipe::Receiver>>,
    to_daemon: RefCell<File>,
    /// The plugin's tool calls that have no answer yet.
    calls: RefCell<HashMap<u64, oneshot::Sender<Outcome>>>,
    last_call: Cell<u64>,
}

impl Link {
    /// Call this inside a runtime.
    pub fn new(from_daemon: File, to_daemon: File) -> io::Result<Self> {
        Ok(Self {
            from_daemon: Mutex::new(BufReader::new(pipe::Receiver::from_file(from_daemon)?)),
            to_daemon: to_daemon.into(),
            calls: Default::default(),
            last_call: 0.into(),
        })
    }

    /// Returns `None` when the daemon has gone. The script is always waiting for this, so it also passes on the
    /// answers to the plugin's calls.
    pub(super) async fn next_job(&self) -> Option<Box<RawValue>> {
        let mut from_daemon = self.from_daemon.lock().await;
        loop {
            let mut line = String::new();
            from_daemon.read_line(&mut line).await.ok()?;
            match serde_json::from_str(&line).ok()? {
                ToPlugin::Job(job) => return Some(job),
                ToPlugin::Answer { id, outcome } => {
                    let waiting = self.calls.borrow_mut().remove(&id);
                    waiting.map(|waiting| waiting.send(outcome));
                }
            }
        }
    }

    pub(super) fn finish(&self, job: u64, outcome: Outcome) {
        self.send(&FromPlugin::Done { job, outcome });
    }

    pub(super) async fn call(&self, job: u64, tool: String, args: Box<RawValue>) -> Outcome {
        let id = self.last_call.replace(self.last_call.get() + 1);
        let (sender, answer) = oneshot::channel();
        self.calls.borrow_mut().insert(id, sender);
        self.send(&FromPlugin::Call { job, id, tool, args });
        answer.await.unwrap_or_else(|_| Err(Error::cancelled()))
    }

    /// A write fails only if the daemon has gone, which `next_job` then shows.
    fn send(&self, message: &FromPlugin) {
        let _ = self.to_daemon.borrow_mut().write_all(&line(message));
    }
}

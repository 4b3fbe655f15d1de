//! A plugin as a source. Its process is `mcpx relay --plugin`, and `api/plugin.rs` has their messages.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::child::{Child, Program};
use super::{
    CommandLine, Context, Endpoint, Expansion, Request, Source, SourceInfo, StartFuture, StartOptions, reply,
};
use crate::api::operations::Call;
use crate::api::plugin::{self, Exports, FromPlugin, Hook, Job, ToPlugin, Work};
use crate::api::{ANONYMOUS, REQUEST_LIMIT};
use crate::blocking;
use crate::catalog::Listing;
use crate::config::Env;
use crate::config::plugin::Plugin;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::process::path_beside_this_binary;
use crate::service::program::FULL_PROGRAM;

pub struct PluginEndpoint {
    plugin: Plugin,
    command_line: CommandLine,
}

impl PluginEndpoint {
    pub fn new(plugin: &Plugin, expansion: &mut Expansion) -> Result<Self> {
        let script = Path::new(&plugin.script);
        let dir = expansion.scope_dir.unwrap_or(expansion.file_dir).to_owned();
        let mut command_line = CommandLine::new("", &[], &[], dir, expansion)?;
        command_line.command = path_beside_this_binary(FULL_PROGRAM)?.display().to_string();
        let permissions = plugin.permissions.to_string();
        command_line.args =
            ["relay", "--plugin", &plugin.script, "--permissions", &permissions].map(Into::into).into();
        command_line
            .folders
            .program
            .extend(script.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned())));
        Ok(Self { plugin: plugin.clone(), command_line })
    }
}

impl Endpoint for PluginEndpoint {
    fn identity(&self, _: Option<&Path>) -> serde_json::Result<Value> {
        Ok(
            json!({"Plugin": [serde_json::to_value(&self.plugin)?, serde_json::to_value(&self.command_line.env)?]}),
        )
    }

    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        Box::pin(async move {
            let program = Program::prepare(self.command_line.clone(), options, context).await?;
            let mut source = RunningPlugin::spawn(&program)?;
            source.hooks = source.exports(context).await?.hooks;
            Ok(Arc::new(source) as _)
        })
    }

    fn describe(&self, _: &Env) -> Result<String> {
        Ok(format!("a plugin, with the permissions {}", self.plugin.permissions))
    }

    fn command_line(&self) -> Option<&CommandLine> {
        Some(&self.command_line)
    }

    fn restart_may_help(&self) -> bool {
        true
    }
}

/// For each job that is not done, where its messages go.
type OpenJobs = Mutex<HashMap<u64, mpsc::UnboundedSender<FromPlugin>>>;

struct RunningPlugin {
    child: Child,
    hooks: Vec<Hook>,
    lines: mpsc::UnboundedSender<Vec<u8>>,
    jobs: Arc<OpenJobs>,
    last_job: AtomicU64,
    /// Cancelled when the process can take no more jobs.
    closed: CancellationToken,
}

/// Removes its job from the open ones when it is dropped.
struct OpenJob<'a>(&'a OpenJobs, u64);

impl Drop for OpenJob<'_> {
    fn drop(&mut self) {
        lock(self.0).remove(&self.1);
    }
}

impl RunningPlugin {
    fn spawn(program: &Program) -> Result<Self> {
        let (child, streams) = Child::spawn(program)?;
        let closed = streams.exited.child_token();
        let (lines, to_write) = mpsc::unbounded_channel();
        let jobs = Arc::<OpenJobs>::default();
        tokio::spawn(closed.clone().run_until_cancelled_owned(write_lines(to_write, streams.stdin)));
        let reading = read_messages(streams.stdout, jobs.clone(), lines.clone(), closed.clone());
        tokio::spawn(closed.clone().run_until_cancelled_owned(reading));
        Ok(Self { child, hooks: Vec::new(), lines, jobs, last_job: 0.into(), closed })
    }

    async fn exports(&self, context: &Context) -> Result<Exports> {
        let reply = self.run(Work::List {}, 0, context).await?;
        serde_json::from_str(reply.get()).map_err(|cause| Error::failed(format!("its exports: {cause}")))
    }

    /// Has the plugin do `work`, which has about `size` bytes, and makes the tool calls that it asks for meanwhile.
    async fn run(&self, work: Work, size: usize, context: &Context) -> Result<Box<RawValue>> {
        let id = self.last_job.fetch_add(1, Ordering::Relaxed);
        let (sender, mut messages) = mpsc::unbounded_channel();
        lock(&self.jobs).insert(id, sender);
        let _open = OpenJob(&self.jobs, id);
        let job = move || ToPlugin::Job(to_raw_value(&Job { id, work }).expect("made of JSON"));
        self.send(size, job).await;
        let mut calls = FuturesUnordered::new();
        let until_done = async {
            loop {
                tokio::select! {
                    biased;
                    Some(message) = messages.recv() => match message {
                        FromPlugin::Done { outcome, .. } => return outcome,
                        FromPlugin::Call { id, tool, args, .. } => calls.push(self.call_for(id, tool, args, context)),
                    },
                    Some(()) = calls.next() => {}
                    () = self.closed.cancelled() => return Err(self.child.exit_error("before it answered").await),
                }
            }
        };
        context.with_deadline(until_done).await?
    }

    async fn call_for(&self, id: u64, tool: String, args: Box<RawValue>, context: &Context) {
        // The plugin gets an answer even if this future is dropped.
        let mut unanswered = Unanswered { lines: &self.lines, id: Some(id) };
        let Some(call_tool) = context.requester.as_ref().and_then(|requester| requester.call_tool.as_ref())
        else {
            return;
        };
        let outcome = call_tool(Call { tool, args: Some(args), ..Call::default() }).await;
        let size = outcome.as_ref().map_or(0, |result| result.get().len());
        self.send(size, move || ToPlugin::Answer { id, outcome }).await;
        unanswered.id = None;
    }

    async fn send(&self, size: usize, message: impl FnOnce() -> ToPlugin + Send + 'static) {
        let _ = self.lines.send(blocking::run_if_large(size, move || plugin::line(&message())).await);
    }

    async fn serve(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        match request {
            Request::Hook { hook, call } => {
                let size =
                    call.args.get().len() + call.result.as_ref().map_or(0, |result| result.get().len());
                let work = if hook == Hook::Before { Work::Before(call) } else { Work::After(call) };
                self.run(work, size, context).await
            }
            Request::Tool { name, args, .. } => {
                let size = args.unparsed_size();
                let args = blocking::run_if_large(size, move || args.into_raw()).await;
                let session = context.requester.as_ref().map(|requester| requester.session.clone());
                let session = session.filter(|id| !id.starts_with(ANONYMOUS));
                match self.run(Work::Call { name, args, session }, size, context).await {
                    Err(thrown) if thrown.kind == Kind::Script => Ok(reply::failure(&thrown.to_string())),
                    outcome => outcome,
                }
            }
            _ => Err(Error::new(Kind::NotFound, "a plugin has only tools")),
        }
    }
}

/// Fails one of the plugin's tool calls when it is dropped, unless `id` has been taken.
struct Unanswered<'a> {
    lines: &'a mpsc::UnboundedSender<Vec<u8>>,
    id: Option<u64>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let outcome = Err(Error::failed("the call that the plugin was working on has ended"));
        let _ = self.lines.send(plugin::line(&ToPlugin::Answer { id, outcome }));
    }
}

async fn write_lines(mut lines: mpsc::UnboundedReceiver<Vec<u8>>, mut stdin: ChildStdin) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

/// A line that is too long, or no message, ends the plugin.
async fn read_messages(
    stdout: ChildStdout,
    jobs: Arc<OpenJobs>,
    lines: mpsc::UnboundedSender<Vec<u8>>,
    closed: CancellationToken,
) -> Option<()> {
    let _closed = closed.drop_guard();
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        (&mut stdout).take(REQUEST_LIMIT as u64).read_until(b'\n', &mut line).await.ok()?;
        let message = blocking::run_if_large(line.len(), move || serde_json::from_slice(&line)).await.ok()?;
        let (FromPlugin::Done { job, .. } | FromPlugin::Call { job, .. }) = message;
        match (lock(&jobs).get(&job), message) {
            (Some(sender), message) => drop(sender.send(message)),
            (None, FromPlugin::Call { id, .. }) => drop(Unanswered { lines: &lines, id: Some(id) }),
            (None, FromPlugin::Done { .. }) => {}
        }
    }
}

impl Source for RunningPlugin {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(async { Ok(Listing { tools: self.exports(context).await?.tools, ..Listing::default() }) })
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        self.serve(request, context).boxed()
    }

    fn probe(&self) -> BoxFuture<'_, ()> {
        // A time limit of zero means no limit.
        let context = Context::new(Duration::ZERO.into(), self.closed.clone(), None);
        Box::pin(async move { drop(self.exports(&context).await) })
    }

    fn ended(&self) -> BoxFuture<'_, ()> {
        self.closed.cancelled().boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.closed.cancel();
        self.child.stop().boxed()
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { pid: Some(self.child.pid()), hooks: self.hooks.clone(), ..SourceInfo::default() }
    }
}

impl Drop for RunningPlugin {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

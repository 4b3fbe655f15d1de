use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::capture::CaptureFlags;
use crate::cli::{Exit, Invocation, output};
use crate::config::paths;
use crate::error::{Error, Result};
use crate::gateway::http::listener::HttpListener;
use crate::gateway::{Gateway, http, stdio};

/// The most requests that are in progress at once. Further ones wait.
const MAX_REQUESTS: u64 = 512;

/// Run as an MCP server that offers all the others
#[derive(clap::Args)]
pub struct Args {
    /// How the host connects
    #[arg(long, default_value = "stdio")]
    transport: ServeTransport,
    /// Offer servers' own tools, resources and prompts: all, or those of these namespaces
    #[arg(long, value_name = "NS", num_args = 0.., value_delimiter = ',')]
    passthrough: Option<Vec<String>>,
    /// Let a 2026-07-28 server refuse a host that has no tasks, instead of waiting for the task on its behalf
    #[arg(long, requires = "passthrough")]
    no_task_wait: bool,
    /// Where HTTP is served [default: 127.0.0.1:7464]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Serve HTTP to anyone on this machine, with no token
    #[arg(long)]
    no_token: bool,
    #[command(flatten)]
    pub capture: CaptureFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ServeTransport {
    Stdio,
    Http,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.transport == ServeTransport::Stdio && (self.no_token || self.listen.is_some()) {
            return Err(Error::usage("--listen and --no-token are for --transport http"));
        }
        // A request may need a connection from its host, one to the daemon, and one to check on the daemon.
        let max_requests = (crate::process::raise_open_file_limit() / 4).clamp(1, MAX_REQUESTS) as usize;
        let caller = invocation.caller_for_daemon()?;
        let gateway = Gateway::new(
            self.passthrough.clone(),
            !self.no_task_wait,
            caller,
            invocation.transport(),
            max_requests,
            output::notice,
        );
        invocation.runtime()?.block_on(async {
            let signals =
                [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
            let mut signals: Vec<_> = signals.into_iter().flatten().collect();
            let stop = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
            match self.transport {
                ServeTransport::Stdio => stdio::serve(&gateway, stop).await,
                ServeTransport::Http => {
                    http::serve(self.listen_on_tcp(invocation).await?, gateway, stop).await
                }
            }
            Ok(0)
        })
    }

    async fn listen_on_tcp(&self, invocation: &Invocation) -> Result<HttpListener> {
        let settings = invocation.config()?.settings();
        let home = paths::home(&invocation.inputs());
        let state = (!self.no_token).then_some(&*invocation.places.state);
        let http_listener =
            HttpListener::open(self.listen.as_deref().unwrap_or(":7464"), &settings, &home, state).await?;
        let access = if self.no_token {
            "with no token: every user and program on this machine can call your tools"
        } else {
            "with the token of `mcpx auth token`"
        };
        output::stderr(&format!("Serving {}/mcp {access}", http_listener.url()));
        Ok(http_listener)
    }
}

use std::convert::Infallible;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Exit, Invocation, output};
use crate::config::paths;
use crate::error::{Error, Result};
use crate::gateway::http::door::{self, Door};
use crate::gateway::http::{Endpoint, is_its_path, refusal};
use crate::gateway::{Gateway, stdio};

/// Run as an MCP server that offers all the others
#[derive(clap::Args)]
pub struct Args {
    /// How the host connects
    #[arg(long, default_value = "stdio")]
    transport: Transport,
    /// Offer servers' own tools, resources and prompts: all, or those of these namespaces
    #[arg(long, value_name = "NS", num_args = 0.., value_delimiter = ',')]
    passthrough: Option<Vec<String>>,
    /// Where HTTP is served [default: 127.0.0.1:7464]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Serve HTTP to anyone on this machine, with no token
    #[arg(long)]
    no_token: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Transport {
    Stdio,
    Http,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.transport == Transport::Stdio && (self.no_token || self.listen.is_some()) {
            return Err(Error::usage("--listen and --no-token are for --transport http"));
        }
        let gateway = Gateway::new(
            self.passthrough.clone(),
            invocation.outward_caller()?,
            invocation.way(),
            invocation.way_without_starting(),
        );
        invocation.runtime()?.block_on(async {
            let signals = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
            let mut signals: Vec<_> = signals.into_iter().flatten().collect();
            let stop = futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
            match self.transport {
                Transport::Stdio => stdio::serve(&gateway, stop).await,
                Transport::Http => {
                    let (state, endpoint) = ((!self.no_token).then_some(&*invocation.places.state), Endpoint::new(CancellationToken::new()));
                    let (settings, home) = (invocation.config()?.settings(), paths::home(&invocation.inputs()));
                    let door = Door::open(self.listen.as_deref().unwrap_or(":7464"), &settings, &home, state).await?;
                    let who = if self.no_token { "with no token: every user and program on this machine can call your tools" } else { "with the token of `mcpx auth token`" };
                    output::stderr(&format!("Serving {}/mcp {who}", door.url()));
                    let (guard, serving) = (door.guard.clone(), endpoint.clone());
                    let answer = move |request: http::Request<_>| {
                        let (guard, endpoint, gateway) = (guard.clone(), serving.clone(), gateway.clone());
                        async move {
                            Ok::<_, Infallible>(match guard.objection(request.headers()) {
                                Some(objection) => objection,
                                None if is_its_path(request.uri().path()) => endpoint.answer(request, &gateway).await,
                                None => refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp"),
                            })
                        }
                    };
                    let mut http = http1::Builder::new();
                    http.timer(TokioTimer::new()).header_read_timeout(door::PATIENCE * 30);
                    tokio::select! {
                        never = door.accept_each(move |stream| http.serve_connection(TokioIo::new(stream), service_fn(answer.clone()))) => match never {},
                        _ = stop => endpoint.close().await,
                    }
                }
            }
            Ok(0)
        })
    }
}

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::one_off::OneOff;
use super::{Exit, Invocation, form, output};
use crate::api::operations::{BeginLogin, FinishLogin, LoginStatus, Logins, Logout};
use crate::auth::token;
use crate::catalog::text::printable;
use crate::error::{Error, Kind, Result};

/// How long the user has in the browser.
const PATIENCE: Duration = Duration::from_secs(600);
const CALLBACK: &str = "/callback";

/// Log in to servers with OAuth, or print the daemon's own token
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Log in to a server, in a browser
    Login {
        #[command(flatten)]
        server: Server,
        /// Print the address to visit, and read from stdin the one where the browser ends up
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's tokens
    Logout {
        #[command(flatten)]
        server: Server,
    },
    /// Show each login's issuer, scopes and expiry, and no token
    Status {
        #[command(flatten)]
        server: Server,
    },
    /// Print the token that this machine's daemon and `serve` want over TCP
    Token {
        /// Replace it first; the old one stops working at once
        #[arg(long)]
        rotate: bool,
    },
}

#[derive(clap::Args)]
struct Server {
    /// A server of the config
    #[arg(value_name = "NS")]
    namespace: Option<String>,
    /// A server that is in no config
    #[arg(long, conflicts_with = "namespace")]
    url: Option<String>,
}

impl Server {
    fn select(self, invocation: &Invocation) -> Result<Option<String>> {
        Ok(OneOff::at(self.url).apply(invocation)?.or(self.namespace))
    }

    fn require(self, invocation: &Invocation) -> Result<String> {
        self.select(invocation)?
            .ok_or_else(|| Error::usage("name the server").hint("`mcpx auth status` lists those with a URL"))
    }
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.verb {
            Verb::Login { server, no_browser } => {
                invocation.show(&log_in(invocation, server.require(invocation)?, no_browser)?, line)
            }
            Verb::Logout { server } => {
                invocation.show(&invocation.ask(&Logout { namespace: server.require(invocation)? })?, line)
            }
            Verb::Status { server } => {
                let all = invocation.ask_quietly(&Logins { namespace: server.select(invocation)? })?;
                if all.is_empty() && !invocation.json {
                    output::stderr(
                        "No server here can be logged in to: that takes a url, and no Authorization header.",
                    );
                }
                invocation.show(&all, |all| all.iter().map(line).collect())
            }
            Verb::Token { rotate } => {
                let token = token::get(&invocation.places.state, rotate)?;
                invocation.show(&json!({"token": token}), |_| token.clone())
            }
        }
    }
}

fn line(
    LoginStatus { namespace, logged_in, issuer, scopes, expires, renewable, store, error, .. }: &LoginStatus,
) -> String {
    let facts = [
        issuer.as_ref().map(|issuer| format!("by {issuer}")),
        (!scopes.is_empty()).then(|| format!("for {}", scopes.join(" "))),
        expires.as_ref().map(|time| format!("{} {time}", if *renewable { "renews at" } else { "until" })),
        store.as_ref().map(|store| {
            format!("kept in {}", if store == "memory" { "memory".into() } else { format!("the {store}") })
        }),
        error.as_ref().map(|error| format!("since {error}")),
    ];
    let facts: String = facts.into_iter().flatten().map(|fact| format!(", {fact}")).collect();
    printable(&format!("{namespace}: {}{facts}\n", if *logged_in { "logged in" } else { "not logged in" }))
}

fn log_in(invocation: &Invocation, namespace: String, no_browser: bool) -> Result<LoginStatus> {
    let (runtime, client) = (invocation.runtime()?, invocation.client()?);
    runtime.block_on(async {
        let status = async || {
            let mut all = client.ask(&Logins { namespace: Some(namespace.clone()) }).await?;
            all.pop().ok_or_else(|| Error::failed("the daemon gave no status"))
        };
        let port = status().await?.callback_port.unwrap_or(0);
        let unable = |cause| Error::failed(format!("cannot listen on port {port} for the browser: {cause}"));
        let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(unable)?;
        let origin = format!("http://{}", listener.local_addr().map_err(unable)?);
        let Some(url) = client
            .ask(&BeginLogin { namespace: namespace.clone(), redirect_uri: format!("{origin}{CALLBACK}") })
            .await?
        else {
            return status().await;
        };
        output::stderr(&format!("To log in, visit\n{}", printable(&url)));
        let redirect = if no_browser {
            drop(listener);
            let unanswered = || Error::new(Kind::InputNeeded, "no address was pasted");
            form::line("The browser then fails to load a page. Paste that page's address: ")
                .ok_or_else(unanswered)?
        } else {
            open_browser(&url);
            let late = |_| {
                Error::new(Kind::Timeout, "the browser did not come back")
                    .hint("if it is on another machine, use --no-browser")
            };
            origin + &tokio::time::timeout(PATIENCE, callback(listener, &url)).await.map_err(late)?
        };
        client.ask(&FinishLogin { namespace: namespace.clone(), redirect }).await
    })
}

/// The address is on the screen too, so it does not matter if there is no browser.
pub fn open_browser(url: &str) {
    let url = url.to_owned();
    // A browser in the terminal does not return.
    std::thread::spawn(move || webbrowser::open(&url));
}

/// The path and query that the browser comes back with. Any other request is not from this login.
async fn callback(listener: TcpListener, visited: &str) -> String {
    let state = |url: &str| {
        url::form_urlencoded::parse(url.split_once('?')?.1.as_bytes())
            .find(|(key, _)| key == "state")
            .map(|(_, state)| state.into_owned())
    };
    let (expected, (arrived, mut arrivals)) = (state(visited), mpsc::channel(1));
    loop {
        let stream = tokio::select! {
            Some(target) = arrivals.recv() => return target,
            Ok((stream, _)) = listener.accept() => stream,
        };
        let (expected, arrived) = (expected.clone(), arrived.clone());
        tokio::spawn(async move {
            let target = std::sync::OnceLock::new();
            let answer = service_fn(|request: http::Request<_>| {
                let is_ours =
                    request.uri().path() == CALLBACK && state(&request.uri().to_string()) == expected;
                let _ = is_ours.then(|| target.set(request.uri().to_string()));
                let text = if is_ours {
                    "You can close this tab, and go back to the terminal."
                } else {
                    "This is not the login that mcpx waits for."
                };
                std::future::ready(Ok::<_, Infallible>(http::Response::new(Full::new(text.as_bytes()))))
            });
            let _ =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer).await;
            target.into_inner().map(|target| arrived.try_send(target))
        });
    }
}

use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;

use crate::api::operations::{BeginLogin, FinishLogin, LoginStatus, Logins, Logout};
use crate::auth::token;
use crate::cli::browser::{self, CALLBACK};
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation, form, output};
use crate::display::printable;
use crate::error::{Error, Kind, Result};

/// The time that the user has to finish the login in the browser.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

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
        Ok(OneOff::from_url(self.url).apply(invocation)?.or(self.namespace))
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
                let status = log_in(invocation, server.require(invocation)?, no_browser)?;
                invocation.show(&status, line)
            }
            Verb::Logout { server } => {
                let status = invocation.send(&Logout { namespace: server.require(invocation)? })?;
                invocation.show(&status, line)
            }
            Verb::Status { server } => {
                let all = invocation.send_or_run_here(&Logins { namespace: server.select(invocation)? })?;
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

fn line(status: &LoginStatus) -> String {
    let state = if status.logged_in { "logged in" } else { "not logged in" };
    let mut parts = vec![format!("{}: {state}", status.namespace)];
    if let Some(issuer) = &status.issuer {
        parts.push(format!("by {issuer}"));
    }
    if !status.scopes.is_empty() {
        parts.push(format!("for {}", status.scopes.join(" ")));
    }
    if let Some(time) = &status.expires {
        parts.push(format!("{} {time}", if status.renewable { "renews at" } else { "until" }));
    }
    match status.store.as_deref() {
        Some("memory") => parts.push("kept in memory".into()),
        Some(store) => parts.push(format!("kept in the {store}")),
        None => {}
    }
    if let Some(error) = &status.error {
        parts.push(format!("since {error}"));
    }
    printable(&(parts.join(", ") + "\n"))
}

fn log_in(invocation: &Invocation, namespace: String, no_browser: bool) -> Result<LoginStatus> {
    let client = invocation.client()?;
    let login = async {
        let status = async || {
            let mut all = client.send(&Logins { namespace: Some(namespace.clone()) }).await?;
            all.pop().ok_or_else(|| Error::failed("the daemon gave no status"))
        };
        let port = status().await?.callback_port.unwrap_or(0);
        let cannot_listen =
            |cause| Error::failed(format!("cannot listen on port {port} for the browser: {cause}"));
        let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(cannot_listen)?;
        let origin = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let begin = BeginLogin { namespace: namespace.clone(), redirect_uri: format!("{origin}{CALLBACK}") };
        let Some(url) = client.send(&begin).await? else {
            return status().await;
        };
        output::stderr(&format!("To log in, visit\n{}", printable(&url)));
        let redirect = if no_browser {
            drop(listener);
            let no_input = || Error::new(Kind::InputNeeded, "no address was pasted");
            form::line("The browser then fails to load a page. Paste that page's address: ")
                .ok_or_else(no_input)?
        } else {
            browser::open(&url);
            let timed_out = |_| {
                Error::new(Kind::Timeout, "the browser did not come back")
                    .hint("if it is on another machine, use --no-browser")
            };
            origin
                + &tokio::time::timeout(LOGIN_TIMEOUT, browser::callback(listener, &url))
                    .await
                    .map_err(timed_out)?
        };
        client.send(&FinishLogin { namespace: namespace.clone(), redirect }).await
    };
    invocation.runtime()?.block_on(login)
}

use std::time::Duration;

use serde_json::json;

use crate::api::Client;
use crate::api::operations::{
    BeginDeviceLogin, BeginLogin, FinishDeviceLogin, FinishLogin, LoginStatus, Logins, Logout,
};
use crate::api::tunnel::iroh;
use crate::auth::token;
use crate::cli::browser::{self, Callback};
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation, form, output};
use crate::config::access::Access;
use crate::config::{Config, settings};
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
        /// Print a code to enter on any other machine, if the server's issuer offers that
        #[arg(long, conflicts_with = "no_browser")]
        device: bool,
    },
    /// Forget a server's tokens, and revoke them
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
        /// Print this one of daemon.tokens, which may do only what it says there
        name: Option<String>,
        /// Replace it first; the old one and all named ones stop working at once
        #[arg(long, conflicts_with = "name")]
        rotate: bool,
    },
    /// Print the identity with which this machine reaches a daemon over iroh
    Id,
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

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Browser,
    /// The user pastes the address at which a browser on another machine ends up.
    Paste,
    Device,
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
            Verb::Login { server, no_browser, device } => {
                let method = match (device, no_browser) {
                    (true, _) => Method::Device,
                    (_, true) => Method::Paste,
                    _ => Method::Browser,
                };
                let status = log_in(invocation, server.require(invocation)?, method)?;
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
                        "No server here can be logged in to: that takes a url and no Authorization header, or an API with oauth.",
                    );
                }
                invocation.show(&all, |all| all.iter().map(line).collect())
            }
            Verb::Token { name, rotate } => {
                let mut token = token::get(&invocation.places.state, rotate)?;
                if let Some(name) = name {
                    check_token_name(invocation, &name)?;
                    token = token::named(&token, &name);
                }
                invocation.show(&json!({"token": token}), |_| token.clone())
            }
            Verb::Id => {
                let id = iroh::client_id(&invocation.places.state)?;
                invocation.show(&json!({"id": id}), |_| id.clone())
            }
        }
    }
}

fn check_token_name(invocation: &Invocation, name: &str) -> Result<()> {
    let config =
        Config::outside_any_project(&invocation.inputs(), invocation.caller.explicit_config().as_deref())?;
    let missing = || {
        Error::new(Kind::NotFound, format!("daemon.tokens has no {name}"))
            .hint(format!("add {} to your own config", json!({"daemon": {"tokens": {name: "read-only"}}})))
    };
    Access::listed(&config.settings(), &settings::TOKENS, name)?.map(drop).ok_or_else(missing)
}

fn line(status: &LoginStatus) -> String {
    let state = if status.logged_in { "logged in" } else { "not logged in" };
    let mut parts = vec![format!("{}: {state}", status.namespace)];
    if let Some(account) = &status.account {
        parts.push(format!("as {account}"));
    }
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

fn log_in(invocation: &Invocation, namespace: String, method: Method) -> Result<LoginStatus> {
    // With `--no-daemon`, the pending login lives only as long as this client.
    let client = invocation.client()?;
    invocation.runtime()?.block_on(async {
        match method {
            Method::Device => log_in_on_device(&client, namespace).await,
            Method::Browser | Method::Paste => log_in_by_redirect(&client, namespace, method).await,
        }
    })
}

async fn status_of(client: &Client, namespace: &str) -> Result<LoginStatus> {
    let mut all = client.send(&Logins { namespace: Some(namespace.to_owned()) }).await?;
    all.pop().ok_or_else(|| Error::failed("the daemon gave no status"))
}

async fn log_in_by_redirect(client: &Client, namespace: String, method: Method) -> Result<LoginStatus> {
    let status = status_of(client, &namespace).await?;
    let callback = Callback::new(status.redirect_uri, status.callback_port, method == Method::Paste).await?;
    let begin = BeginLogin { namespace: namespace.clone(), redirect_uri: callback.uri.clone() };
    let Some(url) = client.send(&begin).await? else { return status_of(client, &namespace).await };
    output::stderr(&format!("To log in, visit\n{}", printable(&url)));
    // An issuer shows these errors on its own page, so mcpx never learns of them.
    output::stderr(&format!(
        "If that page refuses {} or the resource, set oauth.redirectUri or oauth.resource.",
        printable(&callback.uri)
    ));
    if method == Method::Browser {
        browser::open(&url);
    }
    let redirect = if callback.is_listening() {
        tokio::time::timeout(LOGIN_TIMEOUT, callback.receive(&url)).await.map_err(|_| {
            Error::new(Kind::Timeout, "the browser did not come back")
                .hint("if it is on another machine, use --no-browser or --device")
        })?
    } else {
        form::line("The browser may then fail to load a page. Paste that page's address: ")
            .ok_or_else(|| Error::new(Kind::InputNeeded, "no address was pasted"))?
    };
    client.send(&FinishLogin { namespace, redirect }).await
}

async fn log_in_on_device(client: &Client, namespace: String) -> Result<LoginStatus> {
    let Some(code) = client.send(&BeginDeviceLogin { namespace: namespace.clone() }).await? else {
        return status_of(client, &namespace).await;
    };
    let uri = printable(&code.verification_uri);
    output::stderr(&format!("To log in, visit\n{uri}\nand enter the code {}", printable(&code.user_code)));
    client.send(&FinishDeviceLogin { namespace }).await
}

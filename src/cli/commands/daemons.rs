use std::time::Duration;

use serde::Serialize;

use crate::api::operations::{Daemon, Status};
use crate::api::{Client, Transport, presence, transport, tunnel};
use crate::cli::{Exit, Invocation};
use crate::config::endpoint::Address;
use crate::config::secret::mask_word;
use crate::config::settings;
use crate::display::{self, count, printable};
use crate::error::{Error, Kind, Result};

const TIMEOUT: Duration = Duration::from_secs(3);

/// List this machine's daemon and those in daemon.endpoints, with their state
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Row {
    name: String,
    endpoint: String,
    /// `running`, `stopped`, `unauthorized` or `unreachable`.
    state: &'static str,
    /// Whether commands in this environment use this daemon.
    selected: bool,
    version: Option<String>,
    instances: Option<usize>,
    error: Option<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let places = &invocation.places;
        let mut endpoints = vec![("local".to_owned(), format!("unix:{}", places.socket.display()))];
        endpoints.extend(invocation.config()?.settings().get(&settings::ENDPOINTS).unwrap_or_default());
        let is_selected = |endpoint: &str| match Address::parse(endpoint, &invocation.caller.cwd) {
            Ok(Address::Remote(url)) => places.remote.as_ref() == Some(&url),
            Ok(Address::Socket(path)) => places.remote.is_none() && path == places.socket,
            Err(_) => false,
        };
        if let Some(url) = &places.remote
            && !endpoints.iter().any(|(_, endpoint)| is_selected(endpoint))
        {
            endpoints.push(("MCPX_DAEMON_ENDPOINT".to_owned(), url.to_string()));
        }
        let row = async |(name, endpoint): (String, String)| {
            let selected = is_selected(&endpoint);
            let request = status(invocation, &name, &endpoint, selected);
            let outcome = match tokio::time::timeout(TIMEOUT, request).await {
                Ok(outcome) => outcome,
                Err(_) => Err(Error::new(Kind::Timeout, "it does not answer")),
            };
            let state = match &outcome {
                Ok(Some(_)) => "running",
                Ok(None) => "stopped",
                Err(error) if error.kind == Kind::LoginNeeded => "unauthorized",
                // A caller with limited access may not see the status.
                Err(error) if error.kind == Kind::Denied => "running",
                Err(_) => "unreachable",
            };
            let error = outcome.as_ref().err().map(|error| error.message.clone());
            let daemon = outcome.ok().flatten();
            let instances = daemon.as_ref().map(|daemon| daemon.instances.len());
            // An identity looks like a token, and is public.
            let endpoint = if endpoint.starts_with("iroh://") { endpoint } else { mask_word(&endpoint) };
            Row {
                name,
                endpoint,
                state,
                selected,
                instances,
                version: daemon.map(|daemon| daemon.version),
                error,
            }
        };
        let rows =
            invocation.runtime()?.block_on(futures_util::future::join_all(endpoints.into_iter().map(row)));
        let cells = |row: &Row| {
            let detail = match (&row.version, row.instances) {
                (Some(version), Some(instances)) => {
                    format!("mcpx {version}, {}", count(instances, "instance"))
                }
                _ => row.error.clone().unwrap_or_default(),
            };
            [
                format!("{} {}", if row.selected { '*' } else { ' ' }, row.name),
                row.state.to_owned(),
                row.endpoint.clone(),
                detail,
            ]
        };
        invocation.show(&rows, |rows| printable(&display::table(rows.iter().map(cells))))
    }
}

/// Never starts a daemon, and never sends one daemon the token of another.
async fn status(
    invocation: &Invocation,
    name: &str,
    endpoint: &str,
    is_selected: bool,
) -> Result<Option<Daemon>> {
    let caller = &invocation.caller;
    let env = &invocation.caller.env;
    let transport = match Address::parse(endpoint, &caller.cwd).map_err(Error::config)? {
        Address::Socket(path) if !presence::is_running(&path) => return Ok(None),
        Address::Socket(path) => Transport::to_running(&path),
        Address::Remote(url) => {
            let token_variable = format!(
                "MCPX_DAEMON_TOKEN_{}",
                name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            );
            let token =
                env.non_empty(&token_variable).or(env.non_empty("MCPX_DAEMON_TOKEN").filter(|_| is_selected));
            tunnel::transport(&url, token, env, &invocation.places).if_running()
        }
    };
    match Client::new(&caller.for_remote(), transport)?.send(&Status {}).await {
        Err(error) if error == transport::no_daemon_error() => Ok(None),
        outcome => outcome.map(Some),
    }
}

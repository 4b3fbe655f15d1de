//! Checks whether the daemon is reached over TCP or iroh, and whether its token is encrypted on the way.

use std::net::ToSocketAddrs;

use super::{Finding, Installation, Severity};
use crate::api::operations::Daemon;
use crate::config::Config;
use crate::config::access::Access;
use crate::config::endpoint::with_port;
use crate::config::settings::{self, Layer};
use crate::display::count;
use crate::error::Error;

pub fn check(installation: &Installation) -> Vec<Finding> {
    if let Some(url) = &installation.places.remote {
        return vec![remote(url)];
    }
    let config =
        Config::outside_any_project(installation.inputs, installation.caller.explicit_config().as_deref());
    let user_settings = config.map(|config| config.settings()).unwrap_or_default();
    let daemon = installation.daemon.as_ref().ok().and_then(Option::as_ref);
    let mut findings = access(&user_settings);
    let iroh = iroh(&user_settings, daemon);
    let is_on_iroh = iroh.is_some();
    findings.extend(iroh);
    if !is_on_iroh || user_settings.get(&settings::LISTEN).is_some() {
        findings.extend(tcp(&user_settings, daemon));
    }
    findings
}

/// Finds mistakes in what tokens and identities may do.
fn access(values: &Layer) -> Vec<Finding> {
    let mut findings = Vec::new();
    for setting in [&settings::TOKENS, &settings::IROH_PEERS] {
        for (name, _) in values.get(setting).unwrap_or_default() {
            let fault = Access::listed(values, setting, &name).err();
            findings.extend(
                fault.map(|error| Finding::from_error("listen", &error, "until then, it is not let in")),
            );
        }
    }
    for (id, _) in values.get(&settings::IROH_PEERS).unwrap_or_default() {
        if id.len() != 64 || !id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
            let message = format!("daemon.irohPeers has {id:?}, which is no identity");
            let fix = "write it as `mcpx auth id` prints it on that machine";
            findings.push(Finding::new(Severity::Warning, "listen", message, fix));
        }
    }
    findings
}

fn iroh(values: &Layer, daemon: Option<&Daemon>) -> Option<Finding> {
    let peers = values.get(&settings::IROH_PEERS).unwrap_or_default();
    if peers.is_empty() && daemon.is_none_or(|daemon| daemon.iroh_url.is_none()) {
        return None;
    }
    let peers = count(peers.len(), "peer");
    Some(match daemon.map(|daemon| (&daemon.iroh_url, &daemon.iroh_error)) {
        Some((Some(url), _)) => Finding::ok("listen", format!("the daemon serves {url} to {peers}")),
        Some((_, Some(cause))) => Finding::from_error("listen", &Error::from_text(cause), "mcpx stop"),
        Some(_) => Finding::new(
            Severity::Warning,
            "listen",
            "the daemon started before daemon.irohPeers was set",
            "mcpx stop",
        ),
        None => Finding::new(
            Severity::Warning,
            "listen",
            format!("{peers} cannot reach the daemon until it runs"),
            "mcpx ls",
        ),
    })
}

fn tcp(user_settings: &Layer, daemon: Option<&Daemon>) -> Vec<Finding> {
    if let Some(cause) = daemon.and_then(|daemon| daemon.listen_error.as_ref()) {
        let Error { message: cause, hint, .. } = Error::from_text(cause);
        let hint = hint.unwrap_or_else(|| "correct daemon.listen".into());
        return vec![Finding::new(Severity::Error, "listen", cause, format!("{hint}; then `mcpx stop`"))];
    }
    // The URL of a running daemon wins, because the daemon keeps the settings that it started with.
    let configured = user_settings.get(&settings::LISTEN).map(|listen| {
        format!(
            "{}://{}",
            if user_settings.get(&settings::TLS_CERT).is_some() { "https" } else { "http" },
            with_port(&listen)
        )
    });
    let running = daemon.and_then(|daemon| daemon.url.clone());
    let is_pending = daemon.is_some() && running.is_none();
    let Some(url) = running.or(configured) else {
        return vec![Finding::ok("listen", "the daemon is on no network")];
    };
    vec![match url.strip_prefix("http://") {
        Some(address) if is_exposed(address) => Finding::new(
            if user_settings.effective(&settings::INSECURE) { Severity::Warning } else { Severity::Error },
            "listen",
            format!(
                "{url} is beyond this machine and has no TLS, so anyone on the way can take the token and call your tools"
            ),
            "set daemon.tlsCert and daemon.tlsKey, and remove daemon.insecure",
        ),
        _ if is_pending => Finding::new(
            Severity::Warning,
            "listen",
            format!("the daemon started before daemon.listen named {url}"),
            "mcpx stop",
        ),
        _ => Finding::ok("listen", format!("the daemon serves {url} to whoever has its token")),
    }]
}

fn remote(url: &url::Url) -> Finding {
    let address = url.host_str().unwrap_or_default();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let place = format!("{}://{address}{port}", url.scheme());
    let message =
        format!("commands go to {place}, whose config and servers only `mcpx doctor` there can check");
    if url.scheme() == "http" && is_exposed(&format!("{address}:0")) {
        Finding::new(
            Severity::Warning,
            "listen",
            format!("{message}; it has no TLS, so anyone on the way can take the token"),
            "set daemon.tlsCert and daemon.tlsKey there, and use https:// in MCPX_DAEMON_ENDPOINT",
        )
    } else {
        Finding::ok("listen", message)
    }
}

fn is_exposed(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut addresses| addresses.any(|address| !address.ip().is_loopback()))
}

//! Checks whether the daemon is reached over TCP, and whether its token is encrypted on the way.

use std::net::ToSocketAddrs;

use super::{Finding, Installation, Severity};
use crate::config::endpoint::with_port;
use crate::config::{Config, settings};
use crate::error::Error;

pub fn check(installation: &Installation) -> Vec<Finding> {
    if let Some(url) = &installation.places.remote {
        return vec![remote(url)];
    }
    let config =
        Config::outside_any_project(installation.inputs, installation.caller.explicit_config().as_deref());
    let user_settings = config.map(|config| config.settings()).unwrap_or_default();
    let daemon = installation.daemon.as_ref().ok().and_then(Option::as_ref);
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
    let place = url.origin().ascii_serialization();
    let address = url.host_str().unwrap_or_default();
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

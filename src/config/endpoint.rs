//! Where a daemon is: `unix:PATH`, `host[:port]`, `:port` or a URL.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

const DEFAULT_PORT: u16 = 7463;

pub enum Address {
    Socket(PathBuf),
    Remote(Url),
}

impl Address {
    /// The error does not quote `text`, because a URL may contain a secret.
    pub fn parse(text: &str, cwd: &Path) -> Result<Self, &'static str> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Socket(cwd.join(path)));
        }
        let url = if text.contains("://") { text.to_owned() } else { with_scheme(&with_port(text)) };
        match Url::parse(&url) {
            Ok(url) if url.scheme() == "ssh" => check_ssh(&url).map(|()| Self::Remote(url)),
            Ok(url) if url.scheme() == "iroh" => check_iroh(&url).map(|()| Self::Remote(url)),
            Ok(url) if matches!(url.scheme(), "http" | "https") && !text.starts_with(['/', '.']) => {
                Ok(Self::Remote(url))
            }
            _ => Err("expected unix:PATH, HOST:PORT, :PORT or an http(s) URL; or ssh://HOST or iroh://ID"),
        }
    }
}

/// ssh may put the host and the user into a `ProxyCommand`, which a shell reads.
fn check_ssh(url: &Url) -> Result<(), &'static str> {
    let is_plain = |name: &str| {
        let name = percent_decode_str(name).decode_utf8_lossy();
        !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-@:+[]".contains(c))
    };
    let has_names =
        url.host_str().is_some_and(|host| !host.is_empty() && is_plain(host)) && is_plain(url.username());
    if !has_names || url.password().is_some() || url.query().is_some() {
        return Err(
            "expected ssh://[USER@]HOST[:PORT][/PATH/OF/mcpx]; anything else belongs in ~/.ssh/config",
        );
    }
    Ok(())
}

fn check_iroh(url: &Url) -> Result<(), &'static str> {
    let has_id = url.host_str().is_some_and(|id| id.len() == 64 && id.chars().all(|c| c.is_ascii_hexdigit()));
    let is_hint = |(key, value): (Cow<str>, Cow<str>)| match &*key {
        "addr" => value.parse::<SocketAddr>().is_ok(),
        "relay" => Url::parse(&value).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
        _ => false,
    };
    if !has_id || !url.query_pairs().all(is_hint) {
        return Err("expected the iroh:// address that `mcpx status` prints on the daemon's machine");
    }
    Ok(())
}

/// Uses `https` for any other machine, so the token is sent there unencrypted only if the user wrote `http://`.
fn with_scheme(address: &str) -> String {
    let is_local = address.strip_prefix("localhost:").is_some_and(|port| port.parse::<u16>().is_ok())
        || address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
    format!("{}://{address}", if is_local { "http" } else { "https" })
}

/// Completes a host, a port or both to `HOST:PORT`. The default host is the loopback address.
pub fn with_port(text: &str) -> String {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.to_owned()),
        None if text.parse::<u16>().is_ok() => ("", text.to_owned()),
        None => (text, DEFAULT_PORT.to_string()),
    };
    format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_an_ssh_address_can_be_an_option_or_a_command() {
        let is_read = |text| Address::parse(text, Path::new("/")).is_ok();
        for text in ["ssh://box", "ssh://me@box:2222/opt/bin/mcpx", "ssh://me%40corp@[::1]"] {
            assert!(is_read(text), "{text}");
        }
        for text in [
            "ssh://", "ssh://-oProxyCommand=x", "ssh://-l@box", "ssh://a;b", "ssh://%60x%60@box",
            "ssh://me:pw@box",
        ] {
            assert!(!is_read(text), "{text}");
        }
    }

    #[test]
    fn an_endpoint_may_leave_out_its_host_or_its_port() {
        let read = |text| match Address::parse(text, Path::new("/here")) {
            Ok(Address::Remote(url)) => url.to_string(),
            Ok(Address::Socket(path)) => path.display().to_string(),
            Err(_) => "refused".into(),
        };
        assert_eq!(
            ["localhost:1", "localhost:1@box"].map(read),
            ["http://localhost:1/", "https://localhost:1@box/"]
        );
        assert_eq!(
            [":80", "box", "[::1]", "https://box/mcpx", "unix:d.sock", "/run/d.sock", "ftp://box", "box:x"]
                .map(read),
            [
                "http://127.0.0.1/", "https://box:7463/", "http://[::1]:7463/", "https://box/mcpx",
                "/here/d.sock", "refused", "refused", "refused"
            ]
        );
    }
}

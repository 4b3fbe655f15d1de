//! Where a daemon is: `unix:PATH`, `host[:port]`, `:port` or a URL.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use url::Url;

const DEFAULT_PORT: u16 = 7463;

pub enum Address {
    Socket(PathBuf),
    Web(Url),
}

impl Address {
    /// The error does not quote `text`, because a URL may contain a secret.
    pub fn parse(text: &str, cwd: &Path) -> Result<Self, &'static str> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Socket(cwd.join(path)));
        }
        let url = if text.contains("://") { text.to_owned() } else { with_scheme(&with_port(text)) };
        let is_valid = |url: &Url| matches!(url.scheme(), "http" | "https") && !text.starts_with(['/', '.']);
        Url::parse(&url)
            .ok()
            .filter(is_valid)
            .map(Self::Web)
            .ok_or("expected unix:PATH, HOST:PORT, :PORT or an http(s) URL")
    }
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
    fn an_endpoint_may_leave_out_its_host_or_its_port() {
        let read = |text| match Address::parse(text, Path::new("/here")) {
            Ok(Address::Web(url)) => url.to_string(),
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

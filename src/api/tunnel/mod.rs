//! Reaches a daemon on another machine through ssh or iroh.
//!
//! Each connection through a tunnel begins with a greeting from its far end. That says whether the daemon was
//! reached, so a failure comes before any request has been sent.

pub mod iroh;
mod ssh;

use std::sync::Arc;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use url::Url;

use super::Transport;
use super::remote::Remote;
use crate::config::Env;
use crate::config::paths::DaemonPaths;
use crate::error::{Error, Result};

/// `mcpx-iroh` has this too. The JSON of an error follows it, or `null`.
const GREETING: &str = "mcpx-tunnel-1 ";
/// A shell's start-up files may print this much before the greeting.
const MAX_NOISE: u64 = 64 << 10;

/// The transport for a daemon that is not on this machine. `token` is only for one that is reached over TCP.
pub fn transport(url: &Url, token: Option<&str>, env: &Env, places: &DaemonPaths) -> Transport {
    let tunnel = match url.scheme() {
        "ssh" => Arc::new(ssh::Ssh::new(url, places)) as _,
        "iroh" => Arc::new(iroh::Iroh::new(url, env, places)) as _,
        _ => return Transport::Remote(Arc::new(Remote::new(url.clone(), token, env))),
    };
    Transport::Tunnel { tunnel, may_start: true }
}

pub fn greeting(outcome: Result<(), &Error>) -> String {
    format!("{GREETING}{}\n", serde_json::json!(outcome.err()))
}

/// Returns `None` if the connection ends without one.
async fn read_greeting(connection: &mut (impl AsyncBufRead + Unpin)) -> Option<Result<()>> {
    let mut start = connection.take(MAX_NOISE);
    loop {
        let mut line = Vec::new();
        start.read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
        if let Some((_, json)) = String::from_utf8_lossy(&line).split_once(GREETING) {
            return Some(serde_json::from_str::<Option<Error>>(json).ok()?.map_or(Ok(()), Err));
        }
    }
}

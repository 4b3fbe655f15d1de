//! Detects a stuck daemon, and does not mistake a slow request for one.

use std::path::Path;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::operations::Status;
use super::{Client, Operation, Transport, presence, transport};
use crate::config::Span;
use crate::error::{Error, Kind, Result};

/// How long a daemon may take to answer before it counts as stuck.
pub const SHORT_WAIT: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(30);

/// The daemon enforces all timeouts itself. While a reply is late, the watchdog only checks that the
/// daemon still answers a status request.
pub(super) struct Watchdog {
    first_check_after: Duration,
    /// The time that the daemon has to answer one check.
    timeout: Duration,
    /// When the last check finished, and its error. Requests that were waiting at that time share the result.
    last_check: Mutex<Option<(Instant, Option<Error>)>>,
}

impl Watchdog {
    /// `request_timeout` is the time in which requests should end. A short one makes the checks start sooner.
    pub fn new(request_timeout: Option<Span>) -> Self {
        let last_check = Mutex::default();
        match request_timeout.map(Span::limit) {
            Some(limit) if limit + SHORT_WAIT < 2 * LONG_WAIT => {
                Self { first_check_after: limit, timeout: SHORT_WAIT, last_check }
            }
            _ => Self { first_check_after: LONG_WAIT, timeout: LONG_WAIT, last_check },
        }
    }

    /// Returns only if the daemon gets stuck while a reply is still expected.
    pub async fn wait_until_stuck(&self, client: &Client, expects_answer: impl Fn() -> bool) -> Error {
        sleep(self.first_check_after).await;
        while expects_answer() {
            if let Some(error) = Box::pin(self.check(client)).await {
                return Error { message: format!("{}; the request may yet run", error.message), ..error };
            }
            sleep(LONG_WAIT).await;
        }
        std::future::pending().await
    }

    async fn check(&self, client: &Client) -> Option<Error> {
        let requested_at = Instant::now();
        let mut last_check = self.last_check.lock().await;
        if let Some((_, error)) = last_check.as_ref().filter(|(finished_at, _)| *finished_at >= requested_at)
        {
            return error.clone();
        }
        let client = client.clone().with_notice_handler(drop);
        let error = match client.send_if_running(&Status {}, self.timeout).await {
            Ok(None) => self.check_listener(&client).await,
            outcome => outcome.err().filter(|error| error.kind == Kind::Timeout),
        };
        *last_check = Some((Instant::now(), error.clone()));
        error
    }

    /// No daemon has announced itself. The socket may still be served: it can be forwarded from
    /// elsewhere, or a service manager can be starting the daemon.
    async fn check_listener(&self, client: &Client) -> Option<Error> {
        let Transport::Socket { path, .. } = &client.transport else { return None };
        match client
            .with_transport(Transport::to_listener(path))
            .send_if_running(&Status {}, self.timeout)
            .await
        {
            Ok(None) if !presence::is_alive(path) => Some(not_served_error(path)),
            outcome => outcome.err().filter(|error| error.kind == Kind::Timeout),
        }
    }
}

impl Client {
    /// Returns `None` if no daemon is running, and never starts one. Fails if the reply takes longer than `timeout`.
    pub async fn send_if_running<O: Operation>(
        &self,
        params: &O,
        timeout: Duration,
    ) -> Result<Option<O::Reply>> {
        let client = self.with_transport(self.transport.if_running());
        // Opening a tunnel may take a while, and ssh may ask for a password.
        let is_tunnel = matches!(self.transport, Transport::Tunnel { .. });
        let timeout = if is_tunnel { timeout + LONG_WAIT } else { timeout };
        // Sleep one second at a time, so that time in which this process was suspended does not count.
        let deadline = async {
            for _ in 0..timeout.as_secs() {
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            biased;
            answer = client.send_with_retries(params, &*client.on_notice) => match answer {
                Err(error) if error.kind == Kind::Stopping || error == transport::no_daemon_error() => Ok(None),
                answer => answer.map(Some),
            },
            () = deadline => Err(stuck_error(&self.transport)),
        }
    }
}

fn stuck_error(transport: &Transport) -> Error {
    let pid = match transport {
        Transport::Remote(_) | Transport::Tunnel { .. } => {
            return Error::new(Kind::Timeout, "the remote daemon does not answer")
                .hint("check MCPX_DAEMON_ENDPOINT");
        }
        Transport::Socket { path, .. } if !presence::is_alive(path) => return not_served_error(path),
        Transport::Socket { path, .. } => presence::pid(path),
        Transport::InProcess(_) => None,
    };
    let mut hint = pid.map_or_else(|| "mcpx service restart".into(), |pid| format!("kill -KILL {pid}"));
    if cfg!(target_os = "macos") {
        hint += " # but first answer any privacy dialog that names mcpx";
    }
    Error::new(Kind::Timeout, "the daemon is running, and does not answer").hint(hint)
}

fn not_served_error(socket: &Path) -> Error {
    Error::new(Kind::Timeout, format!("no daemon has started to serve {}", socket.display()))
        .hint("`mcpx doctor` and `mcpx log` say why")
}

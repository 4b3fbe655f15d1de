//! Tells a slow answer from a daemon that is stuck.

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

/// The daemon keeps every time limit, so while an answer is late, this checks that it still runs.
pub(super) struct Watchdog {
    late: Duration,
    patience: Duration,
    /// When the last check ended, and its error. All the requests that waited for it share it.
    last: Mutex<Option<(Instant, Option<Error>)>>,
}

impl Watchdog {
    /// For requests that should end within `timeout`.
    pub fn new(timeout: Option<Span>) -> Self {
        let short = timeout.map(Span::limit).filter(|limit| *limit + SHORT_WAIT < 2 * LONG_WAIT);
        let (late, patience) = short.map_or((LONG_WAIT, LONG_WAIT), |limit| (limit, SHORT_WAIT));
        Self { late, patience, last: Mutex::default() }
    }

    /// Returns only if the daemon gets stuck while an answer is due.
    pub async fn alarm(&self, client: &Client, is_due: impl Fn() -> bool) -> Error {
        sleep(self.late).await;
        while is_due() {
            if let Some(error) = Box::pin(self.check(client)).await {
                return Error { message: format!("{}; the request may yet run", error.message), ..error };
            }
            sleep(LONG_WAIT).await;
        }
        std::future::pending().await
    }

    async fn check(&self, client: &Client) -> Option<Error> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if let Some((_, error)) = last.as_ref().filter(|(ended, _)| *ended >= asked) {
            return error.clone();
        }
        let client = client.clone().hearing(drop);
        let error = match client.ask_if_running(&Status {}, self.patience).await {
            Ok(None) => self.check_listener(&client).await,
            outcome => outcome.err().filter(|error| error.kind == Kind::Timeout),
        };
        last.insert((Instant::now(), error)).1.clone()
    }

    /// No daemon has announced itself. The socket may still be served: it can be forwarded from
    /// elsewhere, or a service manager can be starting the daemon.
    async fn check_listener(&self, client: &Client) -> Option<Error> {
        let Transport::Socket { path, .. } = &client.transport else { return None };
        match client.by(Transport::to_listener(path)).ask_if_running(&Status {}, self.patience).await {
            Ok(None) if !presence::is_alive(path) => Some(unserved(path)),
            outcome => outcome.err().filter(|error| error.kind == Kind::Timeout),
        }
    }
}

impl Client {
    /// `None` if no daemon is running. It starts none, and one that takes longer than `patience` is stuck.
    pub async fn ask_if_running<O: Operation>(
        &self,
        params: &O,
        patience: Duration,
    ) -> Result<Option<O::Reply>> {
        let client = self.by(self.transport.if_running());
        // In steps, so that time for which this process was itself stopped or blocked is not held against the daemon.
        let silence = async {
            for _ in 0..patience.as_secs() {
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            biased;
            answer = client.deliver(params, &*client.on_notice) => match answer {
                Err(error) if error.kind == Kind::Stopping || error == transport::no_daemon_error() => Ok(None),
                answer => answer.map(Some),
            },
            () = silence => Err(stuck(&self.transport)),
        }
    }
}

fn stuck(transport: &Transport) -> Error {
    let pid = match transport {
        Transport::Remote(_) => {
            return Error::new(Kind::Timeout, "the remote daemon does not answer")
                .hint("check MCPX_DAEMON_ENDPOINT");
        }
        Transport::Socket { path, .. } if !presence::is_alive(path) => return unserved(path),
        Transport::Socket { path, .. } => presence::pid(path),
        Transport::Inner(_) => None,
    };
    let mut hint = pid.map_or_else(|| "mcpx service restart".into(), |pid| format!("kill -KILL {pid}"));
    if cfg!(target_os = "macos") {
        hint += " # but first answer any privacy dialog that names mcpx";
    }
    Error::new(Kind::Timeout, "the daemon is running, and does not answer").hint(hint)
}

fn unserved(socket: &Path) -> Error {
    Error::new(Kind::Timeout, format!("no daemon has started to serve {}", socket.display()))
        .hint("`mcpx doctor` and `mcpx log` say why")
}

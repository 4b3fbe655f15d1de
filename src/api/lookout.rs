//! Asks a daemon without ever starting it, and tells a slow answer from a daemon that is stuck.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::sleep;

use super::operations::Status;
use super::{Caller, Client, Connection, Operation, Way, presence, socket};
use crate::config::Span;
use crate::error::{Error, Kind, Result};

/// How long a daemon may take to answer before it counts as stuck.
pub const SHORT_WAIT: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Lookout {
    /// It fails where another would start the daemon.
    pub way: Way,
    /// That of a daemon in another process on this machine.
    pub socket: Option<PathBuf>,
}

impl Lookout {
    /// `None` if no daemon is running.
    pub async fn ask<O: Operation>(
        &self,
        caller: &Caller,
        params: &O,
        patience: Duration,
    ) -> Result<Option<O::Reply>> {
        let client = Client::new(caller, self.way.clone())?;
        self.within(client.ask(params), patience).await
    }

    /// The same, for a request that went by this lookout's way.
    pub async fn within<T>(
        &self,
        answer: impl Future<Output = Result<T>>,
        patience: Duration,
    ) -> Result<Option<T>> {
        // In steps, so that time for which this process was itself stopped or blocked is not held against the daemon.
        let silence = async {
            for _ in 0..patience.as_secs() {
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            biased;
            answer = answer => match answer {
                Err(error) if error.kind == Kind::Stopping || error == absent() => Ok(None),
                answer => answer.map(Some),
            },
            () = silence => Err(self.stuck()),
        }
    }

    /// The daemon keeps every time limit, so while its answer is late, this checks that it still runs.
    pub async fn unless_stuck<T, E: From<Error>>(
        &self,
        caller: impl Fn() -> Result<Caller>,
        answer: impl Future<Output = Result<T, E>>,
        timeout: Option<Span>,
    ) -> Result<T, E> {
        let (late, patience) =
            timeout.map_or((LONG_WAIT, LONG_WAIT), |timeout| (timeout.limit(), SHORT_WAIT));
        let stuck = async {
            sleep(late).await;
            loop {
                if let Ok(caller) = caller()
                    && let Err(error) = Box::pin(self.ask(&caller, &Status {}, patience)).await
                    && error.kind == Kind::Timeout
                {
                    return Error { message: format!("{}; the request may yet run", error.message), ..error };
                }
                sleep(LONG_WAIT).await;
            }
        };
        tokio::select! { biased; answer = answer => answer, error = stuck => Err(error.into()) }
    }

    fn stuck(&self) -> Error {
        if let Way::Remote(_) = self.way {
            return Error::new(Kind::Timeout, "the remote daemon does not answer")
                .hint("check MCPX_DAEMON_ENDPOINT");
        }
        let pid = self.socket.as_deref().and_then(presence::pid);
        Error::new(Kind::Timeout, "the daemon is running, and does not answer")
            .hint(pid.map_or_else(|| "mcpx service restart".into(), |pid| format!("kill -KILL {pid}")))
    }
}

/// A connection to the daemon at this socket, only if it is running.
pub fn connect(path: &Path) -> Result<Box<dyn Connection>> {
    let stream = if presence::is_running(path) { socket::connect(path)? } else { None };
    socket::connection(stream.ok_or_else(absent)?, path)
}

fn absent() -> Error {
    Error::new(Kind::NotFound, "no daemon is running")
}

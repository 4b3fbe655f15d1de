//! Finds out whether an instance still answers, and decides when a silent one has hung.
//!
//! An instance is probed when a request to it is late or abandoned, and before it is used after a long rest.
//! Until it answers, new requests are held back, so that they can time out without having been sent.
//!
//! Many servers handle one request at a time, and cannot answer a probe while they work. So a silent
//! instance has hung only when no one has been waiting for any of its answers for `pool.hangTimeout`.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use crate::config::Span;
use crate::error::{Kind, Result};
use crate::source::Source;

/// While a request has no answer, its instance is probed this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// An instance that leaves a probe unanswered for this long is shown as unresponsive.
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default, PartialEq)]
enum Condition {
    #[default]
    Answering,
    Probing,
    Unresponsive,
}

#[derive(Default)]
pub struct Health {
    condition: watch::Sender<Condition>,
    /// Each request that someone is waiting for holds a receiver.
    awaited_requests: watch::Sender<()>,
    /// Keeps the requests that are held back in the order in which they arrived.
    held_requests: Mutex<()>,
}

/// Asks for a probe when it is dropped, unless the request was answered.
struct AwaitedRequest<'a> {
    health: &'a Health,
    is_answered: bool,
    _awaited: watch::Receiver<()>,
}

impl Drop for AwaitedRequest<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.health.probe();
        }
    }
}

impl Health {
    pub fn is_answering(&self) -> bool {
        *self.condition.borrow() == Condition::Answering
    }

    pub fn is_unresponsive(&self) -> bool {
        *self.condition.borrow() == Condition::Unresponsive
    }

    pub async fn wait_until_answering(&self) {
        let _place = self.held_requests.lock().await;
        let _ = self.condition.subscribe().wait_for(|condition| *condition == Condition::Answering).await;
    }

    /// Starts a probe, unless one is running.
    pub fn probe(&self) {
        if self.is_answering() {
            self.condition.send_replace(Condition::Probing);
        }
    }

    /// Waits for the outcome of a request to the instance. The instance is not replaced in the meantime.
    pub async fn await_answer<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let mut awaited =
            AwaitedRequest { health: self, is_answered: false, _awaited: self.awaited_requests.subscribe() };
        let outcome = tokio::select! {
            biased;
            outcome = request => outcome,
            never = self.probe_regularly() => match never {},
        };
        awaited.is_answered =
            !outcome.as_ref().is_err_and(|error| error.is_cancelled || error.kind == Kind::Timeout);
        outcome
    }

    async fn probe_regularly(&self) -> Infallible {
        loop {
            sleep(PROBE_INTERVAL).await;
            self.probe();
        }
    }

    /// Sends the probes that are asked for. Returns when the instance has hung.
    pub async fn hung(&self, source: &dyn Source, hang_timeout: Span) {
        loop {
            let _ = self.condition.subscribe().wait_for(|condition| *condition == Condition::Probing).await;
            let mark_as_unresponsive = async {
                sleep(UNRESPONSIVE_AFTER).await;
                self.condition.send_replace(Condition::Unresponsive);
                pending::<Infallible>().await
            };
            tokio::select! {
                biased;
                () = source.probe() => self.condition.send_replace(Condition::Answering),
                () = self.not_awaited_for(hang_timeout) => return,
                never = mark_as_unresponsive => match never {},
            };
        }
    }

    async fn not_awaited_for(&self, time: Span) {
        loop {
            self.awaited_requests.closed().await;
            sleep(time.limit()).await;
            // A request that was waiting for a person's confirmation may have been sent since.
            if self.awaited_requests.is_closed() {
                return;
            }
        }
    }
}

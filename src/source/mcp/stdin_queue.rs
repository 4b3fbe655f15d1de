//! The messages that wait to be written to a server's stdin.
//!
//! A message stays in the queue until the pipe takes it. So a request that is cancelled in the meantime can
//! be withdrawn, and does not run when a stalled server starts reading again.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::AsyncWrite;
use tokio::sync::Notify;

use super::encoder::Encoded;
use crate::lock::lock;

/// The most messages that are sent in one write.
const MAX_BATCH: usize = 64;

#[derive(Default)]
pub struct StdinQueue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    messages: VecDeque<QueuedMessage>,
    is_closed: bool,
}

struct QueuedMessage {
    request_id: Option<i64>,
    /// What is left to write.
    rest: Encoded,
    is_partly_written: bool,
}

impl StdinQueue {
    pub fn push(&self, request_id: Option<i64>, rest: Encoded) {
        lock(&self.state).messages.push_back(QueuedMessage { request_id, rest, is_partly_written: false });
        self.changed.notify_one();
    }

    /// Makes sure that the server never gets this request. Returns false if it is too late for that.
    pub fn withdraw(&self, id: i64) -> bool {
        let messages = &mut lock(&self.state).messages;
        let Some(position) = messages.iter().position(|message| message.request_id == Some(id)) else {
            return false;
        };
        if messages[position].is_partly_written {
            // Some servers exit when they read a broken line, so this one has to be finished.
            return messages[position].rest.turn_into_cancellation(id);
        }
        messages.remove(position);
        true
    }

    /// Makes `write_to` return once the queue is empty.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_one();
    }

    pub async fn write_to(&self, mut stdin: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            while !lock(&self.state).messages.is_empty() {
                poll_fn(|context| self.poll_write(Pin::new(&mut stdin), context)).await?;
            }
            if lock(&self.state).is_closed {
                return Ok(());
            }
            self.changed.notified().await;
        }
    }

    /// Writes as much as the pipe takes now, and removes that from the queue.
    fn poll_write(&self, stdin: Pin<&mut impl AsyncWrite>, context: &mut Context) -> Poll<io::Result<()>> {
        let messages = &mut lock(&self.state).messages;
        let batch = messages.iter().take(MAX_BATCH);
        let parts =
            batch.flat_map(|message| [&message.rest.start, &message.rest.arguments, &message.rest.end]);
        let slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        if slices.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let mut written = ready!(stdin.poll_write_vectored(context, &slices))?;
        while written > 0
            && let Some(message) = messages.front_mut()
        {
            message.is_partly_written = true;
            for part in [&mut message.rest.start, &mut message.rest.arguments, &mut message.rest.end] {
                let length = written.min(part.len());
                part.advance(length);
                written -= length;
            }
            messages.pop_front_if(|message| message.rest.end.is_empty());
        }
        Poll::Ready(Ok(()))
    }
}

//! Tracks the requests that one server is working on, and finds the request that a message from
//! the server belongs to.
//!
//! On stdio, a question or a log message does not say which request caused it. mcpx gives such a
//! message to a session only if it cannot be meant for any other session.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::Value;

use crate::api::ANONYMOUS;
use crate::source::Context;

/// How long a server is assumed to keep working on a request that mcpx has abandoned.
const ABANDONED_REQUEST_LIFETIME: Duration = Duration::from_secs(10);
/// Requests that one command sends within this time are assumed to ask their questions in order.
const BURST_WINDOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct InFlightRequests {
    /// By request id, in the order in which they were sent.
    requests: IndexMap<i64, InFlightRequest>,
    /// The sessions that have abandoned a request, and when they did.
    abandoned: Vec<(String, Instant)>,
}

pub struct InFlightRequest {
    pub context: Context,
    pub progress_token: Value,
    /// The task that the request is about, if any.
    pub task_id: Option<String>,
    pub questions_asked: usize,
    pub sent_at: Instant,
}

/// The id of the task that a server's message says it belongs to.
pub fn related_task(params: &Value) -> Option<&str> {
    params["_meta"]["io.modelcontextprotocol/related-task"]["taskId"].as_str()
}

impl InFlightRequest {
    fn invocation(&self) -> Option<&str> {
        self.context.requester.as_ref().map(|requester| requester.invocation.as_str())
    }

    fn session(&self) -> Option<&str> {
        self.context.requester.as_ref().map(|requester| requester.session.as_str())
    }
}

impl InFlightRequests {
    pub fn add(&mut self, id: i64, request: InFlightRequest) {
        self.requests.insert(id, request);
    }

    pub fn remove(&mut self, id: i64, was_answered: bool) {
        let Some(request) = self.requests.shift_remove(&id) else { return };
        if !was_answered && let Some(session) = request.session() {
            self.abandoned.retain(|(_, when)| when.elapsed() < ABANDONED_REQUEST_LIFETIME);
            self.abandoned.push((session.to_owned(), Instant::now()));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &InFlightRequest> {
        self.requests.values()
    }

    /// Finds the request that a message with these `params` belongs to. Over HTTP, `origin` is the id
    /// of the request whose response carried the message.
    pub fn find_owner(&mut self, origin: Option<i64>, params: &Value) -> Option<&mut InFlightRequest> {
        if let Some(id) = origin {
            return self.requests.get_mut(&id);
        }
        if let Some(task_id) = related_task(params) {
            return self.requests.values_mut().find(|request| request.task_id.as_deref() == Some(task_id));
        }
        let session = self.iter().find_map(InFlightRequest::session)?;
        if self.may_be_for_another_session(session) {
            return None;
        }
        // Choose the newest of the requests that have had the fewest questions. If that request was
        // sent in a burst with others, choose the first of the burst.
        let newest = self.iter().max_by_key(|request| (Reverse(request.questions_asked), request.sent_at))?;
        let first_of_burst = self.iter().position(|request| {
            request.questions_asked == newest.questions_asked
                && request.invocation() == newest.invocation()
                && request.sent_at + BURST_WINDOW > newest.sent_at
        })?;
        Some(&mut self.requests[first_of_burst])
    }

    fn may_be_for_another_session(&self, session: &str) -> bool {
        if self.iter().any(|request| request.session() != Some(session)) {
            return true;
        }
        self.abandoned.iter().any(|(other, when)| {
            // A user with no session may interrupt a command and run it again. The two commands have
            // different anonymous sessions, but count as the same user.
            let both_are_anonymous = other.starts_with(ANONYMOUS) && session.starts_with(ANONYMOUS);
            when.elapsed() < ABANDONED_REQUEST_LIFETIME && other != session && !both_are_anonymous
        })
    }
}

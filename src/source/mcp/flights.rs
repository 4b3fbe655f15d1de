//! The requests in flight on one server, and whose a message from it is.
//!
//! On stdio, nothing ties a question or a log message to a request. It is then taken as a session's
//! only if no other session could be meant.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::Value;

use crate::api::ANONYMOUS;
use crate::source::Context;

/// For this long, a server may still be working on a call that was given up.
const AFTERMATH: Duration = Duration::from_secs(10);
/// Calls that one command begins this close together are taken to ask in the order in which they were sent.
const BURST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Flights {
    flights: IndexMap<i64, Flight>,
    abandoned: Vec<(String, Instant)>,
}

pub struct Flight {
    pub context: Context,
    pub progress_token: Value,
    /// The task that it waits for.
    pub task: Option<String>,
    pub questions: usize,
    pub began: Instant,
}

/// The task that a server's message says it is for.
pub fn related_task(params: &Value) -> Option<&str> {
    params["_meta"]["io.modelcontextprotocol/related-task"]["taskId"].as_str()
}

impl Flight {
    fn invocation(&self) -> Option<&str> {
        self.context.audience.as_ref().map(|audience| audience.invocation.as_str())
    }

    fn session(&self) -> Option<&str> {
        self.context.audience.as_ref().map(|audience| audience.session.as_str())
    }
}

impl Flights {
    pub fn add(&mut self, id: i64, flight: Flight) {
        self.flights.insert(id, flight);
    }

    pub fn remove(&mut self, id: i64, was_answered: bool) {
        let flight = self.flights.shift_remove(&id).filter(|_| !was_answered);
        if let Some(session) = flight.as_ref().and_then(Flight::session) {
            self.abandoned.retain(|(_, when)| when.elapsed() < AFTERMATH);
            self.abandoned.push((session.to_owned(), Instant::now()));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Flight> {
        self.flights.values()
    }

    /// `origin` is the request on whose own stream the message came.
    pub fn owner(&mut self, origin: Option<i64>, params: &Value) -> Option<&mut Flight> {
        if let Some(id) = origin {
            return self.flights.get_mut(&id);
        }
        if let Some(task) = related_task(params) {
            return self.flights.values_mut().find(|flight| flight.task.as_deref() == Some(task));
        }
        let session = self.all().find_map(Flight::session)?;
        // Someone in no session who interrupts a command and runs it again is no stranger.
        let is_a_stranger = |other: &str| {
            other != session && !(other.starts_with(ANONYMOUS) && session.starts_with(ANONYMOUS))
        };
        if self.all().any(|flight| flight.session() != Some(session))
            || self.abandoned.iter().any(|(other, when)| when.elapsed() < AFTERMATH && is_a_stranger(other))
        {
            return None;
        }
        // Among one session's calls, the newest that has been asked the least is the likeliest.
        let likeliest = self.all().max_by_key(|flight| (Reverse(flight.questions), flight.began))?;
        let is_of_its_burst = |flight: &Flight| {
            (flight.questions, flight.invocation()) == (likeliest.questions, likeliest.invocation())
                && flight.began + BURST > likeliest.began
        };
        let first = self.all().position(is_of_its_burst)?;
        Some(&mut self.flights[first])
    }
}

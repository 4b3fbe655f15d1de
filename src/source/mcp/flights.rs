//! The requests in flight on one server, and whose a message from it is.
//!
//! On stdio, nothing ties a question or a log message to a request. It is then taken as a session's
//! only if no other session could be meant.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::Value;

use crate::source::Context;

/// For this long, a server may still be working on a call that was given up.
const AFTERMATH: Duration = Duration::from_secs(10);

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
}

impl Flight {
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
        if let Some(task) = params["_meta"]["io.modelcontextprotocol/related-task"]["taskId"].as_str()
            && let Some(at) = self.flights.values().position(|flight| flight.task.as_deref() == Some(task))
        {
            return Some(&mut self.flights[at]);
        }
        let recent = self.abandoned.iter().filter(|(_, when)| when.elapsed() < AFTERMATH);
        let mut sessions =
            self.all().filter_map(Flight::session).chain(recent.map(|(session, _)| session.as_str()));
        let first = sessions.next()?;
        let is_certain = sessions.all(|session| session == first)
            && params["_meta"]["io.modelcontextprotocol/related-task"].is_null();
        drop(sessions);
        // Among one session's calls, the newest that has been asked the least is the likeliest.
        self.flights.values_mut().rev().min_by_key(|flight| flight.questions).filter(|_| is_certain)
    }
}

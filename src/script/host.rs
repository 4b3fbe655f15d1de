//! What a script has started and is waiting for: calls and timers, under one deadline.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use tokio::runtime::Runtime;
use tokio::task::{AbortHandle, JoinSet};

use super::{Flow, Output, Sink};
use crate::api::operations::{Call, Functions, KeepAlive, ListSessions, NameSession, StopSession};
use crate::api::{Client, Operation};
use crate::config::Span;
use crate::error::{Error, Kind, Result};

/// The script's own number for something that it waits for.
pub type Ticket = u32;

pub enum Outcome {
    Call(Result<Box<RawValue>>),
    Timer,
}

pub struct Host {
    pub session: String,
    sink: Sink,
    /// Set once the sink wants no more, with its error if it had one.
    halted: OnceCell<Result<()>>,
    deadline: Instant,
    timeout: Span,
    runtime: Arc<Runtime>,
    client: Arc<Client>,
    tasks: RefCell<JoinSet<(Ticket, Outcome)>>,
    calls_out: Cell<usize>,
    timers: RefCell<HashMap<Ticket, AbortHandle>>,
}

impl Host {
    pub fn new(
        runtime: Arc<Runtime>,
        client: Arc<Client>,
        session: String,
        timeout: Span,
        sink: Sink,
    ) -> Self {
        Self {
            session,
            sink,
            halted: OnceCell::new(),
            deadline: Instant::now() + timeout.limit(),
            timeout,
            runtime,
            client,
            tasks: RefCell::default(),
            calls_out: Cell::new(0),
            timers: RefCell::default(),
        }
    }

    pub fn write(&self, output: Output) {
        match (self.sink)(output) {
            Ok(Flow::Continue(())) => {}
            outcome => drop(self.halted.set(outcome.map(drop))),
        }
    }

    /// How the script ends, if it has to end now.
    pub fn interruption(&self) -> Option<Result<()>> {
        self.halted
            .get()
            .cloned()
            .or_else(|| (Instant::now() >= self.deadline).then(|| Err(self.out_of_time())))
    }

    pub fn call(&self, ticket: Ticket, tool: String, args: String) {
        self.calls_out.update(|calls| calls + 1);
        let client = self.client.clone();
        let call = async move {
            let args = RawValue::from_string(args)
                .map_err(|cause| Error::new(Kind::Arguments, cause.to_string()))?;
            client.ask(&Call { tool, args: Some(args), ..Call::default() }).await
        };
        self.tasks
            .borrow_mut()
            .spawn_on(async move { (ticket, Outcome::Call(call.await)) }, self.runtime.handle());
    }

    pub fn set_timer(&self, ticket: Ticket, delay: Duration) {
        let due = tokio::time::Instant::now() + delay.min(self.timeout.limit());
        let timer = async move {
            tokio::time::sleep_until(due).await;
            (ticket, Outcome::Timer)
        };
        self.timers
            .borrow_mut()
            .insert(ticket, self.tasks.borrow_mut().spawn_on(timer, self.runtime.handle()));
    }

    pub fn clear_timer(&self, ticket: Ticket) {
        self.timers.borrow_mut().remove(&ticket).iter().for_each(AbortHandle::abort);
    }

    pub fn functions(&self, namespace: String) -> Result<Vec<String>> {
        self.ask(&Functions { namespace })
    }

    /// Runs one of `mcpx session`'s verbs, and gives its answer as JSON.
    pub fn session(&self, verb: &str, value: String, session: Option<String>) -> Result<String> {
        let answer = match verb {
            "name" => serde_json::to_string(&self.ask(&NameSession { name: value, session })?),
            "keepalive" => serde_json::to_string(
                &self.ask(&KeepAlive { idle_timeout: value.parse().map_err(Error::usage)?, session })?,
            ),
            "stop" => serde_json::to_string(&self.ask(&StopSession { session })?),
            _ => serde_json::to_string(&self.ask(&ListSessions {})?),
        };
        answer.map_err(|cause| Error::failed(cause.to_string()))
    }

    fn ask<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        self.wait(self.client.ask(params))?
    }

    pub fn calls_out(&self) -> usize {
        self.calls_out.get()
    }

    /// The next thing to finish; `None` when nothing is out, or nothing finishes `before` a time.
    pub fn next(&self, before: Option<Instant>) -> Result<Option<(Ticket, Outcome)>> {
        let mut tasks = self.tasks.borrow_mut();
        loop {
            let next = async {
                match before {
                    Some(time) => {
                        tokio::time::timeout_at(time.into(), tasks.join_next()).await.unwrap_or(None)
                    }
                    None => tasks.join_next().await,
                }
            };
            match self.wait(next)? {
                Some(Err(_cleared_timer)) => {}
                Some(Ok((ticket, outcome))) => {
                    self.calls_out.update(|calls| calls - usize::from(matches!(outcome, Outcome::Call(_))));
                    self.timers.borrow_mut().remove(&ticket);
                    return Ok(Some((ticket, outcome)));
                }
                None => return Ok(None),
            }
        }
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let outcome =
            self.runtime.block_on(async { tokio::time::timeout_at(self.deadline.into(), work).await });
        outcome.map_err(|_| self.out_of_time())
    }

    fn out_of_time(&self) -> Error {
        Error::new(Kind::Timeout, format!("the script did not finish within {}", self.timeout))
            .hint("allow longer with --timeout")
    }
}

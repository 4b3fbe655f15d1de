//! Sends operations to the daemon. It needs nothing but a single-threaded runtime.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::sync::Mutex;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use super::{Caller, Line, Notice, Operation, PREFIX, REQUEST_LIMIT, Request, too_large};
use crate::error::{Error, Kind, Result};

/// Each request in flight has a connection of its own. This stays under macOS's 256 descriptors.
const MOST_CONNECTIONS: usize = 128;
/// How often a request that no daemon began is offered to another.
const ATTEMPTS: usize = 8;

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

type Connect = dyn Fn() -> Result<Box<dyn Connection>> + Send + Sync;
type Sender = SendRequest<Full<Bytes>>;

pub struct Client {
    caller: Box<RawValue>,
    connect: Box<Connect>,
    on_notice: fn(Notice),
    idle: Mutex<Vec<Sender>>,
    permits: Semaphore,
}

impl Client {
    pub fn new(caller: &Caller, connect: Box<Connect>, on_notice: fn(Notice)) -> Result<Self> {
        let caller = to_raw_value(caller)
            .map_err(|cause| Error::usage(format!("cannot work in this directory: {cause}")))?;
        Ok(Self {
            caller,
            connect,
            on_notice,
            idle: Mutex::default(),
            permits: Semaphore::new(MOST_CONNECTIONS),
        })
    }

    /// Dropping the future closes its connection, which cancels the operation.
    pub async fn ask<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        let request = Request { caller: Some(&self.caller), params: Some(params) };
        let body =
            Bytes::from(serde_json::to_vec(&request).map_err(|cause| Error::usage(cause.to_string()))?);
        if body.len() > REQUEST_LIMIT {
            return Err(too_large("the request"));
        }
        let _permit = self.permits.acquire().await;
        for _ in 1..ATTEMPTS {
            match self.attempt::<O>(body.clone()).await {
                Err(error) if error.kind == Kind::Stopping => self.idle.lock().expect("not poisoned").clear(),
                outcome => return outcome,
            }
        }
        self.attempt::<O>(body).await
    }

    async fn attempt<O: Operation>(&self, body: Bytes) -> Result<O::Reply> {
        let kept = self.idle.lock().expect("not poisoned").pop();
        let mut sender = match kept {
            Some(sender) => sender,
            None => {
                let (sender, connection) =
                    http1::handshake(TokioIo::new((self.connect)()?)).await.map_err(lost)?;
                tokio::spawn(connection);
                sender
            }
        };
        let request = http::Request::post(format!("{PREFIX}{}", O::NAME)).header(http::header::HOST, "mcpx");
        sender.ready().await.map_err(|_| turned_away())?;
        let response = sender.try_send_request(request.body(Full::new(body)).expect("a fixed path")).await;
        let response = response.map_err(|mut failure| match failure.take_message() {
            Some(_) => turned_away(),
            None if was_never_read(failure.error()) => turned_away(),
            None => lost(failure.into_error()),
        })?;
        let outcome = self.read::<O>(response.into_body()).await?;
        self.idle.lock().expect("not poisoned").push(sender);
        outcome
    }

    /// The outer error is the connection's, the inner one the operation's.
    async fn read<O: Operation>(&self, mut body: Incoming) -> Result<Result<O::Reply>> {
        let (mut line, mut outcome) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let mut data = frame.map_err(lost)?.into_data().unwrap_or_default();
            while let Some(end) = memchr::memchr(b'\n', &data) {
                line.extend_from_slice(&data.split_to(end + 1));
                match serde_json::from_slice(&std::mem::take(&mut line)).map_err(misunderstood)? {
                    Line::Notice(notice) => (self.on_notice)(notice),
                    Line::Result(reply) => outcome = Some(Ok(reply)),
                    Line::Error(error) => outcome = Some(Err(error)),
                }
            }
            line.extend_from_slice(&data);
        }
        outcome.ok_or_else(|| misunderstood("it has no result"))
    }
}

/// On a unix socket, these two mean that the other end closed with our bytes unread. Had it read
/// the whole request, we would see an end of file instead.
fn was_never_read(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| matches!(cause.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe))
}

fn turned_away() -> Error {
    Error::new(Kind::Stopping, "the daemon closes its connections without answering")
        .hint("run `mcpx daemon` in a terminal to see why")
}

fn lost(cause: hyper::Error) -> Error {
    Error::failed(format!("lost the daemon before it answered: {cause}"))
        .hint("the request may have run, so it was not sent again; the next command starts a new daemon")
}

fn misunderstood(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot understand the daemon's reply: {cause}"))
        .hint("it may be another version; run `mcpx stop`")
}

//! Sends operations to the daemon. It needs nothing but a single-threaded runtime.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, USER_AGENT};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::io::InspectWriter;

use super::transport::Connect;
use super::watchdog::Watchdog;
use super::{
    AGENT, Caller, Connection, Line, Notice, Operation, PREFIX, REQUEST_LIMIT, Request, Transport, too_large,
};
use crate::config::Span;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

/// Each request in flight has a connection of its own. This stays under macOS's 256 descriptors.
const MAX_CONNECTIONS: usize = 128;
/// How often a request that no daemon began is offered to another.
const ATTEMPTS: u32 = 11;
/// The longest pause between two tries to connect to a daemon that is busy or starting.
const MAX_CONNECT_PAUSE: Duration = Duration::from_millis(250);

type OnNotice<'a> = dyn Fn(Notice) + Send + Sync + 'a;

/// Its clones share its connections.
#[derive(Clone)]
pub struct Client {
    caller: Arc<RawValue>,
    pub(super) transport: Transport,
    pub(super) on_notice: Arc<OnNotice<'static>>,
    watchdog: Arc<Watchdog>,
    idle: Arc<Mutex<Vec<Link>>>,
    permits: Arc<Semaphore>,
}

impl Client {
    pub fn new(caller: &Caller, transport: Transport) -> Result<Self> {
        let caller = to_raw_value(caller)
            .map_err(|cause| Error::usage(format!("cannot work in this directory: {cause}")))?;
        Ok(Self::unconnected(caller.into(), transport, Arc::new(drop)))
    }

    /// With connections of its own.
    pub(super) fn by(&self, transport: Transport) -> Self {
        Self::unconnected(self.caller.clone(), transport, self.on_notice.clone())
    }

    fn unconnected(caller: Arc<RawValue>, transport: Transport, on_notice: Arc<OnNotice<'static>>) -> Self {
        let watchdog = Watchdog::new(None).into();
        let permits = Semaphore::new(MAX_CONNECTIONS).into();
        Self { caller, transport, on_notice, watchdog, idle: Arc::default(), permits }
    }

    /// For requests that should end within `timeout`, so that a stuck daemon is noticed soon after.
    pub fn expecting(self, timeout: Option<Span>) -> Self {
        Self { watchdog: Watchdog::new(timeout).into(), ..self }
    }

    pub fn hearing(self, on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self { on_notice: Arc::new(on_notice), ..self }
    }

    /// Waits for as long as the daemon is not stuck. Dropping the future closes its connection, which cancels the operation.
    pub async fn ask<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        // An open stream owes no answer, and checks on its behalf would wake an idle daemon.
        let is_due = AtomicBool::new(!matches!(self.transport, Transport::Inner(_)));
        let hear = |notice| {
            is_due.fetch_and(notice != Notice::Listening, Ordering::Relaxed);
            (self.on_notice)(notice);
        };
        tokio::select! {
            biased;
            answer = self.deliver(params, &hear) => answer,
            stuck = self.watchdog.alarm(self, || is_due.load(Ordering::Relaxed)) => Err(stuck),
        }
    }

    pub(super) async fn deliver<O: Operation>(&self, params: &O, hear: &OnNotice<'_>) -> Result<O::Reply> {
        let request = Request { caller: Some(&self.caller), params: Some(params) };
        let body =
            Bytes::from(serde_json::to_vec(&request).map_err(|cause| Error::usage(cause.to_string()))?);
        if body.len() > REQUEST_LIMIT {
            return Err(too_large("the request"));
        }
        let _permit = self.permits.acquire().await;
        for retry in 0..ATTEMPTS - 1 {
            match self.attempt::<O>(body.clone(), hear).await {
                // Between two daemons, systemd turns away all that come for as long as they keep coming.
                Err(error) if error.kind == Kind::Stopping => sleep(Duration::from_millis(1 << retry)).await,
                outcome => return outcome,
            }
        }
        self.attempt::<O>(body, hear).await
    }

    async fn attempt<O: Operation>(&self, body: Bytes, hear: &OnNotice<'_>) -> Result<O::Reply> {
        let connect = match &self.transport {
            Transport::Inner(connect) | Transport::Socket { connect_or_start: connect, .. } => connect,
            Transport::Remote(remote) => {
                return Self::read::<O>(remote.post(O::NAME, body).await?, hear).await?;
            }
        };
        let kept = lock(&self.idle).pop();
        let mut link = match kept {
            Some(link) => link,
            None => Link::open(connect_when_ready(connect).await?).await?,
        };
        let request = http::Request::post(format!("{PREFIX}{}", O::NAME))
            .header(HOST, "mcpx")
            .header(USER_AGENT, format!("{AGENT}{}", env!("CARGO_PKG_VERSION")));
        let response = link.send(request.body(Full::new(body)).expect("a fixed path")).await;
        // The other connections go to the same daemon. Not for less: closing them all ends the invocation.
        let response = response.inspect_err(|_| lock(&self.idle).clear())?;
        let outcome = Self::read::<O>(response.into_body(), hear).await?;
        match &outcome {
            Err(error) if error.kind == Kind::Stopping => lock(&self.idle).clear(),
            _ => lock(&self.idle).push(link),
        }
        outcome
    }

    /// The outer error is the connection's, the inner one the operation's.
    async fn read<O: Operation>(
        mut body: impl hyper::body::Body<Data = Bytes, Error: std::fmt::Display> + Unpin,
        hear: &OnNotice<'_>,
    ) -> Result<Result<O::Reply>> {
        let mut line = Vec::new();
        let mut outcome = None;
        while let Some(frame) = body.frame().await {
            let mut data = frame.map_err(lost)?.into_data().unwrap_or_default();
            while let Some(end) = memchr::memchr(b'\n', &data) {
                line.extend_from_slice(&data.split_to(end + 1));
                match serde_json::from_slice(&std::mem::take(&mut line)).map_err(misunderstood)? {
                    Line::Notice(notice) => hear(notice),
                    Line::Result(reply) => outcome = Some(Ok(reply)),
                    Line::Error(error) => outcome = Some(Err(error)),
                }
            }
            line.extend_from_slice(&data);
        }
        outcome.ok_or_else(|| misunderstood("it has no result"))
    }
}

/// Tries again for as long as the socket is busy. The caller's check for a stuck daemon ends the wait.
async fn connect_when_ready(connect: &Connect) -> Result<Box<dyn Connection>> {
    let mut pause = Duration::from_millis(2);
    loop {
        match connect() {
            Err(error) if error.kind == Kind::Busy => sleep(pause).await,
            outcome => return outcome,
        }
        pause = MAX_CONNECT_PAUSE.min(pause * 2);
    }
}

/// One connection to the daemon.
struct Link {
    sender: SendRequest<Full<Bytes>>,
    /// Whether any of the current request has gone out.
    has_written: Arc<AtomicBool>,
}

impl Link {
    async fn open(stream: Box<dyn Connection>) -> Result<Self> {
        let has_written = Arc::new(AtomicBool::new(false));
        let flag = has_written.clone();
        let stream = InspectWriter::new(stream, move |_: &[u8]| flag.store(true, Ordering::Relaxed));
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(lost)?;
        tokio::spawn(connection);
        Ok(Self { sender, has_written })
    }

    /// Fails as `Stopping` only if the daemon cannot have had the whole request.
    async fn send(&mut self, request: http::Request<Full<Bytes>>) -> Result<http::Response<Incoming>> {
        self.has_written.store(false, Ordering::Relaxed);
        self.sender.ready().await.map_err(|_| turned_away())?;
        self.sender.send_request(request).await.map_err(|error| {
            // On a unix socket, these errors mean that the other end closed with our bytes unread.
            // An end of file could mean either.
            let cause =
                error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
            let was_unread = matches!(
                cause,
                Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::NotConnected)
            );
            if was_unread || !self.has_written.load(Ordering::Relaxed) { turned_away() } else { lost(error) }
        })
    }
}

pub(super) fn turned_away() -> Error {
    Error::new(Kind::Stopping, "the daemon closes its connections without answering")
        .hint("`mcpx doctor` and `mcpx log` say why")
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("lost the daemon before it answered: {cause}"))
        .hint("the request may have run, so it was not sent again; the next command starts a new daemon")
}

fn misunderstood(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot understand the daemon's reply: {cause}"))
        .hint("it may be another version; run `mcpx stop`")
}

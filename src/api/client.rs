//! The client that sends operations to the daemon. It needs only a single-threaded runtime.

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

/// Each running request has its own connection. This limit stays below macOS's 256 open files.
const MAX_CONNECTIONS: usize = 128;
/// How many times a request is sent. It is repeated only if no daemon can have started to run it.
const MAX_ATTEMPTS: u32 = 11;
/// The longest pause between two tries to connect to a daemon that is busy or starting.
const MAX_CONNECT_PAUSE: Duration = Duration::from_millis(250);

type OnNotice<'a> = dyn Fn(Notice) + Send + Sync + 'a;

/// Clones of a client share one pool of connections.
#[derive(Clone)]
pub struct Client {
    caller: Arc<RawValue>,
    pub(super) transport: Transport,
    pub(super) on_notice: Arc<OnNotice<'static>>,
    watchdog: Arc<Watchdog>,
    idle: Arc<Mutex<Vec<HttpConnection>>>,
    permits: Arc<Semaphore>,
}

impl Client {
    pub fn new(caller: &Caller, transport: Transport) -> Result<Self> {
        let caller = to_raw_value(caller)
            .map_err(|cause| Error::usage(format!("cannot work in this directory: {cause}")))?;
        Ok(Self::unconnected(caller.into(), transport, Arc::new(drop)))
    }

    /// Returns a client for the same caller, with a separate pool of connections.
    pub(super) fn with_transport(&self, transport: Transport) -> Self {
        Self::unconnected(self.caller.clone(), transport, self.on_notice.clone())
    }

    fn unconnected(caller: Arc<RawValue>, transport: Transport, on_notice: Arc<OnNotice<'static>>) -> Self {
        let watchdog = Watchdog::new(None).into();
        let max_connections = match &transport {
            Transport::Tunnel { tunnel, .. } => tunnel.max_connections(),
            _ => MAX_CONNECTIONS,
        };
        let permits = Semaphore::new(max_connections).into();
        Self { caller, transport, on_notice, watchdog, idle: Arc::default(), permits }
    }

    /// Sets the time in which requests should end, so that a stuck daemon is noticed soon after it.
    pub fn with_timeout(self, timeout: Option<Span>) -> Self {
        Self { watchdog: Watchdog::new(timeout).into(), ..self }
    }

    pub fn with_notice_handler(self, on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self { on_notice: Arc::new(on_notice), ..self }
    }

    /// Shows each notice to `observe`, before the handler gets it.
    pub fn with_notice_observer(self, observe: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        let handle = self.on_notice.clone();
        self.with_notice_handler(move |notice| {
            observe(&notice);
            handle(notice);
        })
    }

    /// Shows a warning wherever the daemon's warnings are shown.
    pub fn warn(&self, message: String) {
        (self.on_notice)(Notice::Warning { message, declined: false });
    }

    /// Sends a request and waits for its reply, unless the daemon is stuck.
    ///
    /// Dropping the future closes its connection, which cancels the operation.
    pub async fn send<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        // A stream of events may stay silent for hours. Checking on it would keep waking an idle daemon.
        let expects_answer = AtomicBool::new(!matches!(self.transport, Transport::InProcess(_)));
        let on_notice = |notice| {
            if notice == Notice::Listening {
                expects_answer.store(false, Ordering::Relaxed);
            }
            (self.on_notice)(notice);
        };
        tokio::select! {
            biased;
            answer = self.send_with_retries(params, &on_notice) => answer,
            stuck = self.watchdog.wait_until_stuck(self, || expects_answer.load(Ordering::Relaxed)) => Err(stuck),
        }
    }

    pub(super) async fn send_with_retries<O: Operation>(
        &self,
        params: &O,
        on_notice: &OnNotice<'_>,
    ) -> Result<O::Reply> {
        let request = Request { caller: Some(&self.caller), params: Some(params) };
        let json = serde_json::to_vec(&request).map_err(|cause| Error::usage(cause.to_string()))?;
        let body = Bytes::from(json);
        if body.len() > REQUEST_LIMIT {
            return Err(too_large("the request"));
        }
        let _permit = self.permits.acquire().await;
        for retry in 0..MAX_ATTEMPTS - 1 {
            match self.send_once::<O>(body.clone(), on_notice).await {
                // After a daemon exits, systemd drops new connections until they pause. So back off.
                Err(error) if error.kind == Kind::Stopping => sleep(Duration::from_millis(1 << retry)).await,
                outcome => return outcome,
            }
        }
        self.send_once::<O>(body, on_notice).await
    }

    async fn send_once<O: Operation>(&self, body: Bytes, on_notice: &OnNotice<'_>) -> Result<O::Reply> {
        let reused = lock(&self.idle).pop();
        let mut connection = match (reused, &self.transport) {
            (Some(connection), _) => connection,
            (None, Transport::InProcess(connect) | Transport::Socket { connect_or_start: connect, .. }) => {
                HttpConnection::open(connect_when_ready(connect).await?).await?
            }
            (None, Transport::Tunnel { tunnel, may_start }) => {
                HttpConnection::open(tunnel.open(*may_start).await?).await?
            }
            (None, Transport::Remote(remote)) => {
                return Self::read_reply::<O>(remote.post(O::NAME, body).await?, on_notice).await?;
            }
        };
        // A daemon retires when it sees a newer client, and one on another machine has not been upgraded.
        let is_local = !matches!(self.transport, Transport::Tunnel { .. });
        let version = if is_local { env!("CARGO_PKG_VERSION") } else { "0.0.0" };
        let request = http::Request::post(format!("{PREFIX}{}", O::NAME))
            .header(HOST, "mcpx")
            .header(USER_AGENT, format!("{AGENT}{version}"));
        let response = connection.send(request.body(Full::new(body)).expect("a fixed path")).await;
        // If the daemon is gone, the idle connections are dead too. In every other case keep them open,
        // because the daemon treats the command as finished when its last connection closes.
        let response = response.inspect_err(|_| lock(&self.idle).clear())?;
        let outcome = Self::read_reply::<O>(response.into_body(), on_notice).await?;
        match &outcome {
            Err(error) if error.kind == Kind::Stopping => lock(&self.idle).clear(),
            _ => lock(&self.idle).push(connection),
        }
        outcome
    }

    /// The outer error means that the connection failed. The inner error is the operation's own.
    async fn read_reply<O: Operation>(
        mut body: impl hyper::body::Body<Data = Bytes, Error: std::fmt::Display> + Unpin,
        on_notice: &OnNotice<'_>,
    ) -> Result<Result<O::Reply>> {
        let mut line = Vec::new();
        let mut outcome = None;
        while let Some(frame) = body.frame().await {
            let mut data = frame.map_err(lost_connection_error)?.into_data().unwrap_or_default();
            while let Some(end) = memchr::memchr(b'\n', &data) {
                line.extend_from_slice(&data.split_to(end + 1));
                match serde_json::from_slice(&std::mem::take(&mut line)).map_err(bad_reply_error)? {
                    Line::Notice(notice) => on_notice(notice),
                    Line::Result(reply) => outcome = Some(Ok(reply)),
                    Line::Error(error) => outcome = Some(Err(error)),
                }
            }
            line.extend_from_slice(&data);
        }
        outcome.ok_or_else(|| bad_reply_error("it has no result"))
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

struct HttpConnection {
    sender: SendRequest<Full<Bytes>>,
    /// Whether any bytes of the current request have been written.
    has_written: Arc<AtomicBool>,
}

impl HttpConnection {
    async fn open(stream: Box<dyn Connection>) -> Result<Self> {
        let has_written = Arc::new(AtomicBool::new(false));
        let flag = has_written.clone();
        let stream = InspectWriter::new(stream, move |_: &[u8]| flag.store(true, Ordering::Relaxed));
        let (sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(lost_connection_error)?;
        tokio::spawn(connection);
        Ok(Self { sender, has_written })
    }

    /// Fails with `Stopping`, which allows a retry, only if the daemon cannot have read the whole request.
    async fn send(&mut self, request: http::Request<Full<Bytes>>) -> Result<http::Response<Incoming>> {
        self.has_written.store(false, Ordering::Relaxed);
        self.sender.ready().await.map_err(|_| refused_error())?;
        self.sender.send_request(request).await.map_err(|error| {
            // On a unix socket, these errors mean that the other end closed with our bytes unread.
            // After a plain end of file, we cannot know whether it read them.
            let cause =
                error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
            let was_unread = matches!(
                cause,
                Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::NotConnected)
            );
            if was_unread || !self.has_written.load(Ordering::Relaxed) {
                refused_error()
            } else {
                lost_connection_error(error)
            }
        })
    }
}

pub(super) fn refused_error() -> Error {
    Error::new(Kind::Stopping, "the daemon closes its connections without answering")
        .hint("`mcpx doctor` and `mcpx log` say why")
}

fn lost_connection_error(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("lost the daemon before it answered: {cause}"))
        .hint("the request may have run, so it was not sent again; a local daemon starts again with the next command")
}

fn bad_reply_error(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot understand the daemon's reply: {cause}"))
        .hint("it may be another version; run `mcpx stop`")
}

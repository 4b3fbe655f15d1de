//! The stdio transport: one message on each line of a child's stdin and stdout.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::decoder::{Decoder, cancelled_request, numeric_id};
use super::encoder::Encoded;
use super::errors;
use super::framing::IdScanner;
use super::stdin_queue::StdinQueue;
use crate::api::MESSAGE_LIMIT;
use crate::blocking;
use crate::source::child::Streams;

/// How many messages may wait for rmcp. When the queue is full, mcpx stops reading from the server.
const INCOMING_QUEUE_SIZE: usize = 64;
const READ_BUFFER_SIZE: usize = 64 << 10;
/// A long line is read in slices of this size, and other callers get a turn after each.
const READ_SLICE_SIZE: usize = 256 << 10;
/// A line that is over the size limit is discarded in chunks of this many bytes.
const SKIP_CHUNK_SIZE: usize = 1 << 20;

/// Each pipe has a task of its own. A dropped future or a full pipe therefore cannot leave a message
/// half written or half read.
pub struct StdioTransport {
    decoder: Arc<Decoder>,
    outgoing: Arc<StdinQueue>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl StdioTransport {
    /// `on_noise` is called with any text on stdout that is not a message.
    pub fn new(streams: Streams, decoder: Arc<Decoder>, on_noise: impl Fn(&str) + Send + 'static) -> Self {
        let Streams { stdin, stdout, exited } = streams;
        let outgoing = Arc::<StdinQueue>::default();
        let queue = outgoing.clone();
        // A write fails if the child has exited. Its request then fails when the reader ends, with a better
        // error that has the exit status and stderr.
        tokio::spawn(exited.clone().run_until_cancelled_owned(async move { queue.write_to(stdin).await }));
        let (messages_read, incoming) = mpsc::channel(INCOMING_QUEUE_SIZE);
        let stdout = Stdout { pipe: BufReader::with_capacity(READ_BUFFER_SIZE, stdout), exited };
        tokio::spawn(read_messages(stdout, decoder.clone(), messages_read, on_noise));
        Self { decoder, outgoing, incoming }
    }

    fn enqueue(&self, message: &ClientJsonRpcMessage) -> io::Result<()> {
        self.decoder.before_send(message);
        if cancelled_request(message).is_some_and(|id| self.outgoing.withdraw(id)) {
            return Ok(());
        }
        let request_id = match message {
            JsonRpcMessage::Request(request) => Some(numeric_id(&request.id)),
            _ => None,
        };
        self.outgoing.push(request_id, Encoded::new(message)?);
        Ok(())
    }
}

impl Drop for StdioTransport {
    fn drop(&mut self) {
        self.outgoing.close();
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    /// Queues the message before it returns, so messages are written in the order of the calls.
    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.enqueue(&message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.incoming.recv().await;
        if message.is_none() {
            // rmcp takes some time to shut down. Report the end now, so that no new call is sent here.
            self.decoder.closed.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing.close();
        Ok(())
    }
}

struct Stdout {
    pipe: BufReader<ChildStdout>,
    exited: CancellationToken,
}

impl Stdout {
    /// Reads to the end of the line, but at most `limit` bytes. Returns `None` at the end of the child's output.
    async fn read_line(&mut self, limit: usize) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let read = async {
            loop {
                let length = READ_SLICE_SIZE.min(limit - line.len());
                let read = (&mut self.pipe).take(length as u64).read_until(b'\n', &mut line).await;
                if !matches!(read, Ok(1..)) || line.ends_with(b"\n") {
                    return;
                }
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = read => {}
            () = self.exited.cancelled() => {}
        }
        (!line.is_empty()).then_some(line)
    }
}

/// Runs until the child's output ends or the transport is dropped.
async fn read_messages(
    mut stdout: Stdout,
    decoder: Arc<Decoder>,
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    on_noise: impl Fn(&str),
) -> Option<()> {
    loop {
        // Reading a line that is already buffered never yields, so give other tasks a chance to run.
        tokio::task::coop::consume_budget().await;
        let line = stdout.read_line(MESSAGE_LIMIT + 1).await?;
        if line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n") {
            skip_oversized_line(line, &mut stdout, &messages).await?;
            continue;
        }
        let decoded = decoder.decode(line, None).await;
        for noise in &decoded.noise {
            on_noise(noise);
        }
        for message in decoded.messages {
            messages.send(message).await.ok()?;
        }
    }
}

/// Discards the rest of a line. If the line is a reply, its request fails as soon as the id has been read.
async fn skip_oversized_line(
    start: Vec<u8>,
    stdout: &mut Stdout,
    messages: &mpsc::Sender<ServerJsonRpcMessage>,
) -> Option<()> {
    let mut scanner = IdScanner::default();
    let mut has_failed_request = false;
    let mut chunk = start;
    loop {
        let is_last = chunk.ends_with(b"\n");
        let id;
        (id, scanner) = blocking::run(move || (scanner.feed(&chunk), scanner)).await;
        if !has_failed_request && let Some(id) = id {
            has_failed_request = true;
            messages.send(errors::reply_too_large(id)).await.ok()?;
        }
        if is_last {
            return Some(());
        }
        chunk = stdout.read_line(SKIP_CHUNK_SIZE).await?;
    }
}

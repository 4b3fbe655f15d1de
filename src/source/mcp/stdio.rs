//! The stdio transport: one message on each line of a child's stdin and stdout.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use super::decoder::Decoder;
use super::errors;
use super::framing::IdScanner;
use crate::api::MESSAGE_LIMIT;

/// How many messages may wait for rmcp. When the queue is full, mcpx stops reading from the server.
const INCOMING_QUEUE_SIZE: usize = 64;
/// Messages that are ready at the same time are sent in one write, up to about this many bytes.
const WRITE_BATCH_SIZE: usize = 64 << 10;
const READ_BUFFER_SIZE: usize = 64 << 10;
/// A line that is over the size limit is discarded in chunks of this many bytes.
const SKIP_CHUNK_SIZE: usize = 1 << 20;

/// Each pipe has a task of its own. A dropped future or a full pipe therefore cannot leave a message
/// half written or half read.
pub struct StdioTransport {
    decoder: Arc<Decoder>,
    /// `None` after `close`. Dropping the sender closes the child's stdin.
    outgoing: Option<mpsc::UnboundedSender<Vec<u8>>>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl StdioTransport {
    /// `on_noise` is called with any text on stdout that is not a message.
    pub fn new(
        stdin: ChildStdin,
        stdout: ChildStdout,
        decoder: Arc<Decoder>,
        on_noise: impl Fn(&str) + Send + 'static,
    ) -> Self {
        let (outgoing, lines_to_write) = mpsc::unbounded_channel();
        let (messages_read, incoming) = mpsc::channel(INCOMING_QUEUE_SIZE);
        tokio::spawn(write_lines(stdin, lines_to_write));
        tokio::spawn(read_messages(stdout, decoder.clone(), messages_read, on_noise));
        Self { decoder, outgoing: Some(outgoing), incoming }
    }

    fn enqueue(&self, message: &ClientJsonRpcMessage) -> io::Result<()> {
        self.decoder.before_send(message);
        let mut line = serde_json::to_vec(message).map_err(io::Error::other)?;
        line.push(b'\n');
        if let Some(outgoing) = &self.outgoing {
            // This fails if the child has exited. The request then fails when stdout closes, with a better
            // error that has the exit status and stderr.
            let _ = outgoing.send(line);
        }
        Ok(())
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
        self.outgoing = None;
        Ok(())
    }
}

async fn write_lines(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<Vec<u8>>) -> io::Result<()> {
    while let Some(mut batch) = lines.recv().await {
        while batch.len() < WRITE_BATCH_SIZE
            && let Ok(line) = lines.try_recv()
        {
            batch.extend(line);
        }
        stdin.write_all(&batch).await?;
    }
    Ok(())
}

/// Runs until stdout ends or the transport is dropped.
async fn read_messages(
    stdout: ChildStdout,
    decoder: Arc<Decoder>,
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    on_noise: impl Fn(&str),
) -> Option<()> {
    let mut stdout = BufReader::with_capacity(READ_BUFFER_SIZE, stdout);
    loop {
        // Reading a line that is already buffered never yields, so give other tasks a chance to run.
        tokio::task::coop::consume_budget().await;
        let line = read_line(&mut stdout, MESSAGE_LIMIT + 1).await?;
        if line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n") {
            skip_oversized_line(line, &mut stdout, &messages).await?;
            continue;
        }
        let decoded = decoder.decode(line, None);
        for noise in &decoded.noise {
            on_noise(noise);
        }
        for message in decoded.messages {
            messages.send(message).await.ok()?;
        }
    }
}

/// Reads to the end of the line, but at most `limit` bytes. Returns `None` at the end of stdout.
async fn read_line(stdout: &mut BufReader<ChildStdout>, limit: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = stdout.take(limit as u64).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

/// Discards the rest of a line. If the line is a reply, its request fails as soon as the id has been read.
async fn skip_oversized_line(
    start: Vec<u8>,
    stdout: &mut BufReader<ChildStdout>,
    messages: &mpsc::Sender<ServerJsonRpcMessage>,
) -> Option<()> {
    let mut scanner = IdScanner::default();
    let mut found_id = false;
    let mut chunk = start;
    loop {
        if !found_id && let Some(id) = scanner.feed(&chunk) {
            found_id = true;
            messages.send(errors::reply_too_large(id)).await.ok()?;
        }
        if chunk.ends_with(b"\n") {
            return Some(());
        }
        drop(chunk);
        chunk = read_line(stdout, SKIP_CHUNK_SIZE).await?;
    }
}

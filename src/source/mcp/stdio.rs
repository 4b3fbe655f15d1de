//! Messages as lines on a child's stdin and stdout.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use super::framing::IdScanner;
use super::seam::{self, Seam};
use crate::api::MESSAGE_LIMIT;

/// Messages that wait for the session, before a babbling server is made to wait instead.
const BACKLOG: usize = 64;
/// Messages that are ready together go out in one write, up to about this size.
const BATCH: usize = 64 << 10;

/// Both pipes are served by tasks, so neither a dropped future nor a full pipe can tear a message.
pub struct Lines {
    seam: Arc<Seam>,
    outgoing: Option<mpsc::UnboundedSender<Vec<u8>>>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Lines {
    pub fn new(
        stdin: ChildStdin,
        stdout: ChildStdout,
        seam: Arc<Seam>,
        on_noise: impl Fn(&str) + Send + 'static,
    ) -> Self {
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let (was_read, incoming) = mpsc::channel(BACKLOG);
        tokio::spawn(write(stdin, to_write));
        tokio::spawn(read(stdout, seam.clone(), was_read, on_noise));
        Self { seam, outgoing: Some(outgoing), incoming }
    }

    pub fn outgoing(&self) -> Option<mpsc::WeakUnboundedSender<Vec<u8>>> {
        self.outgoing.as_ref().map(mpsc::UnboundedSender::downgrade)
    }
}

impl Transport<RoleClient> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.seam.sending(&message);
        let queued = serde_json::to_vec(&message).map(|mut line| {
            line.push(b'\n');
            // If the child has gone, its end of stdout says so, with its exit status and stderr.
            let _ = self.outgoing.as_ref().map(|outgoing| outgoing.send(line));
        });
        std::future::ready(queued.map_err(io::Error::other))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.incoming.recv().await;
        if message.is_none() {
            // rmcp takes a while to wind down, and the next call must not be sent here meanwhile.
            self.seam.closed.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing = None;
        Ok(())
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<Vec<u8>>) -> io::Result<()> {
    while let Some(mut batch) = lines.recv().await {
        while batch.len() < BATCH
            && let Ok(line) = lines.try_recv()
        {
            batch.extend(line);
        }
        stdin.write_all(&batch).await?;
    }
    Ok(())
}

async fn read(
    stdout: ChildStdout,
    seam: Arc<Seam>,
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    on_noise: impl Fn(&str),
) -> Option<()> {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        // Lines that are already buffered would otherwise be read without a pause for anyone else.
        tokio::task::coop::consume_budget().await;
        let mut line = Vec::new();
        let mut bounded = (&mut stdout).take(MESSAGE_LIMIT as u64 + 1);
        bounded.read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
        if line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n") {
            skip_oversized(line, &mut stdout, &seam, &messages).await?;
            continue;
        }
        let decoded = seam.decode(line, None);
        decoded.noise.iter().for_each(|noise| on_noise(noise));
        for message in decoded.messages.into_iter().filter_map(|message| seam.deliver(message)) {
            messages.send(message).await.ok()?;
        }
    }
}

/// Discards the rest of a line, and fails the one request that it answers as soon as that is known.
async fn skip_oversized(
    start: Vec<u8>,
    stdout: &mut BufReader<ChildStdout>,
    seam: &Seam,
    messages: &mpsc::Sender<ServerJsonRpcMessage>,
) -> Option<()> {
    let mut scanner = Some(IdScanner::default());
    let mut piece = start;
    loop {
        if let Some(id) = scanner.as_mut().and_then(|scanner| scanner.feed(&piece)) {
            scanner = None;
            if let Some(message) = seam.deliver(seam::too_large(id)) {
                messages.send(message).await.ok()?;
            }
        }
        if piece.ends_with(b"\n") {
            return Some(());
        }
        piece = Vec::new();
        let mut bounded = (&mut *stdout).take(1 << 20);
        bounded.read_until(b'\n', &mut piece).await.ok().filter(|length| *length > 0)?;
    }
}

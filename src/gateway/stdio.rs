//! Serves one host on stdin and stdout, with one message on each line.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdin};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::Gateway;
use super::host::{Host, OUTBOX_SIZE, Outbox};
use super::rpc::{self, Incoming, Outgoing, RequestError, Response};
use crate::api::{MESSAGE_LIMIT, too_large};
use crate::config::choices::Revision;
use crate::lock::lock;

/// How long running requests may take after stdin has ended. In a shell pipeline, stdin ends before
/// the responses have been written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns when stdin ends, when stdout closes, or when `stop` completes.
pub async fn serve(gateway: &Arc<Gateway>, stop: impl Future) {
    let host = Host::new(gateway, Some(format!("mcp-{}", std::process::id())), Revision::November2025);
    let (outbox, outgoing) = mpsc::channel(OUTBOX_SIZE);
    let requests = TaskTracker::new();
    *lock(&host.session_outbox) = Some(outbox.clone());
    let mut writing = tokio::spawn(write_messages(outgoing));
    let reading = async {
        read_messages(&host, &outbox, &requests).await;
        requests.close();
        let _ = timeout(DRAIN_TIMEOUT, requests.wait()).await;
    };
    let should_flush = tokio::select! {
        () = reading => true,
        _ = stop => false,
        _ = &mut writing => false,
    };
    host.close().await;
    drop(outbox);
    if should_flush {
        let _ = timeout(DRAIN_TIMEOUT, writing).await;
    }
}

/// Runs until stdin ends or the outbox closes.
async fn read_messages(host: &Arc<Host>, outbox: &Outbox, requests: &TaskTracker) -> Option<()> {
    let mut stdin = BufReader::new(tokio::io::stdin());
    let send_error = |error| outbox.send(Outgoing::Response(Response::without_id(error)));
    loop {
        let line = read_line(&mut stdin).await?;
        if line.len() >= MESSAGE_LIMIT && !line.ends_with(b"\n") {
            send_error(RequestError::new(rpc::INVALID_REQUEST, too_large("the message").message))
                .await
                .ok()?;
            // Skip the rest of the line.
            while !read_line(&mut stdin).await?.ends_with(b"\n") {}
            continue;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let incoming = match Incoming::parse(&line) {
            Ok(incoming) => incoming,
            Err(error) => {
                send_error(error).await.ok()?;
                continue;
            }
        };
        match incoming.method() {
            // The host may already have sent more requests, and they depend on what is negotiated here.
            Some("initialize") => host.receive(incoming, outbox.clone()).await,
            // A subscription never ends by itself, so do not wait for it when stdin ends.
            Some("subscriptions/listen") => drop(tokio::spawn(host.receive(incoming, outbox.clone()))),
            _ => drop(requests.spawn(host.receive(incoming, outbox.clone()))),
        }
    }
}

/// Reads to the end of the line, but at most `MESSAGE_LIMIT` bytes. Returns `None` at the end of stdin.
async fn read_line(stdin: &mut BufReader<Stdin>) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = stdin.take(MESSAGE_LIMIT as u64).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

async fn write_messages(mut outgoing: mpsc::Receiver<Outgoing>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(message) = outgoing.recv().await {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        stdout.write_all(&line).await?;
        stdout.flush().await?;
    }
    Ok(())
}

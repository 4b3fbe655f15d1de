//! Serves one host on stdin and stdout, a message a line.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::Gateway;
use super::host::{BACKLOG, Host, Outbox, respond};
use super::rpc::{self, Fault};
use crate::api::{MESSAGE_LIMIT, too_large};
use crate::config::choices::Revision;
use crate::lock::lock;

/// How long the requests in flight get once the input has ended, as it does early in a shell's pipe.
const LAST_REQUESTS: Duration = Duration::from_secs(10);

/// Returns when the input ends, or on `stop`.
pub async fn serve(gateway: &Arc<Gateway>, stop: impl Future) {
    let host = Host::new(gateway, Some(format!("mcp-{}", std::process::id())), Revision::November2025);
    let (out, outgoing) = mpsc::channel(BACKLOG);
    let requests = TaskTracker::new();
    *lock(&host.standing) = Some(out.clone());
    let mut writing = tokio::spawn(write(outgoing));
    let reading = async {
        read(&host, &out, &requests).await;
        requests.close();
        let _ = tokio::time::timeout(LAST_REQUESTS, requests.wait()).await;
    };
    let is_heard = tokio::select! {
        () = reading => true,
        _ = stop => false,
        _ = &mut writing => false,
    };
    host.close().await;
    drop(out);
    if is_heard {
        let _ = tokio::time::timeout(LAST_REQUESTS, writing).await;
    }
}

async fn read(host: &Arc<Host>, out: &Outbox, requests: &TaskTracker) -> Option<()> {
    let mut stdin = BufReader::new(tokio::io::stdin());
    let mut piece = async || {
        let mut line = Vec::new();
        (&mut stdin)
            .take(MESSAGE_LIMIT as u64)
            .read_until(b'\n', &mut line)
            .await
            .ok()
            .filter(|length| *length > 0)
            .map(|_| line)
    };
    loop {
        let line = piece().await?;
        let mut is_whole = line.ends_with(b"\n") || line.len() < MESSAGE_LIMIT;
        let message = match is_whole {
            true if line.trim_ascii().is_empty() => continue,
            true => rpc::parse(&line),
            false => Err(rpc::response(
                &Value::Null,
                Err(Fault::new(rpc::INVALID_REQUEST, too_large("the message").message)),
            )),
        };
        match message {
            // What follows it may have been sent without waiting, and depends on its terms.
            Ok(message) if message["method"] == "initialize" => {
                respond(host.receive(message, out), out.clone()).await
            }
            // These never end by themselves.
            Ok(message) if message["method"] == "subscriptions/listen" => {
                drop(tokio::spawn(respond(host.receive(message, out), out.clone())))
            }
            Ok(message) => drop(requests.spawn(respond(host.receive(message, out), out.clone()))),
            Err(refusal) => out.send(refusal).await.ok()?,
        }
        while !is_whole {
            is_whole = piece().await?.ends_with(b"\n");
        }
    }
}

async fn write(mut outgoing: mpsc::Receiver<Value>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(message) = outgoing.recv().await {
        stdout.write_all((message.to_string() + "\n").as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}

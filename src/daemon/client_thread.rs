//! The thread on which the daemon serves `/mcp` and the tool routes.
//!
//! Those are clients of the daemon's operations, and parse whole messages. On the main thread, one large
//! message would hold up every caller. The thread starts when it is first needed.

use std::sync::OnceLock;

use futures_util::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Body as _;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Body;
use crate::error::{Error, Result};
use crate::panics;

const STACK_SIZE: usize = 8 << 20;

#[derive(Default)]
pub struct ClientThread(OnceLock<Handle>);

impl ClientThread {
    /// Runs `answer` on the thread. Dropping this future, or the response's body, cancels it.
    pub async fn run(
        &self,
        answer: impl Future<Output = Response<Body>> + Send + 'static,
    ) -> Result<Response<Body>> {
        let task = self.handle()?.spawn(async { answer.await.map(keep_stream_on_this_thread) });
        AbortOnDropHandle::new(task).await.map_err(|_| panics::error())
    }

    fn handle(&self) -> Result<&Handle> {
        if let Some(handle) = self.0.get() {
            return Ok(handle);
        }
        let failed = |cause| Error::failed(format!("cannot start a thread: {cause}"));
        let runtime = Builder::new_current_thread().enable_time().build().map_err(failed)?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map_err(failed)?;
        Ok(self.0.get_or_init(|| handle))
    }
}

/// An event stream encodes its messages as it is read. This makes it do so here, and not on the main thread.
fn keep_stream_on_this_thread(mut body: Body) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let (sender, frames) = mpsc::channel(1);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(frame) = body.frame().await
            && sender.send(frame).await.is_ok()
        {}
    }));
    let frames = stream::unfold((frames, reader), async |(mut frames, reader)| {
        Some((frames.recv().await?, (frames, reader)))
    });
    StreamBody::new(frames).boxed_unsync()
}

//! A component's stderr. It goes to the log, and its last lines also explain a call that fails.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

const MAX_BYTES: usize = 1000;
const MAX_LINES: usize = 6;

/// The process has one instance, which takes one call at a time.
static TAIL: Mutex<Vec<u8>> = Mutex::new(Vec::new());

fn tail() -> MutexGuard<'static, Vec<u8>> {
    TAIL.lock().expect("nothing panics with it")
}

pub fn print(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
    let mut tail = tail();
    tail.extend(bytes);
    let excess = tail.len().saturating_sub(MAX_BYTES);
    tail.drain(..excess);
}

/// The last lines that were printed since this was last called.
pub fn take_last_lines() -> Vec<String> {
    let bytes = std::mem::take(&mut *tail());
    let mut lines = Vec::from_iter(String::from_utf8_lossy(&bytes).trim().lines().map(str::to_owned));
    lines.split_off(lines.len().saturating_sub(MAX_LINES))
}

pub struct Stderr;

impl IsTerminal for Stderr {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stderr {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(Self)
    }
}

impl AsyncWrite for Stderr {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

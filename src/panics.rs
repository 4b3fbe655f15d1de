//! Keeps a bug in one request from ending the daemon, and logs it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::error::{Error, Result};

/// Sends every later panic to the log.
pub fn log_all() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        // A formatted message may quote a caller's data, so only a fixed one is logged.
        let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"its message is withheld");
        tracing::error!("mcpx panicked at {place}: {message}");
    }));
}

/// Runs `work`, and turns a panic into an error.
pub fn catch<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(|_| error()))
}

pub fn error() -> Error {
    Error::failed("the daemon hit a bug, and the request may have run")
        .hint("`mcpx log` says where; please report it")
}

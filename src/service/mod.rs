//! The daemon's dealings with whatever started it: its socket, its readiness and its log.
//!
//! With no service manager, everything here still works or does nothing.

pub mod activation;
pub mod logging;

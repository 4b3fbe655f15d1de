//! Exports requests as OpenTelemetry spans, and passes trace context on to servers.
//!
//! The `OTEL_*` variables are each caller's own. OpenTelemetry's SDK reads those of the process, and would send one
//! caller's headers to another's collector. So only its message types are used here.
//!
//! Invariants:
//! - A request only adds its span to a list. A task of its own sends the list.
//! - A span has no arguments and no results.

mod exporter;
mod span;
mod target;

pub use self::exporter::Exporter;
pub use self::span::Trace;

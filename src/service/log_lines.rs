//! Turns each event into one line of JSON.
//!
//! Every call is logged, and tracing's own JSON formatter would be a seventh of the daemon's work for it.

use std::fmt::Debug;
use std::io::Write;
use std::time::SystemTime;

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// Hands each line, with its line break, to a function.
pub struct Lines<F>(pub F);

impl<S: Subscriber, F: Fn(&[u8]) + 'static> Layer<S> for Lines<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut line, level) = (Members(Vec::with_capacity(512)), event.metadata().level().as_str());
        let now = humantime::format_rfc3339_micros(SystemTime::now());
        let _ = write!(line.0, r#"{{"timestamp":"{now}","level":"{level}""#);
        event.record(&mut line);
        line.0.extend(b"}\n");
        self.0(&line.0);
    }
}

struct Members(Vec<u8>);

impl Members {
    fn add(&mut self, field: &Field, value: impl Serialize) {
        self.0.push(b',');
        let _ = serde_json::to_writer(&mut self.0, field.name());
        self.0.push(b':');
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}

impl Visit for Members {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}

//! The data that mcpx keeps in its state directory, apart from trust: the catalog cache, schema history, result
//! shapes, the record of calls and their statistics, sessions, search vectors and artifacts.
//!
//! A damaged file here never makes a command fail. It costs only time or old statistics. The databases do
//! their work in the background, so a locked one never holds up the daemon.

pub mod artifacts;
mod cache;
mod calls;
mod database;
mod history;
mod holdings;
mod shapes;
mod stats;
mod vectors;

pub use cache::{Cache, Row};
pub use calls::CallStore;
pub use history::{History, Version};
pub use holdings::{SessionRecord, SessionRecords};
pub use shapes::Shapes;
pub use stats::{Counts, Stats, ToolStats};
pub use vectors::VectorStore;

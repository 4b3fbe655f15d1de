//! What mcpx keeps in its state directory, besides trust.
//!
//! None of it is precious: damage here costs time or old counts, and never a command.

pub mod artifacts;
mod cache;
mod database;
mod history;
mod holdings;
mod shapes;
mod stats;

pub use cache::{Cache, Row};
pub use history::{History, Version};
pub use holdings::{Holding, Holdings};
pub use shapes::Shapes;
pub use stats::Stats;

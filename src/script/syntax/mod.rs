//! Parses, analyzes and compiles TypeScript with oxc. Nothing here runs a script or opens a file.

mod callees;
mod catching;
mod compile;
mod doubt;
mod early_exits;
mod literal;
mod parser;
mod placeholders;
mod role;
mod uses;

pub use self::callees::callees_at;
pub use self::compile::{Compiled, Link, compile};
pub use self::placeholders::{Placeholder, placeholders};
pub use self::role::Role;
pub use self::uses::Use;

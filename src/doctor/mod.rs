//! The checks of `mcpx doctor`, with one file for each subject.
//!
//! Invariants:
//! - Every problem comes with a suggestion for how to fix it.
//! - No server is started unless a probe was requested. An adapter's program is run only to get its version.

mod access;
mod adapters;
mod binaries;
mod config;
mod daemon;
mod finding;
mod harness;
mod homebrew;
mod installation;
mod locks;
mod modules;
mod network;
mod policy;
mod privacy;
mod search;
mod servers;
mod state;
mod unit;

pub use self::finding::{Finding, Severity};
pub use self::installation::Installation;

pub fn examine(installation: &Installation) -> Vec<Finding> {
    [
        unit::check,
        homebrew::check,
        privacy::check,
        access::check,
        state::check,
        network::check,
        binaries::check,
        config::check,
        servers::check,
        policy::check,
        locks::check,
        search::check,
        daemon::check,
        adapters::check,
        modules::check,
        harness::check,
    ]
    .iter()
    .flat_map(|check| check(installation))
    .collect()
}

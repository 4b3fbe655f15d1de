//! The niceness and the resource limits of this process. The daemon passes its own on to every server.

use std::collections::BTreeMap;
use std::fs::File;

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};

/// Each instance needs several descriptors, and macOS allows only 256 by default.
const OPEN_FILES: u64 = 10_240;
/// Each limit that a server would feel, with the value that lifts it. `None` means no limit.
const LIMITS: [(&str, Resource, Option<u64>); 7] = [
    ("address space", Resource::As, None),
    ("CPU time", Resource::Cpu, None),
    ("data size", Resource::Data, None),
    ("file size", Resource::Fsize, None),
    ("open files", Resource::Nofile, Some(OPEN_FILES)),
    ("processes", Resource::Nproc, Some(2048)),
    ("stack size", Resource::Stack, Some(8_000_000)),
];
/// Starting a program takes up to this many descriptors at once.
pub const DESCRIPTORS_TO_SPAWN: usize = 12;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Restrictions {
    pub niceness: i32,
    /// The limits that are low enough to matter, by name.
    pub limits: BTreeMap<String, u64>,
}

impl Restrictions {
    /// The restrictions that this process could not lift by itself.
    pub fn of_this_process() -> Self {
        let mut limits = BTreeMap::new();
        for (name, resource, lifted) in LIMITS {
            if let Some(limit) = getrlimit(resource).maximum.filter(|limit| is_below(Some(*limit), lifted)) {
                limits.insert(name.to_owned(), limit);
            }
        }
        Self { niceness: getpriority_process(None).unwrap_or(0), limits }
    }

    /// Describes each restriction that is tighter than in `other`.
    pub fn tighter_than(&self, other: &Self) -> Vec<String> {
        let mut tighter = Vec::new();
        if self.niceness > other.niceness.max(0) {
            tighter.push(format!("a niceness of {}", self.niceness));
        }
        for (name, limit) in &self.limits {
            if is_below(Some(*limit), other.limits.get(name).copied()) {
                tighter.push(format!("a limit of {limit} on {name}"));
            }
        }
        tighter
    }
}

fn is_below(limit: Option<u64>, other: Option<u64>) -> bool {
    limit.unwrap_or(u64::MAX) < other.unwrap_or(u64::MAX)
}

/// Undoes what a daemon has inherited from the command that started it, as far as the system allows.
/// Only a privileged process can lower its niceness or raise a hard limit.
pub fn lift_inherited_restrictions() {
    umask(Mode::from_raw_mode(0o022) | umask(Mode::RWXG | Mode::RWXO));
    let _ = setpriority_process(None, 0);
    for (_, resource, lifted) in LIMITS {
        let limit = getrlimit(resource);
        if is_below(limit.maximum, lifted) {
            let _ = setrlimit(resource, Rlimit { maximum: lifted, ..limit });
        }
        raise_soft_limit(resource, lifted);
    }
}

/// Returns the new limit.
pub fn raise_open_file_limit() -> u64 {
    raise_soft_limit(Resource::Nofile, Some(OPEN_FILES));
    getrlimit(Resource::Nofile).current.unwrap_or(OPEN_FILES)
}

fn raise_soft_limit(resource: Resource, wanted: Option<u64>) {
    let limit = getrlimit(resource);
    if is_below(limit.current, wanted) {
        let current = if is_below(limit.maximum, wanted) { limit.maximum } else { wanted };
        let _ = setrlimit(resource, Rlimit { current, ..limit });
    }
}

/// Reads this process's umask. The only way is to set it, so another thread may briefly see a stricter one.
pub fn current_umask() -> u32 {
    let current = umask(Mode::RWXG | Mode::RWXO);
    umask(current);
    current.as_raw_mode() as _
}

/// Fails if this process has fewer than `needed` file descriptors left.
pub fn check_free_descriptors(needed: usize) -> Result<()> {
    let opened: std::io::Result<Vec<_>> = (0..needed).map(|_| File::open("/dev/null")).collect();
    if !matches!(opened.err().as_ref().and_then(Errno::from_io_error), Some(Errno::MFILE | Errno::NFILE)) {
        return Ok(());
    }
    let limit = getrlimit(Resource::Nofile).current.unwrap_or_default();
    Err(Error::new(Kind::Busy, format!("mcpx has run out of file descriptors; its limit is {limit}"))
        .hint("run fewer calls or servers at once, or raise `ulimit -Hn` and run `mcpx stop`"))
}

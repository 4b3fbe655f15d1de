//! Records the variables and files that a config was built from, and checks whether they have changed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{Env, Patterns};
use crate::lock::lock;

/// File times are coarse, so a second write this soon after the first may leave them unchanged.
const SETTLE_TIME: Duration = Duration::from_millis(50);
/// The same time, for a file system that stores only whole seconds.
const COARSE_SETTLE_TIME: Duration = Duration::from_secs(2);
/// How long a summary may be used. The limit is short because some file systems do not update the times
/// of directories.
const SUMMARY_LIFETIME: Duration = Duration::from_secs(1);
/// Checking more paths than this takes long enough to hold up other callers.
const MAX_QUICK_PATHS: usize = 500;

#[derive(Default)]
pub struct Snapshot {
    pub(super) variables: BTreeMap<String, Option<String>>,
    pub(super) selections: Vec<(Patterns, Env)>,
    pub(super) paths: Paths,
    /// Whether a file had changed so recently that a further change might not show. The snapshot is then never reused.
    pub(super) unsettled: bool,
    /// The last environment that matched. Comparing with it is faster than checking each variable.
    last_env: Mutex<Option<Env>>,
    last_check: Mutex<Option<Check>>,
}

/// The state of each path. `None` means that the path did not exist.
#[derive(Default)]
pub(super) struct Paths(BTreeMap<PathBuf, Option<Stamp>>);

/// A check that found every path unchanged.
struct Check {
    started: Instant,
    /// The result of `Paths::summary`, and when it expires.
    summary: Option<(Paths, Instant)>,
}

/// The metadata that shows whether a file or a directory has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    /// The device and the inode.
    id: (u64, u64),
    pub is_dir: bool,
    /// The size and the time of the last change. `None` if only the existence of the path matters.
    version: Option<(u64, SystemTime)>,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let stat = fs::metadata(path).ok()?;
        let changed = UNIX_EPOCH + Duration::new(stat.ctime().max(0) as u64, stat.ctime_nsec() as u32);
        Some(Self {
            id: (stat.dev(), stat.ino()),
            is_dir: stat.is_dir(),
            version: Some((stat.len(), changed)),
        })
    }

    /// Returns a stamp that stays the same when a directory's entries change.
    pub fn ignoring_entries(self) -> Self {
        Self { version: self.version.filter(|_| !self.is_dir), ..self }
    }

    /// Whether the last change is old enough that the next one is certain to change the stamp.
    pub fn is_settled(&self) -> bool {
        self.version.is_none_or(|(_, changed)| {
            let coarse = changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
            let age = changed.elapsed().unwrap_or_else(|ahead| ahead.duration());
            age > if coarse { COARSE_SETTLE_TIME } else { SETTLE_TIME }
        })
    }
}

impl Paths {
    /// Keeps the first stamp of a path, so that a change while the config was loading makes the snapshot stale.
    pub fn record(&mut self, path: &Path, stamp: Option<Stamp>) {
        let first = self.0.entry(path.to_owned()).or_insert(stamp);
        if let (Some(first), Some(stamp)) = (first, stamp) {
            first.version = first.version.or(stamp.version);
        }
    }

    fn are_unchanged(&self) -> bool {
        self.0.iter().all(|(path, recorded)| {
            let now = Stamp::of(path);
            now == *recorded || now.map(Stamp::ignoring_entries) == *recorded
        })
    }

    /// Returns a smaller set of paths that detects the same changes. Most paths are places where no file
    /// exists, and one check of the directory above covers all of them.
    fn summary(&self) -> Self {
        let mut summary = Self::default();
        for (path, stamp) in &self.0 {
            if stamp.is_some() {
                summary.record(path, *stamp);
                continue;
            }
            let mut upwards = path.ancestors().zip(path.ancestors().skip(1));
            match upwards.find_map(|(entry, dir)| Some((entry, dir, Stamp::of(dir)?))) {
                // A dangling link is checked by itself: its target can appear with no change to this directory.
                Some((entry, dir, above)) if above.is_settled() && entry.symlink_metadata().is_err() => {
                    summary.record(dir, Some(above))
                }
                _ => summary.record(path, *stamp),
            }
        }
        summary
    }
}

/// Whether the path is on a file system of this machine. Looking at any other can block for ever.
fn is_local(path: &Path) -> bool {
    let Some(stat) = path.ancestors().find_map(|existing| rustix::fs::statfs(existing).ok()) else {
        return false;
    };
    #[cfg(target_os = "macos")]
    return stat.f_flags & nix::libc::MNT_LOCAL as u32 != 0;
    // NFS, FUSE, SMB in three versions, 9P, Ceph, AFS in two, Lustre, GPFS, vboxsf and autofs.
    #[cfg(not(target_os = "macos"))]
    ![
        0x6969, 0x6573_5546, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x00c3_6400, 0x5346_414f,
        0x6b41_4653, 0x0bd0_0bd0, 0x4750_4653, 0x786f_4256, 0x0187,
    ]
    .contains(&(stat.f_type as u32))
}

impl Snapshot {
    /// Whether `is_current` is certain to return at once.
    pub fn is_quick_to_check(&self) -> bool {
        self.paths.0.len() <= MAX_QUICK_PATHS && self.paths.0.keys().all(|path| is_local(path))
    }

    /// Whether a caller with these variables would read the same things now.
    pub fn is_current(&self, env: &Env) -> bool {
        self.was_current_since(Instant::now(), env)
    }

    /// Like `is_current`, but accepts any check of the files that started after `requested_at`. Requests that
    /// arrive together can then share one check.
    pub fn was_current_since(&self, requested_at: Instant, env: &Env) -> bool {
        !self.unsettled && self.variables_match(env) && self.paths_unchanged_since(requested_at)
    }

    fn variables_match(&self, env: &Env) -> bool {
        let mut last = lock(&self.last_env);
        let selected = |patterns: &Patterns, seen: &Env| {
            env.iter().filter(|(name, _)| patterns.matches(name)).eq(seen.iter())
        };
        let is_match = last.as_ref() == Some(env)
            || (self.variables.iter().all(|(name, value)| env.get(name) == value.as_deref())
                && self.selections.iter().all(|(patterns, seen)| selected(patterns, seen)));
        if is_match {
            *last = Some(env.clone());
        }
        is_match
    }

    fn paths_unchanged_since(&self, requested_at: Instant) -> bool {
        let mut last = lock(&self.last_check);
        let started = Instant::now();
        if let Some(check) = &mut *last {
            if check.started > requested_at {
                return true;
            }
            if check.summary.as_ref().is_some_and(|(paths, until)| started < *until && paths.are_unchanged())
            {
                check.started = started;
                return true;
            }
        }
        // Building a summary costs more than one check, so it is built only when checks are frequent.
        let is_frequent = last.as_ref().is_some_and(|check| started < check.started + SUMMARY_LIFETIME);
        let summary = is_frequent.then(|| (self.paths.summary(), started + SUMMARY_LIFETIME));
        *last = self.paths.are_unchanged().then_some(Check { started, summary });
        last.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// Returns the summary of these missing paths, once their directories have settled.
    fn summary_of(absent: &[PathBuf], settled: impl Fn(&Paths) -> bool) -> Paths {
        let paths = Paths(absent.iter().map(|path| (path.clone(), None)).collect());
        std::iter::repeat_with(|| paths.summary()).find(settled).unwrap()
    }

    #[test]
    fn a_directory_covers_its_missing_files_until_it_gets_an_entry() {
        let dir = tempfile::tempdir().unwrap();
        let absent = [".mcpx.json", ".mcpx/config.json", "a/b/c"].map(|name| dir.path().join(name));
        let summary = summary_of(&absent, |found| found.0.len() == 1);
        assert!(summary.0.contains_key(dir.path()) && summary.are_unchanged());
        fs::create_dir(dir.path().join(".mcpx")).unwrap();
        assert!(!summary.are_unchanged());
    }

    #[test]
    fn a_dangling_link_is_checked_by_itself() {
        let dir = tempfile::tempdir().unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        symlink(elsewhere.path().join("later"), dir.path().join("link")).unwrap();
        let absent = ["link/config.json", "other"].map(|name| dir.path().join(name));
        let summary = summary_of(&absent, |found| found.0.contains_key(dir.path()));
        assert!(summary.are_unchanged());
        fs::create_dir(elsewhere.path().join("later")).unwrap();
        fs::write(&absent[0], "{}").unwrap();
        assert!(!summary.are_unchanged());
    }

    #[test]
    fn a_check_counts_only_for_the_requests_that_came_before_it() {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::default();
        let mut snapshot = Snapshot::default();
        let file = dir.path().join("file");
        let earlier = Instant::now() - SUMMARY_LIFETIME;
        snapshot.paths.record(&file, None);
        assert!(snapshot.is_current(&env) && snapshot.is_current(&env));
        fs::write(&file, "").unwrap();
        assert!(snapshot.was_current_since(earlier, &env));
        assert!(!snapshot.is_current(&env));
    }
}

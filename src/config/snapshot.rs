//! What a config was derived from, and whether that still holds for the next caller.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{Env, Patterns};
use crate::lock::lock;

/// File times are coarse, so a second write this soon after the first may leave them unchanged.
const SETTLING: Duration = Duration::from_millis(50);
/// The same, on a file system that keeps whole seconds.
const COARSE_SETTLING: Duration = Duration::from_secs(2);
/// How long a directory vouches for what it lacks. Not every file system keeps directories' times.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Snapshot {
    pub(super) variables: BTreeMap<String, Option<String>>,
    pub(super) selections: Vec<(Patterns, Env)>,
    pub(super) paths: Paths,
    pub(super) unsettled: bool,
    /// The last variables that it held for.
    last_env: Mutex<Option<Env>>,
    last_look: Mutex<Option<Look>>,
}

/// What was at each path.
#[derive(Default)]
pub(super) struct Paths(BTreeMap<PathBuf, Option<Stamp>>);

/// A look that found every path as it was.
struct Look {
    began: Instant,
    /// A few paths that stand for all, and until when they do.
    witnesses: Option<(Paths, Instant)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    id: (u64, u64),
    pub is_dir: bool,
    /// Its size and when it last changed, unless it only matters that it is there.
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

    /// One that holds whatever a directory gains or loses.
    pub fn without_entries(self) -> Self {
        Self { version: self.version.filter(|_| !self.is_dir), ..self }
    }

    /// Whether the next change is sure to show.
    pub fn is_settled(&self) -> bool {
        self.version.is_none_or(|(_, changed)| {
            let coarse = changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
            let age = changed.elapsed().unwrap_or_else(|ahead| ahead.duration());
            age > if coarse { COARSE_SETTLING } else { SETTLING }
        })
    }
}

impl Paths {
    /// The first sighting is the one to keep: if the path has changed since, it does not hold.
    pub fn note(&mut self, path: &Path, stamp: Option<Stamp>) {
        let first = self.0.entry(path.to_owned()).or_insert(stamp);
        if let (Some(first), Some(stamp)) = (first, stamp) {
            first.version = first.version.or(stamp.version);
        }
    }

    fn hold(&self) -> bool {
        self.0.iter().all(|(path, then)| {
            let now = Stamp::of(path);
            now == *then || now.map(Stamp::without_entries) == *then
        })
    }

    /// Most paths are places where a file might have been. The directory above stands for those.
    fn witnesses(&self) -> Self {
        let mut witnesses = Self::default();
        for (path, stamp) in &self.0 {
            let mut upwards = path.ancestors().zip(path.ancestors().skip(1)).filter(|_| stamp.is_none());
            match upwards.find_map(|(entry, dir)| Some((entry, dir, Stamp::of(dir)?))) {
                // A link that leads nowhere may come to lead somewhere, with no change to its directory.
                Some((entry, dir, above)) if above.is_settled() && entry.symlink_metadata().is_err() => {
                    witnesses.note(dir, Some(above))
                }
                _ => witnesses.note(path, *stamp),
            }
        }
        witnesses
    }
}

impl Snapshot {
    /// Whether a caller with these variables would read the same things now.
    pub fn holds_for(&self, env: &Env) -> bool {
        self.held_since(Instant::now(), env)
    }

    /// The same, at some time since `asked`. Requests that come together so share one look at the files.
    pub fn held_since(&self, asked: Instant, env: &Env) -> bool {
        !self.unsettled && self.variables_hold(env) && self.paths_held_since(asked)
    }

    fn variables_hold(&self, env: &Env) -> bool {
        let mut last = lock(&self.last_env);
        let selected = |patterns: &Patterns, seen: &Env| {
            env.iter().filter(|(name, _)| patterns.matches(name)).eq(seen.iter())
        };
        let holds = last.as_ref() == Some(env)
            || (self.variables.iter().all(|(name, value)| env.get(name) == value.as_deref())
                && self.selections.iter().all(|(patterns, seen)| selected(patterns, seen)));
        if holds {
            *last = Some(env.clone());
        }
        holds
    }

    fn paths_held_since(&self, asked: Instant) -> bool {
        let mut last = lock(&self.last_look);
        let began = Instant::now();
        if let Some(look) = &mut *last {
            if look.began > asked {
                return true;
            }
            if look.witnesses.as_ref().is_some_and(|(paths, until)| began < *until && paths.hold()) {
                look.began = began;
                return true;
            }
        }
        // Finding witnesses takes longer than one look, so it is left until the looks come close together.
        let is_a_burst = last.as_ref().is_some_and(|look| began < look.began + BURST);
        let witnesses = is_a_burst.then(|| (self.paths.witnesses(), began + BURST));
        *last = self.paths.hold().then_some(Look { began, witnesses });
        last.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// The witnesses of these absent paths, once their directories have settled.
    fn witnesses_of(absent: &[PathBuf], settled: impl Fn(&Paths) -> bool) -> Paths {
        let paths = Paths(absent.iter().map(|path| (path.clone(), None)).collect());
        std::iter::repeat_with(|| paths.witnesses()).find(settled).unwrap()
    }

    #[test]
    fn a_directory_vouches_for_what_it_lacks_until_it_gains_something() {
        let dir = tempfile::tempdir().unwrap();
        let absent = [".mcpx.json", ".mcpx/config.json", "a/b/c"].map(|name| dir.path().join(name));
        let witnesses = witnesses_of(&absent, |found| found.0.len() == 1);
        assert!(witnesses.0.contains_key(dir.path()) && witnesses.hold());
        fs::create_dir(dir.path().join(".mcpx")).unwrap();
        assert!(!witnesses.hold());
    }

    #[test]
    fn a_link_to_nowhere_is_its_own_witness() {
        let dir = tempfile::tempdir().unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        symlink(elsewhere.path().join("later"), dir.path().join("link")).unwrap();
        let absent = ["link/config.json", "other"].map(|name| dir.path().join(name));
        let witnesses = witnesses_of(&absent, |found| found.0.contains_key(dir.path()));
        assert!(witnesses.hold());
        fs::create_dir(elsewhere.path().join("later")).unwrap();
        fs::write(&absent[0], "{}").unwrap();
        assert!(!witnesses.hold());
    }

    #[test]
    fn a_look_counts_only_for_the_requests_that_came_before_it() {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::default();
        let mut snapshot = Snapshot::default();
        let file = dir.path().join("file");
        let earlier = Instant::now() - BURST;
        snapshot.paths.note(&file, None);
        assert!(snapshot.holds_for(&env) && snapshot.holds_for(&env));
        fs::write(&file, "").unwrap();
        assert!(snapshot.held_since(earlier, &env));
        assert!(!snapshot.holds_for(&env));
    }
}

//! Reads a caller's variables and files, and keeps a `Snapshot` of all that was read.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use super::snapshot::{Snapshot, Stamp};
use super::{Env, Patterns, files};
use crate::error::Result;

/// A caller's variables and files, read through a recorder.
pub struct Inputs<'a> {
    env: &'a Env,
    seen: RefCell<Snapshot>,
}

impl<'a> Inputs<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, seen: RefCell::default() }
    }

    /// All the variables. What is read from them this way is not recorded.
    pub fn env(&self) -> &'a Env {
        self.env
    }

    pub fn var(&self, name: &str) -> Option<&'a str> {
        let value = self.env.get(name);
        self.seen.borrow_mut().variables.insert(name.to_owned(), value.map(str::to_owned));
        value
    }

    /// The value, for variables where empty means unset.
    pub fn non_empty(&self, name: &str) -> Option<&'a str> {
        self.var(name).filter(|value| !value.is_empty())
    }

    pub fn vars(&self, patterns: &Patterns) -> Env {
        let selected = self.env.select(|name| patterns.matches(name));
        let selections = &mut self.seen.borrow_mut().selections;
        if !patterns.written().is_empty()
            && selections.iter().all(|(seen, _)| seen.written() != patterns.written())
        {
            selections.push((patterns.clone(), selected.clone()));
        }
        selected
    }

    fn note(&self, path: &Path, stamp: Option<Stamp>) -> Option<Stamp> {
        let seen = &mut *self.seen.borrow_mut();
        seen.paths.note(path, stamp);
        seen.unsettled |= stamp.is_some_and(|stamp| !stamp.is_settled());
        stamp
    }

    fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.note(path, Stamp::of(path).map(Stamp::without_entries))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.stamp(path).is_some()
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.stamp(path).is_some_and(|stamp| stamp.is_dir)
    }

    /// The directory with its symlinks resolved, if it exists.
    pub fn real_dir(&self, path: &Path) -> Option<PathBuf> {
        self.is_dir(path).then(|| fs::canonicalize(path).ok()).flatten()
    }

    /// What is in a directory, by name, without the hidden entries.
    pub fn list(&self, dir: &Path) -> Vec<PathBuf> {
        if !self.note(dir, Stamp::of(dir)).is_some_and(|stamp| stamp.is_dir) {
            return Vec::new();
        }
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// The file's text, or `None` when no such file can be seen.
    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        self.read_up_to(path, files::CONFIG_LIMIT)
    }

    pub fn read_up_to(&self, path: &Path, limit: usize) -> Result<Option<String>> {
        match self.stamp(path) {
            None => Ok(None),
            Some(_) => files::read_up_to(path, limit),
        }
    }

    pub fn finish(self) -> Snapshot {
        self.seen.into_inner()
    }
}

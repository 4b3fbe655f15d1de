//! Reads a caller's variables and files, and keeps a `Snapshot` of all that was read.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use super::snapshot::{Snapshot, Stamp};
use super::{Env, Patterns, files};
use crate::error::Result;

/// Reads a caller's variables and files, and records each read in a `Snapshot`.
pub struct Inputs<'a> {
    env: &'a Env,
    recorded: RefCell<Snapshot>,
}

impl<'a> Inputs<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, recorded: RefCell::default() }
    }

    /// Returns all the variables. Reads from the result are not recorded.
    pub fn env(&self) -> &'a Env {
        self.env
    }

    pub fn var(&self, name: &str) -> Option<&'a str> {
        let value = self.env.get(name);
        self.recorded.borrow_mut().variables.insert(name.to_owned(), value.map(str::to_owned));
        value
    }

    /// Like `var`, but treats an empty value as unset.
    pub fn non_empty(&self, name: &str) -> Option<&'a str> {
        self.var(name).filter(|value| !value.is_empty())
    }

    pub fn vars(&self, patterns: &Patterns) -> Env {
        let selected = self.env.select(|name| patterns.matches(name));
        let selections = &mut self.recorded.borrow_mut().selections;
        if !patterns.written().is_empty()
            && selections.iter().all(|(recorded, _)| recorded.written() != patterns.written())
        {
            selections.push((patterns.clone(), selected.clone()));
        }
        selected
    }

    fn record(&self, path: &Path, stamp: Option<Stamp>) -> Option<Stamp> {
        let recorded = &mut *self.recorded.borrow_mut();
        recorded.paths.record(path, stamp);
        recorded.unsettled |= stamp.is_some_and(|stamp| !stamp.is_settled());
        stamp
    }

    fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.record(path, Stamp::of(path).map(Stamp::ignoring_entries))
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

    /// Lists a directory, sorted by name and without hidden entries.
    pub fn list(&self, dir: &Path) -> Vec<PathBuf> {
        if !self.record(dir, Stamp::of(dir)).is_some_and(|stamp| stamp.is_dir) {
            return Vec::new();
        }
        let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
        let visible =
            entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// Returns the file's text, or `None` if the file does not exist or its directory cannot be searched.
    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        self.read_up_to(path, files::CONFIG_LIMIT)
    }

    pub fn read_up_to(&self, path: &Path, limit: usize) -> Result<Option<String>> {
        match self.stamp(path) {
            None => Ok(None),
            Some(_) => files::read_up_to(path, limit),
        }
    }

    /// Makes the next request read everything again. This is for a failure whose causes were not all recorded.
    pub fn forbid_caching(&self) {
        self.recorded.borrow_mut().unsettled = true;
    }

    pub fn finish(self) -> Snapshot {
        self.recorded.into_inner()
    }
}

//! Where a config's lock file is, and whether it is trusted.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::LockFile;
use crate::config::entry::{Entry, Launch};
use crate::config::trust::{Approval, Trust, TrustStatus};
use crate::config::{File, Inputs, Level, files};
use crate::digest::sha256;
use crate::error::{Error, Kind, Result};

const MAX_SIZE: usize = 64 << 20;

#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    /// The approval of the config file, if that is a project's.
    config_approval: Option<Approval>,
}

/// A lock file that exists.
pub struct Stored {
    pub content: LockFile,
    /// What `mcpx trust` records for it. Only a project's lock file has one.
    pub approval: Option<Approval>,
    pub trust_status: TrustStatus,
}

impl Place {
    pub fn of(file: &File) -> Self {
        let beside = file.path.with_extension("lock");
        let path = file.lock_file.as_ref().map_or(beside, |named| file.path.with_file_name("").join(named));
        Self { path, config_approval: file.approval.clone() }
    }

    /// A file that the user has named, which needs no trust.
    pub fn at(path: PathBuf) -> Self {
        Self { path, config_approval: None }
    }

    /// Why the entry has no place in any lock file.
    pub fn why_not(file: &File, entry: &Entry) -> Option<&'static str> {
        if file.is_one_off {
            Some("it is in no config")
        } else if matches!(entry.launch, Launch::Program(_)) {
            Some("an adapter's tools are written in the config itself")
        } else if entry.hooks.is_some() {
            Some("a plugin is your own code")
        } else if file.client.is_some() && file.level != Level::Project {
            Some("it is in another client's own config; copy it with `mcpx servers import`")
        } else {
            None
        }
    }

    fn approval(&self, text: &str) -> Option<Approval> {
        let Approval { repository, path, .. } = self.config_approval.clone()?;
        Some(Approval { repository, path: path.with_extension("lock"), sha256: sha256(text.as_bytes()) })
    }

    pub fn read(&self, inputs: &Inputs, state: &Path) -> Result<Option<Stored>> {
        let Some(text) = inputs.read_up_to(&self.path, MAX_SIZE)? else { return Ok(None) };
        let approval = self.approval(&text);
        let trust_status = match &approval {
            Some(approval) => Trust::load(inputs, state)?.trust_status(approval),
            None => TrustStatus::Trusted,
        };
        Ok(Some(Stored { content: LockFile::parse(&self.path, &text)?, approval, trust_status }))
    }

    /// Like `read`, but a lock file that is not trusted is an error.
    pub fn read_trusted(&self, inputs: &Inputs, state: &Path) -> Result<Option<LockFile>> {
        let Some(stored) = self.read(inputs, state)? else { return Ok(None) };
        let cause = match stored.trust_status {
            TrustStatus::Trusted => return Ok(Some(stored.content)),
            TrustStatus::Changed => "has changed since it was trusted",
            TrustStatus::Untrusted => "is not trusted",
        };
        Err(Error::new(Kind::Untrusted, format!("{} {cause}", self.path.display()))
            .hint("read it, then run `mcpx trust`"))
    }

    /// Changes the file, one writer at a time. It stays trusted, since only a trusted one can be changed.
    pub fn update(&self, inputs: &Inputs, state: &Path, change: impl FnOnce(&mut LockFile)) -> Result<()> {
        files::create_private_dir(state)?;
        let _lock = files::lock_dir(state)?;
        let old = self.read_trusted(inputs, state)?;
        let mut new = old.clone().unwrap_or_default();
        change(&mut new);
        if new == old.clone().unwrap_or_default() {
            return Ok(());
        }
        let text = new.to_text();
        if text.len() > MAX_SIZE {
            return Err(Error::config(format!("{} would be over the limit of 64 MiB", self.path.display()))
                .hint("set mcpx.lockTools to false for the largest servers"));
        }
        if let Some(approval) = self.approval(&text) {
            Trust::carry_over(state, None, approval)?;
        }
        files::write_atomically(&self.path, text.as_bytes()).map_err(|error| {
            error.hint("write it elsewhere with --output, and name that file in the config's lockFile")
        })?;
        if old.is_none() {
            // It has no secrets, and is meant to be shared.
            let _ = fs::set_permissions(&self.path, fs::Permissions::from_mode(0o644));
        }
        Ok(())
    }
}

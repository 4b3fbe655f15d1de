//! A stage is a temporary folder in which a change is prepared. It also holds the lock on the modules folder.
//!
//! A module is replaced by one rename. So a reader sees either the old module or the new one, even after a crash.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tempfile::TempDir;

use crate::config::files;
use crate::error::{Error, Result};

const PREFIX: &str = ".mcpx-stage-";
/// The folder in a stage that holds an old module while its replacement is being moved into place.
const DISPLACED: &str = "displaced";

pub struct Stage {
    /// The modules folder, with its symlinks resolved.
    pub modules: PathBuf,
    dir: TempDir,
    _lock: File,
}

impl Stage {
    /// Waits for the lock, and cleans up after any command that was interrupted.
    pub fn open(root: &Path, on_wait: fn()) -> Result<Self> {
        let modules = root.join("modules");
        files::create_private_dir(&modules)?;
        let failed = |cause| Error::file("write in", &root.join("modules"), cause);
        if File::open(&modules).is_ok_and(|dir| dir.try_lock().is_err()) {
            on_wait();
        }
        let _lock = files::lock_dir(&modules)?;
        let modules = modules.canonicalize().map_err(failed)?;
        let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
        for leftover in
            entries(&modules).filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
        {
            for module in entries(&leftover.path().join(DISPLACED)) {
                let place = modules.join(module.file_name());
                if fs::symlink_metadata(&place).is_err() {
                    fs::rename(module.path(), place).map_err(failed)?;
                }
            }
            let _ = fs::remove_dir_all(leftover.path());
        }
        let dir = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&modules).map_err(failed)?;
        Ok(Self { modules, dir, _lock })
    }

    /// Creates an empty folder in the stage.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.dir.path().join(name);
        fs::create_dir(&path).map_err(|cause| Error::file("create", &path, cause))?;
        Ok(path)
    }

    pub fn add(&self, draft: &Path, place: &Path) -> Result<()> {
        fs::rename(draft, place).map_err(|cause| Error::file("create", place, cause))
    }

    pub fn swap(&self, draft: &Path, place: &Path) -> Result<()> {
        match renameat_with(CWD, draft, CWD, place, RenameFlags::EXCHANGE) {
            // A file system such as NFS needs two renames. If only the first happens, the next `open` undoes it.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                let aside = self.folder(DISPLACED)?.join(place.file_name().unwrap_or_default());
                fs::rename(place, &aside)
                    .and_then(|()| fs::rename(draft, place).inspect_err(|_| drop(fs::rename(&aside, place))))
            }
            outcome => outcome.map_err(Into::into),
        }
        .map_err(|cause| Error::file("replace", place, cause))
    }

    /// Removes a module. If `place` is a symlink, its target is kept.
    pub fn remove(&self, place: &Path) -> Result<()> {
        fs::rename(place, self.dir.path().join("removed"))
            .map_err(|cause| Error::file("remove", place, cause))
    }
}

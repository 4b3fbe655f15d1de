//! A private temporary directory for one run.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub struct StagingDir {
    /// The path with symlinks resolved, which is how runtimes report it.
    path: PathBuf,
    _dir: tempfile::TempDir,
}

impl StagingDir {
    pub fn new() -> Result<Self> {
        let failed = |cause| {
            Error::file("write in", &std::env::temp_dir(), cause)
                .hint("set TMPDIR to a directory that you can")
        };
        let private = fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("mcpx.").permissions(private).tempdir().map_err(failed)?;
        Ok(Self { path: dir.path().canonicalize().map_err(failed)?, _dir: dir })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        let failed = |cause| Error::file("write", &path, cause);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(failed)?;
        }
        fs::write(&path, content).map_err(failed)?;
        Ok(path)
    }

    /// Creates a file, and returns a handle to write it and a handle to read it. Unlike a pipe, it never
    /// blocks either side.
    pub fn capture(&self, name: &str) -> Result<(File, File)> {
        let path = self.write(name, "")?;
        let ends = || Ok((File::options().append(true).open(&path)?, File::open(&path)?));
        ends().map_err(|cause: std::io::Error| Error::file("open", &path, cause))
    }

    /// Creates a directory from which imports find the same packages as from `dir`. Returns its path, and
    /// whether any `node_modules` exists.
    pub fn link_packages(&self, dir: &Path) -> Result<(PathBuf, bool)> {
        let installed: Vec<_> =
            dir.ancestors().map(|dir| dir.join("node_modules")).filter(|path| path.is_dir()).collect();
        let mut inner = self.path.clone();
        for packages in installed.iter().rev() {
            inner.push("in");
            let linked = fs::create_dir(&inner)
                .and_then(|()| std::os::unix::fs::symlink(packages, inner.join("node_modules")));
            linked.map_err(|cause| Error::file("write in", &inner, cause))?;
        }
        Ok((inner, !installed.is_empty()))
    }
}

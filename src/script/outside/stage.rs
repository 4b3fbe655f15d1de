//! A private temporary directory for one run.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub struct Stage {
    /// With symlinks resolved, as runtimes report it.
    path: PathBuf,
    _dir: tempfile::TempDir,
}

impl Stage {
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
        let written =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        written.map_err(|cause| Error::file("write", &path, cause)).map(|()| path)
    }

    /// A file's writing end and its reading end. Unlike a pipe's, they never wait for each other.
    pub fn capture(&self, name: &str) -> Result<(File, File)> {
        let path = self.write(name, "")?;
        let ends = || Ok((File::options().append(true).open(&path)?, File::open(&path)?));
        ends().map_err(|cause: std::io::Error| Error::file("open", &path, cause))
    }

    /// A directory from which packages are found as they would be from `dir`, and whether there are any.
    pub fn beside_packages(&self, dir: &Path) -> Result<(PathBuf, bool)> {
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

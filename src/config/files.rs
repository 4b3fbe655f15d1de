//! Reading the text files that users write, and writing files so that a crash loses nothing.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::error::{Error, Result};

/// The maximum size of a config, env or trust file, in bytes.
pub const CONFIG_LIMIT: usize = 4 << 20;

/// Reads UTF-8, or UTF-16 with a byte-order mark, up to `limit` bytes.
pub fn read_text(source: impl Read, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            Err(io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8")))
        }
    }
}

/// The text of a config file, or `None` when there is no such file.
pub fn read_config(path: &Path) -> Result<Option<String>> {
    read_up_to(path, CONFIG_LIMIT)
}

pub fn read_up_to(path: &Path, limit: usize) -> Result<Option<String>> {
    let read = || {
        // Opening a named pipe could block the daemon for every caller.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        read_text(File::open(path)?, limit)
    };
    match read() {
        Ok(text) => Ok(Some(text)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(Error::config(format!("cannot read {}: {cause}", path.display()))),
    }
}

pub const NIX_STORE: &str = "/nix/store/";

/// Whether the file is a link into the Nix store.
pub fn is_from_nix(path: &Path) -> bool {
    [fs::read_link(path), fs::canonicalize(path)].iter().flatten().any(|target| target.starts_with(NIX_STORE))
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|cause| Error::file("create", path, cause))
}

/// Replaces the file in one step. A symlink stays a symlink, and an existing file keeps its mode;
/// a new one is private.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let write = || -> io::Result<()> {
        let dir = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(dir)?;
        let mut temporary = tempfile::NamedTempFile::new_in(dir)?;
        temporary.write_all(content)?;
        if let Ok(existing) = fs::metadata(&target) {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        temporary.as_file().sync_all()?;
        temporary.persist(&target)?;
        Ok(())
    };
    write().map_err(|cause| Error::file("write", path, cause))
}

/// Holds an exclusive lock on the directory until the result is dropped.
pub fn lock_dir(dir: &Path) -> Result<File> {
    let lock = || File::open(dir).and_then(|handle| handle.lock().map(|()| handle));
    lock().map_err(|cause| Error::file("lock", dir, cause))
}

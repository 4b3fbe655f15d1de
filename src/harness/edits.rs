//! Collects edits to files in memory. Nothing is written until all the edits are known.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::piece::Part;
use super::scaffold::Scaffold;
use crate::config::files;
use crate::error::{Error, Result};

/// The old and the new text of each file. A missing file counts as empty.
#[derive(Default)]
pub struct PendingEdits(IndexMap<PathBuf, (String, String)>);

/// Resolves the symlinks in a path, even if the file does not exist yet.
pub fn resolve_links(path: &Path) -> PathBuf {
    match (fs::canonicalize(path), path.parent().zip(path.file_name())) {
        (Ok(resolved), _) => resolved,
        (Err(cause), Some((dir, name))) if cause.kind() == ErrorKind::NotFound => fs::read_link(path)
            .map_or_else(|_| resolve_links(dir).join(name), |target| resolve_links(&dir.join(target))),
        _ => path.to_owned(),
    }
}

impl PendingEdits {
    fn text(&mut self, path: &Path) -> Result<&mut String> {
        if !self.0.contains_key(path) {
            let text = match fs::metadata(path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
                Ok(stat) if !stat.is_file() => Err(std::io::Error::other("it is not a regular file")),
                _ => fs::read_to_string(path),
            };
            let text = text
                .map_err(|cause| Error::file("read", path, cause).hint("correct it, and run this again"))?;
            self.0.insert(path.to_owned(), (text.clone(), text));
        }
        Ok(&mut self.0[path].1)
    }

    pub fn read(&mut self, path: &Path, part: &Part) -> Result<Option<String>> {
        part.read(path, self.text(path)?)
    }

    pub fn write(
        &mut self,
        path: &Path,
        part: &Part,
        content: Option<&str>,
        scaffold: &mut Scaffold,
    ) -> Result<()> {
        if fs::metadata(path).is_ok_and(|stat| stat.permissions().readonly()) {
            return Err(Error::config(format!("{} is read-only", path.display()))
                .hint("make it writable, or make the change wherever that file comes from"));
        }
        let text = self.text(path)?;
        *text = part.write(path, text, content, scaffold)?;
        Ok(())
    }

    /// The file's old and new text, if they differ.
    pub fn change_of(&self, path: &Path) -> Option<[String; 2]> {
        self.0.get(path).filter(|(old, new)| old != new).cloned().map(Into::into)
    }

    /// Writes the edits. A new file is private unless `shared` is set. `created` lists the files and directories
    /// that mcpx created, and those are deleted when they become empty.
    pub fn commit(self, created: &mut BTreeSet<PathBuf>, shared: bool) -> Result<()> {
        for (path, (_, text)) in self.0.into_iter().filter(|(_, (old, new))| old != new) {
            if text.is_empty() && created.remove(&path) {
                fs::remove_file(&path).map_err(|cause| Error::file("remove", &path, cause))?;
                for dir in path.ancestors().skip(1) {
                    if !created.contains(dir) || fs::remove_dir(dir).is_err() {
                        break;
                    }
                    created.remove(dir);
                }
                continue;
            }
            let new: Vec<_> =
                path.ancestors().take_while(|path| !path.exists()).map(Path::to_owned).collect();
            files::write_atomically(&path, text.as_bytes())?;
            if shared && !new.is_empty() {
                fs::set_permissions(&path, Permissions::from_mode(0o644))
                    .map_err(|cause| Error::file("write", &path, cause))?;
            }
            created.extend(new);
        }
        Ok(())
    }
}

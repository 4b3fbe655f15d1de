//! Stores the files that servers and scripts produce. A file's id is a hash of its content.
//!
//! There is no index. A file is named `ID.EXT` or `ID-NAME`, and its modification time is when it was last saved.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use serde_json::{Map, Value};

pub use crate::api::script::Artifact;
use crate::config::files;
use crate::digest::sha256;
use crate::error::{Error, Kind, Result};

const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 1 << 30;
/// A newer file is never deleted, because its path may have just been given to someone.
const MIN_AGE: Duration = Duration::from_secs(60 * 60);
/// When the files that cannot be deleted yet take this much, no more are saved.
const MAX_RECENT_BYTES: u64 = 4 << 30;
/// While a script saves many files, the directory is read only this often.
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
const ID_LENGTH: usize = 16;

impl Artifact {
    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.path).map_err(|cause| Error::file("read", &self.path, cause))
    }
}

pub struct Artifacts {
    dir: PathBuf,
    pruned_at: Cell<Option<Instant>>,
}

impl Artifacts {
    pub fn new(state: &Path) -> Self {
        Self { dir: state.join("artifacts"), pruned_at: Cell::new(None) }
    }

    /// Saves the bytes, after it has made room for them.
    pub fn save(&self, bytes: &[u8], name: Option<&str>, mime_type: &str) -> Result<Artifact> {
        files::create_private_dir(&self.dir)?;
        if self.pruned_at.get().is_none_or(|time| time.elapsed() > PRUNE_INTERVAL) {
            self.prune()?;
            self.pruned_at.set(Some(Instant::now()));
        }
        let mut file = sha256(bytes)[..ID_LENGTH].to_owned();
        let sanitize = |c: char| if c.is_alphanumeric() || matches!(c, '.' | '-' | '_') { c } else { '_' };
        let base_name = name.unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let name: Vec<char> = base_name.chars().map(sanitize).collect();
        if !name.is_empty() {
            file.extend(['-'].iter().chain(&name[name.len().saturating_sub(50)..]));
        }
        if !file.contains('.') {
            file = format!("{file}.{}", mime2ext::mime2ext(mime_type).unwrap_or("bin"));
        }
        let path = self.dir.join(file);
        files::write_atomically(&path, bytes)?;
        describe(path).ok_or_else(|| Error::failed("an artifact was removed as it was saved"))
    }

    /// Deletes the oldest files, if they exceed the limits on age, number or total size.
    fn prune(&self) -> Result<()> {
        let mut total = 0;
        for (index, artifact) in self.list().iter().enumerate() {
            total += artifact.bytes;
            let saved = humantime::parse_rfc3339(&artifact.saved).unwrap_or(SystemTime::UNIX_EPOCH);
            let age = saved.elapsed().unwrap_or_default();
            if age < MIN_AGE && total > MAX_RECENT_BYTES {
                return Err(Error::failed(
                    "the artifacts of the last hour take more than the limit of 4 GiB",
                )
                .hint(format!("delete some from {}", self.dir.display())));
            }
            if age >= MIN_AGE && (age > MAX_AGE || index + 1 >= MAX_FILES || total >= MAX_BYTES) {
                let _ = fs::remove_file(&artifact.path);
            }
        }
        Ok(())
    }

    /// Whether the path names a file among the artifacts.
    pub fn holds(&self, path: &Path) -> bool {
        path.parent() == Some(&self.dir) && path.is_file()
    }

    /// Lists the artifacts, newest first.
    pub fn list(&self) -> Vec<Artifact> {
        let Ok(entries) = fs::read_dir(&self.dir) else { return Vec::new() };
        let mut all: Vec<_> = entries.flatten().filter_map(|entry| describe(entry.path())).collect();
        all.sort_by(|a, b| (&b.saved, &b.path).cmp(&(&a.saved, &a.path)));
        all
    }

    /// Finds the newest artifact with this id, name or path.
    pub fn find(&self, word: &str) -> Result<Artifact> {
        let found = self.list().into_iter().find(|artifact| {
            artifact.id == word || artifact.name == word || artifact.path == Path::new(word)
        });
        found.ok_or_else(|| {
            Error::new(Kind::NotFound, format!("no artifact {word}"))
                .hint("`mcpx artifact list` shows those that are kept")
        })
    }

    /// Replaces a content block's base64, if it has any, with the `path` of a file that holds the bytes.
    pub fn save_block(&self, block: &mut Map<String, Value>) -> Result<Option<Artifact>> {
        if let Some(Value::Object(resource)) = block.get_mut("resource") {
            return self.save_block(resource);
        }
        let is_media = block.get("type").is_some_and(|kind| kind == "image" || kind == "audio");
        let key = if is_media { "data" } else { "blob" };
        // Data that is not valid base64 stays in the block, and is printed with it.
        let Some(bytes) = block.get(key).and_then(Value::as_str).and_then(decode) else { return Ok(None) };
        let artifact =
            self.save(&bytes, None, block.get("mimeType").and_then(Value::as_str).unwrap_or_default())?;
        block.shift_remove(key);
        block.insert("path".into(), artifact.path.display().to_string().into());
        Ok(Some(artifact))
    }
}

pub fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64.decode(base64.replace(['\r', '\n'], "")).ok()
}

fn describe(path: PathBuf) -> Option<Artifact> {
    let stat = fs::metadata(&path).ok()?;
    let file = path.file_name()?.to_str()?;
    let (id, rest) =
        file.split_at_checked(ID_LENGTH).filter(|(id, _)| id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    Some(Artifact {
        id: id.to_owned(),
        name: rest.strip_prefix('-').unwrap_or(file).to_owned(),
        mime_type: crate::media_type::guess(&path).to_owned(),
        bytes: stat.len(),
        saved: humantime::format_rfc3339_micros(stat.modified().ok()?).to_string(),
        path,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_deletes_files_that_exceed_the_limits() {
        let state = tempfile::tempdir().unwrap();
        let artifacts = Artifacts::new(state.path());
        let create = |name: &str, days: u64, bytes: u64| {
            let file =
                fs::File::create(artifacts.save(name.as_bytes(), Some(name), "").unwrap().path).unwrap();
            file.set_len(bytes).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        };
        create("stale.a", 8, 1);
        create("older.a", 2, MAX_BYTES / 2);
        create("newer.a", 1, MAX_BYTES / 2);
        Artifacts::new(state.path()).save(b"x", Some("../../new file"), "text/plain").unwrap();
        assert_eq!(
            artifacts.list().iter().map(|kept| &kept.name).collect::<Vec<_>>(),
            ["new_file.txt", "newer.a"]
        );
    }

    #[test]
    fn recent_files_are_never_deleted() {
        let state = tempfile::tempdir().unwrap();
        let artifacts = Artifacts::new(state.path());
        for number in 0..MAX_FILES + 100 {
            artifacts.save(number.to_string().as_bytes(), None, "image/png").unwrap();
        }
        let last = Artifacts::new(state.path()).save(b"last", None, "image/png").unwrap();
        fs::File::create(last.path).unwrap().set_len(MAX_RECENT_BYTES + 1).unwrap();
        let refusal = Artifacts::new(state.path()).save(b"more", None, "image/png").err().unwrap();
        assert!(refusal.message.contains("limit of 4 GiB"), "{refusal}");
        assert_eq!(artifacts.list().len(), MAX_FILES + 101);
    }
}

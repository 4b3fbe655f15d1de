//! Files that came from servers and scripts, named by their content.
//!
//! The directory is the whole record: a file is `ID.EXT` or `ID-NAME`, and its time is when it was last saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use serde_json::{Map, Value};

pub use crate::api::script::Artifact;
use crate::config::files;
use crate::digest::sha256;
use crate::error::{Error, Kind, Result};

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 1 << 30;
const ID_LENGTH: usize = 16;

impl Artifact {
    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.path).map_err(|cause| Error::file("read", &self.path, cause))
    }
}

pub struct Artifacts(PathBuf);

impl Artifacts {
    pub fn new(state: &Path) -> Self {
        Self(state.join("artifacts"))
    }

    /// Saves the bytes, and clears away the oldest files that are past a limit.
    pub fn save(&self, bytes: &[u8], name: Option<&str>, mime_type: &str) -> Result<Artifact> {
        files::create_private_dir(&self.0)?;
        let mut file = sha256(bytes)[..ID_LENGTH].to_owned();
        let plain = |c: char| if c.is_alphanumeric() || matches!(c, '.' | '-' | '_') { c } else { '_' };
        let name: Vec<char> =
            name.unwrap_or_default().rsplit('/').take(1).flat_map(str::chars).map(plain).collect();
        if !name.is_empty() {
            file.extend(['-'].iter().chain(&name[name.len().saturating_sub(50)..]));
        }
        if !file.contains('.') {
            file = format!("{file}.{}", mime2ext::mime2ext(mime_type).unwrap_or("bin"));
        }
        let path = self.0.join(file);
        files::write_atomically(&path, bytes)?;
        let mut total = 0;
        for (at, old) in self.list().iter().enumerate() {
            total += old.bytes;
            let is_stale =
                humantime::parse_rfc3339(&old.saved).is_ok_and(|saved| saved + KEPT_FOR < SystemTime::now());
            if old.path != path && (is_stale || at >= MAX_FILES || total > MAX_BYTES) {
                let _ = fs::remove_file(&old.path);
            }
        }
        describe(path).ok_or_else(|| Error::failed("an artifact was removed as it was saved"))
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Artifact> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| describe(entry.path())).collect();
        all.sort_by(|a, b| (&b.saved, &b.path).cmp(&(&a.saved, &a.path)));
        all
    }

    /// The newest with this id, name or path.
    pub fn find(&self, word: &str) -> Result<Artifact> {
        let found = self
            .list()
            .into_iter()
            .find(|one| one.id == word || one.name == word || one.path == Path::new(word));
        found.ok_or_else(|| {
            Error::new(Kind::NotFound, format!("no artifact {word}"))
                .hint("`mcpx artifact list` shows those that are kept")
        })
    }

    /// Replaces a content block's base64, if it has any, with the `path` of a file that holds the bytes.
    pub fn shelve(&self, block: &mut Map<String, Value>) -> Result<Option<Artifact>> {
        if let Some(Value::Object(resource)) = block.get_mut("resource") {
            return self.shelve(resource);
        }
        let is_media = block.get("type").is_some_and(|kind| kind == "image" || kind == "audio");
        let key = if is_media { "data" } else { "blob" };
        // What is not base64 after all stays in the block, and is printed with it.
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
        mime_type: mime_guess::from_path(&path).first_raw().unwrap_or("application/octet-stream").to_owned(),
        bytes: stat.len(),
        saved: humantime::format_rfc3339_micros(stat.modified().ok()?).to_string(),
        path,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_clears_away_what_is_too_old_or_too_much() {
        let state = tempfile::tempdir().unwrap();
        let artifacts = Artifacts::new(state.path());
        let plant = |name: &str, days: u64, bytes: u64| {
            let file =
                fs::File::create(artifacts.save(name.as_bytes(), Some(name), "").unwrap().path).unwrap();
            file.set_len(bytes).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        };
        plant("stale.a", 8, 1);
        plant("older.a", 2, MAX_BYTES / 2);
        plant("newer.a", 1, MAX_BYTES / 2);
        artifacts.save(b"x", Some("../../new file"), "text/plain").unwrap();
        assert_eq!(
            artifacts.list().iter().map(|kept| &kept.name).collect::<Vec<_>>(),
            ["new_file.txt", "newer.a"]
        );
    }
}

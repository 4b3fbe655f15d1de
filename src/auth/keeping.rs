//! Where logins are kept: in the OS keyring, or else in a file that only the user can read.
//!
//! Each login has a file either way. So a server with no login never wakes the keyring.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Login;
use crate::config::files;
use crate::digest::sha256;
use crate::error::{Error, Kind, Result};

const FORMAT: u32 = 1;
/// A locked keyring asks its owner, who may not be there.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The bytes that are set aside for a login. One with the longest tokens that fit in a header takes less.
const ROOM: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// `None` if it is in the keyring.
    login: Option<Login>,
}

/// Space on the disk for one login, and the turn to write it.
pub struct Room {
    draft: NamedTempFile,
    _turn: fs::File,
}

#[derive(Clone)]
pub struct Keeping(PathBuf);

impl Keeping {
    pub fn new(state: &Path) -> Self {
        Self(state.join("logins"))
    }

    fn path(&self, url: &str) -> PathBuf {
        self.0.join(format!("{}.json", &sha256(url.as_bytes())[..32]))
    }

    fn record(&self, url: &str) -> Result<Option<Record>> {
        let path = self.path(url);
        let Some(text) = files::read_config(&path)? else { return Ok(None) };
        match serde_json::from_str::<Record>(&text) {
            Ok(record) if record.version == FORMAT => Ok(Some(record)),
            // The parser's own words may quote a token.
            _ => Err(Error::new(
                Kind::LoginNeeded,
                format!("{} is damaged, or from a newer mcpx", path.display()),
            )),
        }
    }

    pub fn place(&self, url: &str) -> &'static str {
        if matches!(self.record(url), Ok(Some(Record { login: None, .. }))) { "keyring" } else { "file" }
    }

    pub async fn load(&self, url: &str) -> Result<Option<Login>> {
        match self.record(url)? {
            Some(Record { login: None, .. }) => {
                let read = |entry: keyring::Entry| match entry.get_password() {
                    Err(keyring::Error::NoEntry) => Ok(None),
                    found => found.map(|json| serde_json::from_str(&json).ok().map(Login::concealed)),
                };
                self.in_keyring(url, read)
                    .await
                    .map_err(|error| error.hint("unlock it, or log in again with `mcpx auth login`"))
            }
            record => Ok(record.and_then(|record| record.login).map(Login::concealed)),
        }
    }

    pub async fn save(&self, room: Room, url: &str, login: &Login, wants_keyring: bool) -> Result<()> {
        let json = serde_json::to_string(login).expect("made of JSON");
        let is_in_keyring =
            wants_keyring && self.in_keyring(url, move |entry| entry.set_password(&json)).await.is_ok();
        let record = Record { version: FORMAT, login: (!is_in_keyring).then(|| login.clone()) };
        let path = self.path(url);
        let json = serde_json::to_vec(&record).expect("made of JSON");
        let write = |draft: NamedTempFile| {
            draft.as_file().write_all_at(&json, 0)?;
            draft.as_file().set_len(json.len() as u64)?;
            draft.as_file().sync_all()?;
            draft.persist(&path).map(drop).map_err(std::io::Error::from)
        };
        write(room.draft).map_err(|cause| Error::file("write", &path, cause))
    }

    pub async fn remove(&self, url: &str) -> Result<()> {
        if self.place(url) == "keyring" {
            let delete = |entry: keyring::Entry| {
                entry
                    .delete_credential()
                    .or_else(|cause| matches!(cause, keyring::Error::NoEntry).then_some(()).ok_or(cause))
            };
            self.in_keyring(url, delete).await?;
        }
        let path = self.path(url);
        if path.exists() {
            fs::remove_file(&path).map_err(|cause| Error::file("remove", &path, cause))
        } else {
            Ok(())
        }
    }

    /// Comes before a refresh, which uses up the old token: a disk that fills up afterwards cannot lose the new one.
    pub async fn reserve(&self) -> Result<Room> {
        files::create_private_dir(&self.0)?;
        let dir = self.0.clone();
        let _turn = on_a_thread(move || files::lock_dir(&dir)).await?;
        // It has one name, so that what a killed daemon left is cleared away here.
        let _ = fs::remove_file(self.0.join("draft"));
        let draft = tempfile::Builder::new().prefix("draft").rand_bytes(0).tempfile_in(&self.0);
        let draft = draft.and_then(|mut draft| draft.as_file_mut().write_all(&[b' '; ROOM]).map(|()| draft));
        let refuse = |cause| {
            Error::file("save a new token in", &self.0, cause).hint("make room there; the login is as it was")
        };
        Ok(Room { draft: draft.map_err(refuse)?, _turn })
    }

    async fn in_keyring<T: Send + 'static>(
        &self,
        url: &str,
        work: impl FnOnce(keyring::Entry) -> keyring::Result<T> + Send + 'static,
    ) -> Result<T> {
        // By its file's path, so that two state directories share nothing.
        let account = self.path(url).display().to_string();
        let outcome = on_a_thread(move || {
            keyring::Entry::new("mcpx", &account)
                .and_then(work)
                .map_err(|cause| Error::failed(cause.to_string()))
        });
        outcome.await.map_err(|error| error.about("cannot use the keyring"))
    }
}

/// For work that blocks, and may never return.
async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    let outcome = tokio::time::timeout(TIMEOUT, outcome).await.ok().and_then(Result::ok);
    outcome.unwrap_or_else(|| Err(Error::failed("it did not answer in time")))
}

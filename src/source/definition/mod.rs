//! A server's definition: its config entry with every reference expanded, and ready to be started.

mod deferred;
mod expansion;
mod logging;
mod pool_options;
pub mod template;
mod variables;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use self::deferred::Deferred;
pub use self::expansion::Expansion;
use self::logging::LineCounter;
pub use self::pool_options::PoolOptions;
pub use self::template::{TemplateValues, session_word};
pub use self::variables::{base_environment, is_inheritable};
use super::{Endpoint, WatchedFiles};
use crate::auth::{Bearer, Network, Vault};
use crate::config::Env;
use crate::config::entry::TlsFiles;
use crate::config::secret::Secrets;
use crate::display::quoted;
use crate::error::{Error, Kind, Result};
use crate::process::{Pin, Pinned};
use crate::sandbox::Sandbox;

pub struct Definition {
    pub name: String,
    pub endpoint: Box<dyn Endpoint>,
    pub deferred: Deferred,
    /// Its own certificates, by their absolute paths.
    pub tls: TlsFiles,
    pub sandbox: Option<Sandbox>,
    /// The packages that its lock file has it run.
    pub pinned: Option<Pinned>,
    /// Two definitions may share an instance and a catalog exactly when their fingerprints are equal.
    pub fingerprint: String,
    pub secrets: Secrets,
    pub pool_options: PoolOptions,
    /// If its scope is a directory, that directory. The server runs there, and gets it as its MCP root.
    pub root: Option<PathBuf>,
    /// The value of `{{worktree}}`, if that is used.
    pub worktree: Option<PathBuf>,
    /// The config file that has its entry.
    pub file: PathBuf,
    /// A hash of the entry as it was written, which shows whether it has been edited since.
    pub entry_digest: String,
    /// Whether it was given on the command line, with `--url` or `--stdio`.
    pub is_one_off: bool,
    pub watched_files: Option<WatchedFiles>,
    pub logged_lines: LineCounter,
}

impl Definition {
    /// A key that stays the same when the entry is edited. A new version in its arguments makes a
    /// new definition, and the history of its schemas has to continue across that.
    pub fn history_key(&self) -> String {
        format!("{}\n{}", self.file.display(), self.name)
    }

    /// Whether it is started from the store, and so needs no runner such as `npx`.
    pub fn runs_from_store(&self) -> bool {
        self.pinned.as_ref().is_some_and(|pinned| !matches!(pinned.pin, Pin::Image(_)))
    }

    /// A few words for `mcpx doctor`. It fails if a start is sure to fail.
    pub fn describe(&self, caller_env: &Env) -> Result<String> {
        match self.pinned.as_ref().filter(|_| self.runs_from_store()) {
            Some(pinned) => Ok(format!("runs {} from the store", pinned.pin.summary())),
            None => self.endpoint.describe(caller_env),
        }
    }

    /// The file that would be run for this caller, if the server is a program that is not in the store.
    pub fn program(&self, caller_env: &Env) -> Option<Result<PathBuf>> {
        if self.runs_from_store() { None } else { self.endpoint.find_program(caller_env) }
    }

    /// The names of the parts in which another definition differs. Their values may be secrets.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let ours = self.comparable_settings();
        let theirs = other.comparable_settings();
        let differing = ours.symmetric_difference(&theirs).map(|(name, _)| name.clone());
        differing.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn comparable_settings(&self) -> BTreeSet<(String, String)> {
        let mut comparable_settings = BTreeSet::from_iter(self.endpoint.comparable_settings());
        comparable_settings.insert(("file".into(), self.file.to_string_lossy().into()));
        if let Some(worktree) = &self.worktree {
            comparable_settings.insert(("worktree".into(), worktree.to_string_lossy().into()));
        }
        comparable_settings.extend(self.sandbox_summary().map(|summary| ("sandbox".into(), summary)));
        comparable_settings
    }

    /// What its sandbox allows, if it has one.
    pub fn sandbox_summary(&self) -> Option<String> {
        self.sandbox.as_ref().map(|sandbox| self.secrets.redact(&sandbox.summary()))
    }

    /// If a server's `message` names variables that the caller has and the server did not get, says how to pass them.
    pub fn withheld_variable_advice(&self, message: &str, caller_env: &Env) -> Option<String> {
        let names = variables::withheld(message, caller_env, &self.endpoint.command_line()?.env);
        (!names.is_empty()).then(|| {
            format!(
                "you have {} set, and {} does not get it; add \"inheritEnv\": {} to its mcpx block in {}",
                names.join(" and "),
                self.name,
                serde_json::json!(names),
                self.file.display()
            )
        })
    }

    /// Its access to its login, for a caller with these base variables.
    pub fn bearer(&self, vault: &Vault, base_env: &Env) -> Result<Bearer> {
        let (url, oauth) = self.endpoint.login_target(&self.name)?;
        let mut headers = self.endpoint.headers().to_vec();
        headers.retain(|(name, _)| !self.deferred.has(name));
        Ok(vault.bearer(url, oauth, Network { env: base_env.clone(), tls: self.tls.clone(), headers }))
    }

    fn login_command(&self) -> String {
        match self.endpoint.login_target(&self.name) {
            Ok((url, _)) if self.is_one_off => {
                let may_hold_a_secret = url.contains(['?', '@']) || self.secrets.redact(url) != url;
                format!(
                    "mcpx auth login --url {}",
                    if may_hold_a_secret { "URL".into() } else { quoted(url) }
                )
            }
            _ => format!("mcpx auth login {}", quoted(&self.name)),
        }
    }

    /// Removes this server's secrets from the error, and puts the server's name in front of it.
    pub fn redact_error(&self, error: Error) -> Error {
        let error = redact(error, &self.secrets).about(&self.name);
        if error.kind == Kind::LoginNeeded {
            return error.or_hint(format!("run `{}`", self.login_command()));
        }
        error
    }
}

pub fn redact(mut error: Error, secrets: &Secrets) -> Error {
    error.message = secrets.redact(&error.message);
    error.hint = error.hint.map(|hint| secrets.redact(&hint));
    if let Some(data) = &mut error.data {
        secrets.redact_json(data);
    }
    error
}

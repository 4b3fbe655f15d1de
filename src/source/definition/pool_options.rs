//! A server's pool options: who shares its instances, and how long they live.

use std::path::{Path, PathBuf};

use crate::config::choices::{LogLevel, Revision, Scope, Sharing};
use crate::config::settings::{self, Layer};
use crate::config::{Inputs, Repository, Span, main_checkout};
use crate::error::{Error, Result};

/// The default idle timeout of a session's instance. A logged-in browser has to outlast a long build.
const OWNED_IDLE_TIMEOUT: &str = "4h";

#[derive(Debug, Clone, Copy)]
pub struct PoolOptions {
    pub scope: Scope,
    pub sharing: Sharing,
    pub max: usize,
    pub min: usize,
    pub idle_timeout: Span,
    pub call_timeout: Span,
    pub start_timeout: Span,
    pub ping_after: Span,
    pub hang_timeout: Span,
    /// `None` unless the config sets it. If it does, the level is also sent to the server.
    pub log_level: Option<LogLevel>,
    pub protocol: Option<Revision>,
}

impl PoolOptions {
    /// `wanted` is the caller's `--scope`.
    pub fn new(options: &Layer, wanted: Option<Scope>) -> Self {
        let scope = wanted.unwrap_or_else(|| options.effective(&settings::SCOPE));
        let owned_idle_timeout = || OWNED_IDLE_TIMEOUT.parse().ok().filter(|_| scope.is_owned());
        let max = options.get(&settings::MAX).unwrap_or(if scope.is_owned() { 16 } else { 4 });
        Self {
            scope,
            sharing: options.effective(&settings::SHARING),
            max,
            min: options.effective(&settings::MIN),
            idle_timeout: (options.get(&settings::IDLE_TIMEOUT).or_else(owned_idle_timeout))
                .unwrap_or_else(|| options.effective(&settings::IDLE_TIMEOUT)),
            call_timeout: options.effective(&settings::CALL_TIMEOUT),
            start_timeout: options.effective(&settings::START_TIMEOUT),
            ping_after: options.effective(&settings::PING_AFTER),
            hang_timeout: options.effective(&settings::HANG_TIMEOUT),
            log_level: options.get(&settings::LOG_LEVEL),
            protocol: options.get(&settings::PROTOCOL),
        }
    }

    pub fn check(&self, options: &Layer) -> Result<()> {
        let own = options.effective(&settings::SCOPE);
        let allowed = options.effective(&settings::ALLOW_SCOPES);
        if self.scope != own && !allowed.matches(&self.scope.to_string()) {
            let allowed: Vec<_> =
                [own.to_string()].into_iter().chain(allowed.written().iter().cloned()).collect();
            return Err(Error::usage(format!("it does not allow --scope {}", self.scope))
                .hint(format!("it allows {}; see allowScopes", allowed.join(", "))));
        }
        if self.max == 0 || self.min > self.max {
            Err(Error::config(format!("its min is {} and its max is {}", self.min, self.max))
                .hint("max must be at least 1, and at least min"))
        } else {
            Ok(())
        }
    }

    /// If the scope is a directory, the directory that applies to a caller in `cwd`.
    pub fn directory(&self, inputs: &Inputs, cwd: &Path) -> Option<PathBuf> {
        let within = |pick: fn(Repository) -> PathBuf| {
            Repository::around(inputs, cwd).map_or_else(|| cwd.to_owned(), pick)
        };
        match self.scope {
            Scope::Repo => Some(within(|repository| main_checkout(&repository.common))),
            Scope::Worktree => Some(within(|repository| repository.worktree)),
            Scope::Cwd => Some(cwd.to_owned()),
            _ => None,
        }
    }
}

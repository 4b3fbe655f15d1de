//! The caller of a request: its directory, variables and session.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::questions::Answerer;
use crate::config::Env;
use crate::config::access::Access;
use crate::config::choices::{LogLevel, Scope};
use crate::error::{Error, Result};

/// Whether the variable identifies the caller's session or call.
pub fn is_session_variable(name: &str) -> bool {
    [CLAUDE_SESSION, CODEX_THREAD, CODEX_ROOT, OPENCODE_SESSION].contains(&name)
        || ["MCPX_SESSION", "MCPX_PARENT_SESSION", "MCPX_CALL_ID"].iter().any(|start| name.starts_with(start))
}

pub const CLAUDE_SESSION: &str = "CLAUDE_CODE_SESSION_ID";
pub const CODEX_THREAD: &str = "CODEX_THREAD_ID";
/// The Codex thread that the user started. All other threads are its subagents.
pub const CODEX_ROOT: &str = "CODEX_SESSION_ID";
/// Only opencode v2 sets it.
const OPENCODE_SESSION: &str = "OPENCODE_SESSION_ID";
pub const PARENT_SESSION: &str = "MCPX_PARENT_SESSION_ID";
pub const READ_ONLY: &str = "MCPX_READ_ONLY";

/// The process that a request is made for. The reply depends on its directory and variables, not the daemon's.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    /// Over TCP, the daemon uses its own values for `cwd`, `env`, `pid`, `umask`, `config` and `server`.
    #[serde(default)]
    pub cwd: PathBuf,
    #[serde(default)]
    pub env: Env,
    /// The process that ran mcpx.
    pub pid: Option<u32>,
    /// The umask for the programs that are started for this caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
    /// A config file to use alone.
    pub config: Option<PathBuf>,
    /// A config entry to use as the only server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<serde_json::Value>,
    /// An id that all requests of one command or script share. Without it, each connection counts as one command.
    pub invocation: Option<String>,
    pub session: Option<String>,
    /// A scope to use in place of each server's own.
    pub scope: Option<Scope>,
    #[serde(default)]
    pub profiles: Vec<String>,
    /// Whether only tools that are known to be read-only may be called.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Whether a coding agent runs the command. This tells a remote daemon, which does not get `env`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub agent: bool,
    #[serde(default)]
    pub answerer: Answerer,
    /// Servers' log messages of this level or higher are sent as notices.
    pub log_level: Option<LogLevel>,
    /// For the record of calls: the command or the route that makes the request, and the script's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// Whether its messages to and from servers are sent as notices.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trace: bool,
    /// With this, its calls are sent as lines for a tape. Each server's listing is sent once for each id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tape: Option<String>,
    /// The name of its token or identity, if that may not do everything. Such a caller can only use servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest: Option<String>,
}

impl Caller {
    pub fn this_process() -> Result<Self> {
        let cwd = std::env::current_dir().map_err(|cause| {
            Error::failed(format!("cannot find the current directory: {cause}")).hint("cd to one that exists")
        })?;
        let micros = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        Ok(Self {
            cwd,
            env: Env::current(),
            pid: Some(std::os::unix::process::parent_id()),
            umask: Some(crate::process::current_umask()),
            config: None,
            invocation: Some(format!("{}-{micros:05x}", std::process::id())),
            session: None,
            scope: None,
            profiles: Vec::new(),
            read_only: false,
            agent: false,
            server: None,
            answerer: Answerer::Nobody,
            log_level: None,
            route: None,
            script: None,
            trace: false,
            tape: None,
            guest: None,
        })
    }

    /// Returns the caller to send to a remote daemon, without this machine's paths and variables.
    pub fn for_remote(&self) -> Self {
        let session = self.session();
        let profiles = self.chosen_profiles();
        Self {
            cwd: PathBuf::new(),
            env: Env::default(),
            pid: None,
            umask: None,
            config: None,
            server: None,
            session,
            profiles,
            read_only: self.is_read_only(),
            agent: self.is_agent(),
            ..self.clone()
        }
    }

    /// Holds the caller to what the token or identity `name` may do.
    pub fn limited(self, name: &str, access: &Access) -> Self {
        let profiles = access.profile.clone().map_or(self.profiles, |profile| vec![profile]);
        Self {
            guest: Some(name.to_owned()),
            // A trace would show what overrides and plugins hide.
            trace: false,
            read_only: self.read_only || access.is_read_only,
            profiles,
            ..self
        }
    }

    /// Returns the session that the user has chosen, or else the session of the caller's harness.
    pub fn session(&self) -> Option<String> {
        // A guest cannot name another caller's session, and so cannot reach its instances or its questions.
        if let Some(guest) = &self.guest {
            return Some(format!("{guest}/{}", self.session.as_deref().unwrap_or_default()));
        }
        let variable = |name| self.env.non_empty(name);
        let flag = self.session.as_deref().filter(|id| !id.is_empty());
        if let Some(chosen) = flag.or(variable("MCPX_SESSION")).or(variable("MCPX_SESSION_ID")) {
            return Some(chosen.to_owned());
        }
        self.joined_ids([CLAUDE_SESSION, CODEX_THREAD])
            .or_else(|| variable(OPENCODE_SESSION).map(str::to_owned))
    }

    /// The variables with which a harness has named its session, each as `NAME=VALUE`.
    pub fn harness_variables(&self) -> Vec<String> {
        let names = [CLAUDE_SESSION, CODEX_THREAD, OPENCODE_SESSION, "MCPX_SESSION_ID"];
        names.iter().filter_map(|name| Some(format!("{name}={}", self.env.non_empty(name)?))).collect()
    }

    pub fn is_agent(&self) -> bool {
        self.agent || !self.harness_variables().is_empty()
    }

    /// Returns the parent session, if the caller is a subagent.
    pub fn parent_session(&self) -> Option<String> {
        if let Some(parent) = self.env.non_empty(PARENT_SESSION) {
            return Some(parent.to_owned());
        }
        // A session that the user has chosen is not a Codex thread, so it has no parent in Codex.
        let is_codex_thread = self.env.non_empty(CODEX_ROOT).is_some()
            && self.session() == self.joined_ids([CLAUDE_SESSION, CODEX_THREAD]);
        if is_codex_thread { self.joined_ids([CLAUDE_SESSION, CODEX_ROOT]) } else { None }
    }

    /// Joins the ids in these variables with `+`. When one harness runs inside another, only the
    /// combination of both ids is unique.
    pub fn joined_ids(&self, variables: [&str; 2]) -> Option<String> {
        let ids: Vec<_> = variables.into_iter().filter_map(|name| self.env.non_empty(name)).collect();
        (!ids.is_empty()).then(|| ids.join("+"))
    }

    /// Returns advice for a caller whose sandbox forbids the socket.
    pub fn sandbox_advice(&self) -> String {
        let harnesses = [(CODEX_THREAD, "codex"), (CLAUDE_SESSION, "claude")];
        match harnesses.into_iter().find(|(variable, _)| self.env.non_empty(variable).is_some()) {
            Some((_, name)) => format!(
                "use the mcpx_* tools, which the user adds with `mcpx harness install {name} --mcp`; \
                 or they can let mcpx reach its socket, with --unsandboxed"
            ),
            None => "let mcpx reach its socket, outside any sandbox".into(),
        }
    }

    /// Any value of the variable counts, unless it clearly means no.
    pub fn is_read_only(&self) -> bool {
        self.read_only || self.env.non_empty(READ_ONLY).is_some_and(|value| !["0", "false"].contains(&value))
    }

    pub fn chosen_profiles(&self) -> Vec<String> {
        match self.env.non_empty("MCPX_PROFILE") {
            Some(names) if self.profiles.is_empty() => {
                names.split(',').map(|name| name.trim().to_owned()).collect()
            }
            _ => self.profiles.clone(),
        }
    }

    pub fn explicit_config(&self) -> Option<PathBuf> {
        let named = self.config.clone().or_else(|| self.env.non_empty("MCPX_CONFIG").map(PathBuf::from));
        named.map(|path| self.cwd.join(path))
    }
}

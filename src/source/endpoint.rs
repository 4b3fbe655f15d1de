//! What the rest of mcpx knows about a kind of source, and how the pool starts one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{CommandLine, Context, Definition, Source, TemplateValues};
use crate::auth::Vault;
use crate::config::Env;
use crate::config::oauth::OAuth;
use crate::error::{Error, Result};

/// How to reach one server, with every `${…}` reference expanded. Each kind of source has one such type.
///
/// Only the first three methods are required.
pub trait Endpoint: Send + Sync {
    /// Everything that makes this server differ from another. Callers whose endpoints have the same
    /// identity share instances and a cached catalog. It is stored as a hash, so its form must not change.
    ///
    /// `scope_dir` is the directory of a server that has an instance for each directory. The pool tells
    /// those instances apart by itself, so paths must be made relative to it.
    fn identity(&self, scope_dir: Option<&Path>) -> serde_json::Result<Value>;

    /// Starts one instance. Run slow work through `context`, which has the start's time limit.
    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a>;

    /// A few words for `mcpx doctor`, such as "reached over HTTP". It fails if a start is sure to fail.
    fn describe(&self, caller_env: &Env) -> Result<String>;

    /// The program that it runs, if any. The next three methods use it by default.
    fn command_line(&self) -> Option<&CommandLine> {
        None
    }

    /// The file that would be run for a caller with these variables.
    fn find_program(&self, caller_env: &Env) -> Option<Result<PathBuf>> {
        Some(self.command_line()?.find_program(caller_env))
    }

    /// Its settings as names and values. `mcpx status NS` names those in which two instances differ.
    fn comparable_settings(&self) -> Vec<(String, String)> {
        self.command_line().map(CommandLine::comparable_settings).unwrap_or_default()
    }

    /// Whether it uses the template `{{name}}`.
    fn uses_template(&self, name: &str) -> bool {
        self.command_line().is_some_and(|command_line| command_line.uses_template(name))
    }

    /// The URL that `mcpx auth login` logs in to, with the options for that. `server` is for error messages.
    fn login_target(&self, server: &str) -> Result<(&str, &OAuth)> {
        Err(Error::usage(match self.command_line() {
            Some(_) => format!("{server} is a program, and takes its credentials from its env"),
            None => format!("{server} takes no login"),
        }))
    }

    /// The headers that the config gives to its HTTP requests.
    fn headers(&self) -> &[(String, String)] {
        &[]
    }

    /// Whether its server may refuse a request, without running it, because the session has expired.
    /// The source then fails with `Kind::Stopping`, and the request is sent again in a new session.
    fn has_expiring_sessions(&self) -> bool {
        false
    }

    /// Whether an instance can hold state, such as tables or tabs, that ends with it.
    fn keeps_state(&self) -> bool {
        false
    }

    /// The process that would resolve a relative path in a call, if that does not run in the caller's directory.
    fn server_process(&self) -> Option<&CommandLine> {
        None
    }

    /// Whether `mcpx restart` can help after a call has timed out.
    fn restart_may_help(&self) -> bool {
        false
    }

    /// Words to add to the error "NS has no tool named NAME".
    fn missing_tool_note(&self) -> &'static str {
        ""
    }
}

pub type StartFuture<'a> = BoxFuture<'a, Result<Arc<dyn Source>>>;

/// Everything that it takes to start one instance.
pub struct StartOptions<'a> {
    pub definition: &'a Arc<Definition>,
    /// This instance's values for `{{port}}` and the other templates.
    pub templates: &'a TemplateValues,
    /// `PATH`, `HOME` and the other base variables of the caller that starts the instance.
    pub base_env: &'a Env,
    /// The umask for its process. `None` keeps the daemon's.
    pub umask: Option<u32>,
    /// What the last instance of this definition reported as `SourceInfo::handshake_hint`.
    pub handshake_hint: Option<&'a str>,
    pub vault: &'a Vault,
}

/// Where the pool gets its sources. Tests give it one that makes fake sources.
pub trait SourceFactory: Send + Sync {
    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a>;
}

/// The daemon's factory, which starts what the definition's endpoint describes.
pub struct RealSources;

impl SourceFactory for RealSources {
    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        options.definition.endpoint.start(options, context)
    }
}

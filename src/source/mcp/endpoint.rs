//! The two ways to reach an MCP server: as a child process, and at a URL.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json, to_value};

use super::Mcp;
use crate::config::Env;
use crate::config::oauth::OAuth;
use crate::error::{Error, Result};
use crate::source::child::Program;
use crate::source::definition::template;
use crate::source::{CommandLine, Context, Endpoint, Expansion, StartFuture, StartOptions};

/// A program that speaks MCP on its stdin and stdout.
pub struct StdioEndpoint {
    command_line: CommandLine,
}

impl StdioEndpoint {
    pub fn new(
        command: &str,
        args: &[String],
        env: &[(String, String)],
        cwd: Option<&str>,
        expansion: &mut Expansion,
    ) -> Result<Self> {
        let base = expansion.scope_dir.unwrap_or(expansion.file_dir);
        let dir = base.join(expansion.expander.expand(cwd.unwrap_or_default())?);
        let dir = expansion.expander.inputs.real_dir(&dir).ok_or_else(|| {
            Error::config(format!("its directory {} does not exist", dir.display()))
                .hint(format!("create it, or correct cwd in {}", expansion.file.display()))
        })?;
        Ok(Self { command_line: CommandLine::new(command, args, env, dir, expansion)? })
    }

    pub fn for_module(expansion: &mut Expansion) -> Result<Self> {
        let module = expansion.module.expect("the entry was made from a module");
        Ok(Self { command_line: CommandLine::for_module(module, expansion)? })
    }
}

impl Endpoint for StdioEndpoint {
    fn identity(&self, scope_dir: Option<&Path>) -> serde_json::Result<Value> {
        self.command_line.identity(None, scope_dir)
    }

    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        Box::pin(async move {
            let command_line = self.command_line.for_instance(options, context).await?;
            let program = Program::prepare(command_line, options, context).await?;
            Ok(Arc::new(Mcp::over_stdio(&program, options.handshake_hint, context).await?) as _)
        })
    }

    fn describe(&self, caller_env: &Env) -> Result<String> {
        self.command_line.describe(caller_env)
    }

    fn command_line(&self) -> Option<&CommandLine> {
        Some(&self.command_line)
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn server_process(&self) -> Option<&CommandLine> {
        Some(&self.command_line)
    }

    fn restart_may_help(&self) -> bool {
        true
    }
}

/// A server that speaks MCP over HTTP.
#[derive(Clone, Serialize)]
pub struct HttpEndpoint {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Whether the entry says that the server speaks the older HTTP+SSE transport.
    pub is_sse: bool,
    pub oauth: OAuth,
}

impl HttpEndpoint {
    pub fn new(
        url: &str,
        headers: &[(String, String)],
        is_sse: bool,
        oauth: &OAuth,
        expansion: &mut Expansion,
    ) -> Result<Self> {
        let url = expansion.expander.expand(&template::mark(url))?;
        let headers = expansion.headers(headers)?;
        let expander = &mut expansion.expander;
        expander.secrets.add_args(std::slice::from_ref(&url));
        let oauth = oauth.expanded(expander)?;
        Ok(Self { url, headers, is_sse, oauth })
    }
}

impl Endpoint for HttpEndpoint {
    fn identity(&self, _: Option<&Path>) -> serde_json::Result<Value> {
        Ok(json!({"Http": to_value(self)?}))
    }

    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        Box::pin(async move {
            let endpoint = Self { url: options.templates.fill_url(&self.url), ..self.clone() };
            Ok(Arc::new(context.with_deadline(Mcp::over_http(&endpoint, options, context)).await??) as _)
        })
    }

    fn describe(&self, _: &Env) -> Result<String> {
        Ok("reached over HTTP".into())
    }

    fn comparable_settings(&self) -> Vec<(String, String)> {
        let mut comparable_settings = vec![("url".into(), self.url.clone())];
        comparable_settings
            .extend(self.headers.iter().map(|(name, value)| (format!("header {name}"), value.clone())));
        comparable_settings
    }

    fn uses_template(&self, name: &str) -> bool {
        template::is_used(&self.url, name)
    }

    fn login_target(&self, server: &str) -> Result<(&str, &OAuth)> {
        if self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
            return Err(Error::usage(format!("{server} has an Authorization header of its own"))
                .hint("remove that to log in"));
        }
        Ok((&self.url, &self.oauth))
    }

    fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn has_expiring_sessions(&self) -> bool {
        true
    }
}

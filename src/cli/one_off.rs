//! A server that is given with `--url` or `--stdio`, and is not in any config file.

use serde_json::{Value, json};

use super::{Invocation, input};
use crate::config::ONE_OFF;
use crate::config::expand::is_variable_name;
use crate::error::{Error, Result};

#[derive(clap::Args, Default)]
pub struct OneOff {
    /// Use the server at this URL, in place of the config's
    #[arg(long)]
    url: Option<String>,
    /// A header to send to the server at --url
    #[arg(long, short = 'H', value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// Use the server that this command starts, in place of the config's
    #[arg(long, value_name = "CMD", conflicts_with = "url")]
    stdio: Option<String>,
}

impl OneOff {
    pub fn from_url(url: Option<String>) -> Self {
        Self { url, ..Self::default() }
    }

    /// If a server was given, makes it the caller's only server and returns its namespace.
    pub fn apply(self, invocation: &Invocation) -> Result<Option<String>> {
        let entry = match (self.url, self.stdio) {
            (Some(url), _) => json!({"url": url, "headers": Value::from_iter(input::headers(&self.header)?)}),
            (None, Some(command_line)) => stdio_entry(&command_line)?,
            (None, None) => return Ok(None),
        };
        let _ = invocation.one_off.set(entry);
        Ok(Some(ONE_OFF.to_owned()))
    }
}

/// Turns `NAME=VALUE... COMMAND ARGS...` into a config entry.
fn stdio_entry(command_line: &str) -> Result<Value> {
    let words = shlex::split(command_line).ok_or_else(|| Error::usage("a quote in --stdio is not closed"))?;
    let as_variable = |word: &String| input::pair(word).filter(|(name, _)| is_variable_name(name));
    let env: Vec<_> = words.iter().map_while(as_variable).collect();
    let Some((command, args)) = words[env.len()..].split_first() else {
        return Err(Error::usage("--stdio needs a command"));
    };
    Ok(json!({"command": command, "args": args, "env": Value::from_iter(env)}))
}

/// Returns `NS.TOOL`. The user may have written the tool with or without its namespace.
pub fn qualified_name(namespace: &str, tool: &str) -> String {
    if tool == namespace || tool.starts_with(&format!("{namespace}.")) {
        tool.to_owned()
    } else {
        format!("{namespace}.{tool}")
    }
}

//! A server that is named on the command line, and is in no config.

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
    pub fn at(url: Option<String>) -> Self {
        Self { url, ..Self::default() }
    }

    /// Makes it the caller's only server, and gives its namespace.
    pub fn apply(self, invocation: &Invocation) -> Result<Option<String>> {
        let entry = match (self.url, self.stdio) {
            (Some(url), _) => json!({"url": url, "headers": Value::from_iter(input::headers(&self.header)?)}),
            (_, Some(line)) => {
                let words =
                    shlex::split(&line).ok_or_else(|| Error::usage("a quote in --stdio is not closed"))?;
                let env: Vec<_> = words
                    .iter()
                    .map_while(|word| input::pair(word).filter(|(name, _)| is_variable_name(name)))
                    .collect();
                let (command, args) = words[env.len()..]
                    .split_first()
                    .ok_or_else(|| Error::usage("--stdio needs a command"))?;
                json!({"command": command, "args": args, "env": Value::from_iter(env)})
            }
            _ => return Ok(None),
        };
        let _ = invocation.one_off.set(entry);
        Ok(Some(ONE_OFF.to_owned()))
    }
}

/// `NS.TOOL`, for a tool of the one server that may have been written with or without its namespace.
pub fn within(namespace: &str, tool: &str) -> String {
    if tool == namespace || tool.starts_with(&format!("{namespace}.")) {
        tool.to_owned()
    } else {
        format!("{namespace}.{tool}")
    }
}

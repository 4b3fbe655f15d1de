//! Converts a registry's remote server to an entry of the user's config. The only references in the entry are
//! the `${NAME}`s that mcpx adds. Text from the registry is never expanded.

use serde_json::{Map, Value, json};

use super::variables::{Piece, Variables, optional};
use crate::config::reference;
use crate::error::{Error, Result};
use crate::launcher::registry::is_encrypted_or_local;
use crate::launcher::registry::server::{Input, Transport};
use crate::launcher::words::is_word;

pub struct Remote {
    pub entry: Map<String, Value>,
    pub variables: Variables,
    pub concerns: Vec<String>,
}

impl Remote {
    /// A config entry cannot mark a header as optional. So an optional header is included only if `is_in_use` is
    /// true for each of its variables.
    pub fn of(id: &str, remote: &Transport, is_in_use: impl Fn(&str) -> bool) -> Result<Self> {
        let kind = match remote.kind.as_str() {
            "streamable-http" => "http",
            "sse" => "sse",
            other => return Err(Error::failed(format!("mcpx does not speak {other:?}"))),
        };
        let mut variables = Variables::of(id);
        let template = Input {
            value: remote.url.clone(),
            variables: remote.variables.clone(),
            is_required: true,
            ..Input::default()
        };
        let url = to_config_text(&variables.value("url", &template))?;
        if !["https://", "http://", "${"].iter().any(|start| url.starts_with(start)) || url.contains(' ') {
            return Err(Error::failed(format!("{:?} is not an HTTP URL", remote.url)));
        }
        let mut headers = Map::new();
        for header in &remote.headers {
            if !is_word(&header.name, "-_.") {
                return Err(Error::failed(format!("{:?} is not the name of a header", header.name)));
            }
            let pieces = variables.value(&header.name, header);
            if optional(&pieces).all(&is_in_use) {
                headers.insert(header.name.clone(), to_config_text(&pieces)?.into());
            }
        }
        let mut concerns = Vec::new();
        if url.starts_with("http://") && !url.parse().is_ok_and(|url| is_encrypted_or_local(&url)) {
            concerns.push(format!("{url} is not encrypted"));
        }
        let mut entry = Map::from_iter([("type".into(), json!(kind)), ("url".into(), json!(url))]);
        if !headers.is_empty() {
            entry.insert("headers".into(), headers.into());
        }
        Ok(Self { entry, variables, concerns })
    }
}

fn to_config_text(pieces: &[Piece]) -> Result<String> {
    let refuse = |text: &str| Err(Error::failed(format!("a config would not take {text:?} as plain text")));
    let mut all = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => all += &text.replace("${", "$${"),
            Piece::Variable(_) if all.ends_with('$') => return refuse(&all),
            Piece::Variable(variable) => match &variable.default {
                Some(text) if text.contains(['$', '{', '}']) || text.starts_with('~') => {
                    return refuse(text);
                }
                Some(default) => all += &format!("${{{}:-{default}}}", variable.name),
                None => all += &format!("${{{}}}", variable.name),
            },
        }
    }
    let rest = reference::split_scheme(&all).1;
    let would_expand = reference::literal(rest) != rest || all.starts_with('~') || all.contains("{{");
    if would_expand || all.contains(char::is_control) { refuse(&all) } else { Ok(all) }
}

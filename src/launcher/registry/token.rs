//! The token that `publish` sends.

use serde::Deserialize;
use url::Url;

use crate::config::{Inputs, paths};
use crate::error::{Error, Kind, Result};

const VARIABLE: &str = "MCPX_REGISTRY_TOKEN";
/// Where `mcp-publisher login` saves its token, relative to the home directory: the current path, then the old one.
const FILES: [&str; 2] = [".config/mcp-publisher/token.json", ".mcp_publisher_token"];
pub(super) const HINT: &str = "run `mcp-publisher login github`, or set MCPX_REGISTRY_TOKEN";

#[derive(Deserialize)]
struct Saved {
    token: String,
    registry: String,
}

/// Returns the token from the variable, or else a saved token that this registry issued.
pub fn find(inputs: &Inputs, registry: &Url) -> Result<String> {
    let saved = |file: &&str| {
        let saved: Saved = serde_json::from_str(&inputs.read(&paths::home(inputs).join(file)).ok()??).ok()?;
        (Url::parse(saved.registry.trim_end_matches('/')).ok()? == *registry).then_some(saved.token)
    };
    let token = inputs.non_empty(VARIABLE).map(str::to_owned).or_else(|| FILES.iter().find_map(saved));
    let problem = match token.as_deref().map(str::trim) {
        None | Some("") => format!("there is no token for {registry}"),
        Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => return Ok(token.to_owned()),
        Some(_) => "the token has a space, or a character that no token has".into(),
    };
    Err(Error::new(Kind::LoginNeeded, problem).hint(HINT))
}

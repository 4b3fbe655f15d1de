//! A server's `oauth` block. Most servers need none.

use serde::Serialize;

use super::document::Node;
use crate::error::Result;

pub(super) const KEYS: [&str; 7] =
    ["clientId", "clientSecret", "clientMetadataUrl", "scopes", "grant", "issuer", "callbackPort"];

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// The only authorization server that may receive the client's credentials.
    pub issuer: Option<String>,
    pub scopes: Vec<String>,
    /// Whether the client uses the `client_credentials` grant: it gets tokens with its secret, without a user.
    // The old name is part of stored fingerprints.
    #[serde(rename = "is_for_itself")]
    pub uses_client_credentials: bool,
    pub callback_port: Option<u16>,
}

impl OAuth {
    pub(super) fn read(block: &Node, warnings: &mut Vec<String>) -> Result<Self> {
        let mut oauth = Self::default();
        // Other clients write `true` or `false` here.
        for member in block.members().unwrap_or_default() {
            match member.key {
                "clientId" => oauth.client_id = Some(member.text()?),
                "clientSecret" => oauth.client_secret = Some(member.text()?),
                "clientMetadataUrl" => oauth.client_metadata_url = Some(member.text()?),
                "issuer" => oauth.issuer = Some(member.text()?),
                "scopes" | "scope" if member.is_list() => oauth.scopes = member.texts()?,
                "scopes" | "scope" => {
                    oauth.scopes = member.text()?.split_whitespace().map(str::to_owned).collect()
                }
                "grant" => {
                    oauth.uses_client_credentials = match member.text()?.as_str() {
                        "client_credentials" => true,
                        "authorization_code" => false,
                        _ => return Err(member.error("expected authorization_code or client_credentials")),
                    }
                }
                "callbackPort" => {
                    oauth.callback_port =
                        Some(member.text()?.parse().map_err(|_| member.error("expected a port"))?)
                }
                _ => warnings.extend(member.typo_warning(&KEYS)),
            }
        }
        if oauth.uses_client_credentials && (oauth.client_id.is_none() || oauth.client_secret.is_none()) {
            Err(block.error("client_credentials needs a clientId and a clientSecret"))
        } else {
            Ok(oauth)
        }
    }

    /// Returns a copy in which `expand` was applied to the client's id, secret, metadata URL and issuer.
    pub fn expanded(&self, mut expand: impl FnMut(&str) -> Result<String>) -> Result<Self> {
        let mut oauth = self.clone();
        let texts = [
            &mut oauth.client_id, &mut oauth.client_secret, &mut oauth.client_metadata_url, &mut oauth.issuer,
        ];
        for text in texts.into_iter().flatten() {
            *text = expand(text)?;
        }
        Ok(oauth)
    }
}

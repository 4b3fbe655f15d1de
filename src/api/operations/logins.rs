//! Logging in to a server, and out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Gets the state of a server's login. Without a namespace, it covers every server that can have one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Logins {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoginStatus {
    pub namespace: String,
    pub logged_in: bool,
    pub issuer: Option<String>,
    pub scopes: Vec<String>,
    pub expires: Option<String>,
    /// Whether there is a refresh token.
    pub renewable: bool,
    /// `keyring`, `file` or `memory`.
    pub store: Option<String>,
    pub callback_port: Option<u16>,
    /// Why a stored login cannot be read.
    pub error: Option<String>,
}

/// Starts a login. It returns the address to open in a browser, or null if the grant needs no user.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BeginLogin {
    pub namespace: String,
    pub redirect_uri: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FinishLogin {
    pub namespace: String,
    /// The address that the browser was sent back to.
    pub redirect: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Logout {
    pub namespace: String,
}

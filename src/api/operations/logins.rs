//! Logging in to a server, and out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// No namespace means each that can be logged in to.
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

/// Gives the address to visit, or nothing for a client that needs no user.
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

//! How a server is reached, with every reference expanded.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::Service;
use crate::config::Env;
use crate::config::adapter::Adapter;
use crate::config::oauth::OAuth;

#[derive(Clone, Serialize)]
pub enum Endpoint {
    /// A program that speaks MCP; or, with an adapter, one that is run for each call.
    Stdio {
        command: String,
        args: Vec<String>,
        env: Env,
        dir: PathBuf,
        adapter: Option<Arc<Adapter>>,
    },
    Http(Web),
    Api(Box<Service>),
}

#[derive(Clone, Default, Serialize)]
pub struct Web {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub is_sse: bool,
    pub oauth: Box<OAuth>,
}

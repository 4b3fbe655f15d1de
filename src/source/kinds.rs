//! The list of the kinds of source. A new kind adds one arm here.

use super::mcp::{HttpEndpoint, StdioEndpoint};
use super::openapi::ApiEndpoint;
use super::plugin::PluginEndpoint;
use super::program::ProgramEndpoint;
use super::tape::TapeEndpoint;
use super::wasm::WasmEndpoint;
use super::{Endpoint, Expansion};
use crate::config::entry::Launch;
use crate::error::{Error, Result};

/// Turns a config entry, as it was written, into its endpoint.
pub fn endpoint_for(launch: &Launch, expansion: &mut Expansion) -> Result<Box<dyn Endpoint>> {
    Ok(match launch {
        Launch::Stdio { command, args, env, cwd } => {
            Box::new(StdioEndpoint::new(command, args, env, cwd.as_deref(), expansion)?)
        }
        Launch::Module { .. } => Box::new(StdioEndpoint::for_module(expansion)?),
        Launch::Http { url, headers, is_sse, oauth } => {
            Box::new(HttpEndpoint::new(url, headers, *is_sse, oauth, expansion)?)
        }
        Launch::Api(api) => Box::new(ApiEndpoint::new(api, expansion)?),
        Launch::Program(adapter) => Box::new(ProgramEndpoint::new(adapter, expansion)?),
        Launch::Plugin(plugin) => Box::new(PluginEndpoint::new(plugin, expansion)?),
        Launch::Wasm(wasm) => Box::new(WasmEndpoint::new(wasm, expansion)?),
        Launch::Tape { namespace, state } => Box::new(TapeEndpoint {
            path: expansion.file.into(),
            namespace: namespace.clone(),
            state: state.into(),
        }),
        Launch::Malformed(error) => return Err(error.clone()),
        Launch::Unsupported(reason) => return Err(Error::config(reason)),
    })
}

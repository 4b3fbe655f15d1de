use super::{Exit, Invocation, output};
use crate::api::operations::{Offers, Status};
use crate::api::tool_routes::{self, DIRECTORY_HEADER, Form};
use crate::catalog::names;
use crate::config::Level;
use crate::error::Result;

/// Print an OpenAPI document of the routes on which the daemon serves tools
#[derive(clap::Args)]
pub struct Args {
    /// The namespaces to describe; by default all
    #[arg(value_name = "NS")]
    namespaces: Vec<String>,
    /// Describe the routes that give MCP's whole result
    #[arg(long)]
    envelope: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let offers = invocation.ask(&Offers::tools(self.namespaces))?;
        let url = match invocation.places.remote.as_ref().filter(|_| invocation.is_remote()) {
            Some(url) => Some(url.as_str().trim_end_matches('/').to_owned()),
            None => {
                for (_, entry) in
                    invocation.config()?.servers().filter(|(file, _)| file.level == Level::Project)
                {
                    let namespace = names::identifier(entry.wanted_namespace());
                    if offers.iter().any(|offer| offer.namespace == namespace) {
                        output::warn(&format!(
                            "{namespace} is this project's, so its routes need the socket and the {DIRECTORY_HEADER} header"
                        ));
                    }
                }
                invocation.ask_if_running(&Status {})?.and_then(|daemon| daemon.url)
            }
        };
        let form = if self.envelope { Form::Envelope } else { Form::Unwrapped };
        invocation
            .show(&tool_routes::document(&offers, form, url.as_deref()), |document| format!("{document:#}"))
    }
}

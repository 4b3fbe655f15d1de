use crate::api::operations::{Offer, Offers, Status};
use crate::api::tool_routes::{self, DIRECTORY_HEADER, Form};
use crate::catalog::names;
use crate::cli::{Exit, Invocation, output};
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
        let offers = invocation.send(&Offers::tools(self.namespaces))?;
        let url = match invocation.remote_url() {
            Some(url) if !url.scheme().starts_with("http") => None,
            Some(url) => Some(url.as_str().trim_end_matches('/').to_owned()),
            None => {
                warn_about_project_servers(invocation, &offers)?;
                invocation.send_if_running(&Status {})?.and_then(|daemon| daemon.url)
            }
        };
        let form = if self.envelope { Form::Envelope } else { Form::Unwrapped };
        let document = tool_routes::document(&offers, form, url.as_deref());
        invocation.show(&document, |document| format!("{document:#}"))
    }
}

fn warn_about_project_servers(invocation: &Invocation, offers: &[Offer]) -> Result<()> {
    let config = invocation.config()?;
    for (_, entry) in config.servers().filter(|(file, _)| file.level == Level::Project) {
        let namespace = names::identifier(entry.wanted_namespace());
        if offers.iter().any(|offer| offer.namespace == namespace) {
            output::warn(&format!(
                "{namespace} is this project's, so its routes need the socket and the {DIRECTORY_HEADER} header"
            ));
        }
    }
    Ok(())
}

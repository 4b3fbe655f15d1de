use serde::Deserialize;
use serde_json::Value;

use super::content::{self, Block};
use super::{Exit, Invocation, output};
use crate::api::operations::{ListResources, ReadResource};
use crate::catalog::text::{one_line, summary};
use crate::error::{Error, Result};
use crate::store::artifacts::Artifacts;

/// List resources, or read one
#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace; or a URI to read, if one server lists it
    #[arg(value_name = "NS")]
    namespace: Option<String>,
    /// The resource to read
    uri: Option<String>,
}

#[derive(Deserialize)]
struct Read {
    contents: Vec<Block>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let read = match (self.namespace, self.uri) {
            (namespace, Some(uri)) => ReadResource { namespace, uri },
            (Some(uri), None) if uri.contains(':') => ReadResource { namespace: None, uri },
            (namespace, None) => {
                return invocation.show(&invocation.ask(&ListResources { namespace })?, |items| {
                    items.iter().map(line).collect()
                });
            }
        };
        let Read { mut contents } = serde_json::from_str(invocation.ask(&read)?.get())
            .map_err(|cause| Error::failed(format!("the server's reply is malformed: {cause}")))?;
        contents
            .iter_mut()
            .try_for_each(|block| Artifacts::new(&invocation.places.state).shelve(block).map(drop))?;
        match invocation.json {
            true => output::json(&contents)?,
            false => contents.iter().try_for_each(|block| output::line(&content::text(block)))?,
        }
        Ok(0)
    }
}

fn line(item: &Block) -> String {
    let first = |keys: [&str; 2]| {
        keys.iter().find_map(|key| item.get(*key).and_then(Value::as_str)).unwrap_or_default()
    };
    let (namespace, uri) = (first(["namespace"; 2]), one_line(first(["uri", "uriTemplate"])));
    format!("{namespace} {uri} // {}\n", summary(first(["description", "name"]), 80))
}

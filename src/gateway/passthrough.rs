//! Offers servers' own tools, prompts and resources.

use std::sync::Arc;

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::exchange::Exchange;
use super::names::Directory;
use super::revision;
use super::rpc::{self, Fault};
use crate::api::operations::{Call, Complete, GetPrompt, List, Offer, Offers, ReadResource};
use crate::config::choices::LogLevel;
use crate::error::{Error, Kind};
use crate::lock::lock;

impl Exchange {
    /// What is on offer now in these lists.
    pub(super) async fn offers(&self, lists: Vec<List>) -> Result<Vec<Offer>, Fault> {
        let offers = self
            .client
            .ask(&Offers { namespaces: self.host.gateway.namespaces(), lists: Some(lists) })
            .await?;
        // A list has no room to say that a server is missing from it.
        let warnings = std::mem::take(&mut lock(&self.remarks).warnings);
        if self.terms.log_level.is_some_and(|level| level <= LogLevel::Warning) {
            for data in warnings {
                let params = json!({"level": "warning", "logger": "mcpx", "data": data});
                let _ = self.out.try_send(rpc::notification("message", params));
            }
        }
        Ok(offers)
    }

    /// One list as it is now, under the names that the host sees. The other lists are empty in it.
    pub(super) async fn directory(&self, list: List) -> Result<Arc<Directory>, Fault> {
        let is_alone = self.host.gateway.namespaces().len() == 1;
        let directory = Arc::new(Directory::new(self.offers(vec![list]).await?, is_alone));
        lock(&self.host.gateway.listed).insert(list, directory.clone());
        Ok(directory)
    }

    /// `NS.NAME` for the name that the host knows a tool or a prompt by.
    async fn dotted(&self, name: &str, list: List) -> Result<String, Fault> {
        if let Some([namespace]) = self.host.gateway.passthrough.as_deref() {
            return Ok(format!("{namespace}.{name}"));
        }
        let find = |directory: &Directory| {
            let section = if list == List::Tools { &directory.tools } else { &directory.prompts };
            section.get(name).map(|entry| format!("{}.{}", entry.namespace, entry.own))
        };
        let known = lock(&self.host.gateway.listed).get(&list).and_then(|directory| find(directory));
        match known {
            Some(dotted) => Ok(dotted),
            None => find(&*self.directory(list).await?)
                .ok_or_else(|| Fault::new(rpc::INVALID_PARAMS, format!("Unknown name: {name}"))),
        }
    }

    pub(super) async fn call_tool(&self) -> Result<Value, Fault> {
        let tool = self.dotted(rpc::text(&self.params, "name")?, List::Tools).await?;
        let args = self
            .params
            .get("arguments")
            .filter(|args| !args.is_null())
            .and_then(|args| to_raw_value(args).ok());
        // The server is the judge of its own arguments, as it would be with no gateway.
        match self
            .ask_with_questions(&Call {
                tool,
                args,
                no_validate: true,
                meta: self.foreign_meta(),
                ..Call::default()
            })
            .await?
        {
            Err(error) if error.rpc().is_some() || error.kind == Kind::NotFound => Err(error.into()),
            Err(error) => Ok(failure(&error)),
            Ok(mut result) => {
                // The model has to hear that a question was declined for it.
                let remarks = lock(&self.remarks);
                let declined = remarks.warnings.iter().filter(|warning| warning.contains("declined"));
                if let Some(content) = result.get_mut("content").and_then(Value::as_array_mut) {
                    content.extend(declined.map(|warning| revision::text(format!("warning: {warning}"))));
                }
                Ok(result)
            }
        }
    }

    pub(super) async fn get_prompt(&self) -> Result<Value, Fault> {
        let prompt = self.dotted(rpc::text(&self.params, "name")?, List::Prompts).await?;
        let args = self.params["arguments"].as_object().cloned().unwrap_or_default();
        Ok(self.ask_with_questions(&GetPrompt { prompt, args }).await??)
    }

    /// The namespaces that may have the resource, and its URI there.
    pub(super) async fn holders(&self, uri: &str) -> Result<(Vec<String>, String), Fault> {
        if let Some(alone @ [_]) = self.host.gateway.passthrough.as_deref() {
            return Ok((alone.to_vec(), uri.to_owned()));
        }
        let (namespaces, own) = self.directory(List::Resources).await?.holders(uri);
        if namespaces.is_empty() { Err(self.no_such_resource(uri)) } else { Ok((namespaces, own.to_owned())) }
    }

    fn no_such_resource(&self, uri: &str) -> Fault {
        let code = if self.is_stateless() { rpc::INVALID_PARAMS } else { rpc::RESOURCE_NOT_FOUND };
        Fault::with(code, "Resource not found", json!({"uri": uri}))
    }

    pub(super) async fn read_resource(&self) -> Result<Value, Fault> {
        let uri = rpc::text(&self.params, "uri")?;
        let (namespaces, own) = self.holders(uri).await?;
        for namespace in namespaces {
            match self
                .ask_with_questions(&ReadResource { namespace: Some(namespace), uri: own.clone() })
                .await?
            {
                Err(error)
                    if error.rpc().is_some_and(|rpc| {
                        rpc["code"] == rpc::RESOURCE_NOT_FOUND || rpc["code"] == rpc::INVALID_PARAMS
                    }) => {}
                outcome => {
                    let mut result = outcome?;
                    let contents =
                        result.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten();
                    contents.filter(|part| part["uri"] == own).for_each(|part| part["uri"] = uri.into());
                    return Ok(result);
                }
            }
        }
        Err(self.no_such_resource(uri))
    }

    pub(super) async fn complete(&self) -> Result<Value, Fault> {
        let mut params = self.params.as_object().cloned().unwrap_or_default();
        params.remove("_meta");
        let reference = &self.params["ref"];
        let (namespace, key, own) = match reference["uri"].as_str() {
            Some(uri) => {
                self.holders(uri).await.map(|(mut namespaces, own)| (namespaces.remove(0), "uri", own))?
            }
            None => {
                let dotted = self.dotted(rpc::text(reference, "name")?, List::Prompts).await?;
                let (namespace, own) = dotted.split_once('.').unwrap_or_default();
                (namespace.to_owned(), "name", own.to_owned())
            }
        };
        params["ref"][key] = own.into();
        Ok(self.ask_with_questions(&Complete { namespace, params }).await??)
    }
}

/// An error as a tool's result, so that the model reads it.
pub fn failure(error: &Error) -> Value {
    json!({"content": [revision::text(error.to_string())], "isError": true})
}

//! Each method that a host may call, in each era.

use serde_json::{Value, json};

use super::exchange::Exchange;
use super::rpc::{self, Fault};
use super::terms::log_level;
use super::{revision, tools};
use crate::api::operations::List;
use crate::config::choices::Revision;
use crate::lock::lock;

impl Exchange {
    pub(super) async fn dispatch(&mut self, method: &str) -> Result<Value, Fault> {
        let is_stateless = self.is_stateless();
        let passes_through = self.host.gateway.passthrough.is_some();
        if passes_through && !is_stateless && method.ends_with("/list") {
            self.follow_lists().await;
        }
        match method {
            "server/discover" => Ok(self.greeting(json!({"supportedVersions": Revision::ALL})).await),
            "subscriptions/listen" if is_stateless => self.listen().await,
            "initialize" if !is_stateless => self.initialize().await,
            "ping" if !is_stateless => Ok(json!({})),
            "logging/setLevel" if !is_stateless => {
                lock(&self.host.terms).log_level = Some(log_level(&self.params["level"])?);
                Ok(json!({}))
            }
            "tools/list" if !passes_through => Ok(json!({"tools": *tools::ALL})),
            "tools/call" if !passes_through => self.call_own_tool().await,
            _ if !passes_through => {
                Err(Fault::new(rpc::METHOD_NOT_FOUND, format!("Method not found: {method}")))
            }
            "tools/list" => Ok(json!({"tools": self.directory(List::Tools).await?.tools.listed()})),
            "prompts/list" => Ok(json!({"prompts": self.directory(List::Prompts).await?.prompts.listed()})),
            "resources/list" => {
                Ok(json!({"resources": self.directory(List::Resources).await?.resources.listed()}))
            }
            "resources/templates/list" => {
                Ok(json!({"resourceTemplates": self.directory(List::Resources).await?.templates.listed()}))
            }
            "tools/call" => self.call_tool().await,
            "prompts/get" => self.get_prompt().await,
            "resources/read" => self.read_resource().await,
            "completion/complete" => self.complete().await,
            "resources/subscribe" if !is_stateless => self.subscribe().await,
            "resources/unsubscribe" if !is_stateless => self.unsubscribe(),
            _ => Err(Fault::new(rpc::METHOD_NOT_FOUND, format!("Method not found: {method}"))),
        }
    }

    async fn initialize(&mut self) -> Result<Value, Fault> {
        let asked = rpc::text(&self.params, "protocolVersion")?
            .parse()
            .ok()
            .filter(|asked| *asked != Revision::STATELESS);
        self.terms.revision = asked.unwrap_or(Revision::November2025);
        self.terms.capabilities = self.params["capabilities"].clone();
        *lock(&self.host.terms) = self.terms.clone();
        Ok(self
            .greeting(json!({"protocolVersion": self.terms.revision, "serverInfo": revision::identity()}))
            .await)
    }

    async fn greeting(&self, mut result: Value) -> Value {
        let mut capabilities = json!({"tools": {}, "logging": {}});
        let mut instructions = Some(tools::INSTRUCTIONS.trim().to_owned());
        if let Some(namespaces) = &self.host.gateway.passthrough {
            let changing = json!({"listChanged": true});
            let resources = json!({"listChanged": true, "subscribe": true});
            capabilities =
                json!({"tools": changing, "prompts": changing, "resources": resources, "logging": {}});
            if self.terms.revision >= Revision::March2025 {
                capabilities["completions"] = json!({});
            }
            // A server that is broken says so when its tools are listed.
            let alone = if namespaces.len() == 1 { self.offers(Vec::new()).await.ok() } else { None };
            instructions = alone.and_then(|mut offers| offers.pop()?.instructions);
        }
        result["capabilities"] = capabilities;
        instructions.into_iter().for_each(|text| result["instructions"] = text.into());
        result
    }
}

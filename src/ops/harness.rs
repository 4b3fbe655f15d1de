//! Operations for a harness's plugin: reading its settings, and logging calls of the harness's own tools.

use serde_json::json;

use super::{RequestContext, Run};
use crate::api::operations::{HarnessSettings, RecordTool, Setting};
use crate::config::{settings, shown};
use crate::display::{clip, one_line};
use crate::error::Result;

const MAX_NAME: usize = 200;

impl Run for HarnessSettings {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Setting>> {
        let set = &ctx.servers_without_warnings().await?.settings;
        let row = |declared: &settings::Declaration| {
            Some(Setting {
                key: declared.key.into(),
                value: json!(shown::setting(declared, set.value(declared)?)),
            })
        };
        Ok(settings::section("opencode").chain([&settings::ENDPOINTS.0]).filter_map(row).collect())
    }
}

impl Run for RecordTool {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let name = |text: &str| clip(&one_line(text), MAX_NAME);
        let harness = name(&self.harness);
        let tool = name(&self.tool);
        let call_id = self.call_id.as_deref().map(name);
        let session = ctx.session();
        let outcome = if self.is_ok { "ok" } else { "error" };
        let duration_ms = (self.duration_ms * 1e3).round() / 1e3;
        tracing::info!(
            harness,
            tool,
            session,
            call_id,
            duration_ms,
            outcome,
            "{harness}: {tool} {outcome} in {duration_ms} ms"
        );
        Ok(())
    }
}

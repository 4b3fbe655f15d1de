//! What a harness's plugin needs and has no command to run for: its settings, and a way to log its own tools' calls.

use serde_json::json;

use super::{Run, Visit};
use crate::api::operations::{HarnessSettings, RecordTool, Setting};
use crate::catalog::text::{clip, one_line};
use crate::config::{settings, shown};
use crate::error::Result;

const LONGEST_NAME: usize = 200;

impl Run for HarnessSettings {
    async fn run(self, visit: &Visit) -> Result<Vec<Setting>> {
        let set = &visit.core.resolver.servers(&visit.caller)?.settings;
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
    async fn run(self, visit: &Visit) -> Result<()> {
        let name = |text: &str| clip(&one_line(text), LONGEST_NAME);
        let (harness, tool, call_id) =
            (name(&self.harness), name(&self.tool), self.call_id.as_deref().map(name));
        let (session, outcome) = (visit.session(), if self.is_ok { "ok" } else { "error" });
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

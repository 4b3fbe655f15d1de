//! Learns the shapes of results from the calls that pass through, for tools that declare none.

use std::collections::HashSet;
use std::sync::{Arc, MutexGuard};

use futures_util::FutureExt;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Core, RequestContext};
use crate::api::ToolResult;
use crate::catalog::Catalog;
use crate::catalog::declarations::Observed;
use crate::catalog::shape::{Judge, Shape};
use crate::config::settings;
use crate::lock::lock;
use crate::resolve::{Definition, Server, Servers};
use crate::store::Shapes;

/// Every caller waits while a result is parsed.
const MAX_SIZE: usize = 1 << 20;

/// A call whose result is to be learned from.
pub struct ShapeSample {
    server: String,
    tool: String,
    catalog: Arc<Catalog>,
    given: HashSet<String>,
}

impl Core {
    fn shapes(&self) -> MutexGuard<'_, Shapes> {
        lock(&self.shapes)
    }
}

impl RequestContext {
    pub(super) fn shape_sample(
        &self,
        servers: &Servers,
        definition: &Definition,
        catalog: &Arc<Catalog>,
        tool: &str,
        args: &Value,
    ) -> Option<ShapeSample> {
        let server = definition.lineage();
        let is_due = servers.settings.effective(&settings::LEARN_SHAPES)
            && !catalog.find(tool)?.has_output_schema()
            && self.core.shapes().is_due(&server, tool);
        is_due.then(|| ShapeSample {
            server,
            tool: tool.to_owned(),
            catalog: catalog.clone(),
            given: words_in(args),
        })
    }

    pub(super) fn observed(&self, servers: &Servers, server: &Server) -> Observed {
        let definition =
            server.definition.iter().filter(|_| servers.settings.effective(&settings::LEARN_SHAPES));
        let rows = definition.flat_map(|definition| self.core.shapes().of(&definition.lineage()));
        rows.filter_map(|(tool, shape)| Some((tool, serde_json::from_str::<Shape>(&shape).ok()?.schema())))
            .collect()
    }
}

impl ShapeSample {
    /// Learns once the result has gone out, and before the next request runs.
    pub fn learn_soon(self, core: &Arc<Core>, result: &RawValue) {
        if result.get().len() <= MAX_SIZE {
            let core = core.clone();
            let result = result.to_owned();
            tokio::spawn(tokio::task::yield_now().map(move |()| self.learn(&core, &result)));
        }
    }

    fn learn(self, core: &Core, result: &RawValue) {
        let Ok(value) = serde_json::from_str(&ToolResult::new(result).unwrapped().json()) else { return };
        let seen = Shape::of(&value, &Judge::new(&self.catalog, &self.given));
        core.shapes().update(&self.server, &self.tool, |known| {
            let known: Shape = known.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            serde_json::to_string(&known.merge(seen.clone()).bounded()).expect("only strings and lists")
        });
    }
}

/// The strings that are short enough to come back as keys.
fn words_in(value: &Value) -> HashSet<String> {
    match value {
        Value::String(text) if text.len() <= 64 => [text.clone()].into(),
        Value::Array(items) => items.iter().flat_map(words_in).collect(),
        Value::Object(members) => members.values().flat_map(words_in).collect(),
        _ => HashSet::new(),
    }
}

//! The tool calls that a script has made, so that its error can say what has already happened.

use indexmap::IndexMap;

use crate::brief;

const MAX_TOOLS_SHOWN: usize = 8;
/// A larger result is not kept.
const MAX_RESULT_SIZE: usize = 4 << 20;
const SHAPE_BUDGET: usize = 100;

#[derive(Default)]
pub struct CallLog(IndexMap<String, ToolCalls>);

#[derive(Default)]
struct ToolCalls {
    started: usize,
    succeeded: usize,
    failed: usize,
    /// The last result, as the JSON that the script got.
    last_result: Option<String>,
}

impl CallLog {
    pub fn started(&mut self, tool: &str) {
        self.0.entry(tool.to_owned()).or_default().started += 1;
    }

    /// `result` is `None` if the call has failed.
    pub fn finished(&mut self, tool: &str, result: Option<&str>) {
        let calls = &mut self.0[tool];
        match result {
            Some(json) => {
                calls.succeeded += 1;
                calls.last_result = (json.len() <= MAX_RESULT_SIZE).then(|| json.to_owned());
            }
            None => calls.failed += 1,
        }
    }

    /// Lines to add to a message. They are empty if no call has done anything.
    pub fn summary(&self) -> String {
        let mut tools = self.0.iter().filter(|(_, calls)| calls.started > calls.failed);
        let mut lines: Vec<_> =
            tools.by_ref().take(MAX_TOOLS_SHOWN).map(|(tool, calls)| calls.line(tool)).collect();
        if let more @ 1.. = tools.count() {
            lines.push(format!("and {more} more"));
        }
        if lines.is_empty() {
            String::new()
        } else {
            format!("\nThese calls had already run:\n  {}", lines.join("\n  "))
        }
    }
}

impl ToolCalls {
    fn line(&self, tool: &str) -> String {
        let mut line = tool.to_owned();
        if self.started > 1 {
            line += &format!(" ({} times)", self.started);
        }
        if let Some(json) = &self.last_result {
            line += &format!(" gave {}", brief::outline(&brief::parse(json), SHAPE_BUDGET));
        }
        let unfinished = self.started - self.succeeded - self.failed;
        for (number, state) in [(self.failed, "failed"), (unfinished, "unfinished")] {
            if number > 0 {
                line += &format!("; {number} {state}");
            }
        }
        line
    }
}

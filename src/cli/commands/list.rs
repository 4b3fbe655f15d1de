use serde::Serialize;

use crate::cli::{Exit, Invocation, output};
use crate::display::{self, one_line, printable};
use crate::error::Result;
use crate::launcher::{self, MANIFEST, Module, Subject, schema};

/// List the modules, and whether each could start
#[derive(clap::Args)]
pub struct Args {
    /// Print the JSON Schema of a module.json, for editors
    #[arg(long)]
    schema: bool,
}

#[derive(Serialize)]
struct Row {
    id: String,
    name: String,
    runtime: String,
    status: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    issues: Vec<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.schema {
            return invocation.show(&schema::manifest(), |schema| format!("{schema:#}"));
        }
        let inputs = invocation.inputs();
        let root = launcher::root(&inputs, &invocation.caller.cwd);
        let row = |module: Module| {
            let issues = module.issues(&inputs, &root);
            Row {
                status: match issues.first().map(|issue| issue.subject) {
                    None => "ready",
                    Some(Subject::Runtime) => "unavailable",
                    Some(_) => "misconfigured",
                },
                issues: issues.into_iter().map(|issue| issue.error.message).collect(),
                runtime: module.runtime.map_or("unknown".into(), |runtime| runtime.to_string()),
                name: module.name.unwrap_or_else(|| module.id.clone()),
                id: module.id,
            }
        };
        let rows: Vec<_> = launcher::all(&inputs, &root).into_iter().map(row).collect();
        if rows.is_empty() && !invocation.json {
            output::stderr(&format!(
                "There is no module. Add one with `mcpx install`, or write {}. For servers, see `mcpx ls`.",
                root.join("modules/ID").join(MANIFEST).display()
            ));
        }
        invocation.show(&rows, |rows| text(rows))
    }
}

/// Formats a table of the modules, with each module's issues below its row.
fn text(rows: &[Row]) -> String {
    let cells = |row: &Row| [&row.id, &row.name, &row.runtime, row.status].map(one_line);
    let table = display::table(rows.iter().map(cells));
    let mut text = String::new();
    for (line, row) in table.lines().zip(rows) {
        text += &format!("{line}\n");
        for issue in &row.issues {
            text += &format!("  {issue}\n");
        }
    }
    printable(&text)
}

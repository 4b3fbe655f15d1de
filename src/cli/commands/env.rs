use serde::Serialize;

use crate::cli::{Exit, Invocation, launch, output};
use crate::config::secret::MASK;
use crate::display::{self, printable};
use crate::error::{Kind, Result};
use crate::launcher::{self, Precedence};

/// Show a module's variables, masked, and where each comes from
#[derive(clap::Args)]
pub struct Args {
    /// An id that `mcpx list` shows, or a module's folder
    id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    module_id: &'a str,
    variables: Vec<Row<'a>>,
    count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    issues: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a str,
    masked_value: String,
    #[serde(skip)]
    origin: String,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let module = launch::find(invocation, &self.id)?;
        let inputs = invocation.inputs();
        let variables =
            module.variables(&inputs, &launcher::root(&inputs, &invocation.caller.cwd), Precedence::All)?;
        let known = variables
            .iter()
            .filter_map(|variable| Some((variable.name.as_str(), variable.value.as_ref().ok()?)));
        let env = launch::lookup_environment(invocation, known);
        let mut rows = Vec::new();
        let mut errors = Vec::new();
        for variable in &variables {
            let name = &variable.name;
            let value = variable.value.as_ref().map_err(Clone::clone);
            match value.and_then(|value| launch::resolve_value(invocation, name, value, &env, &module.dir)) {
                Ok(text) => {
                    rows.push(Row { name, masked_value: mask(&text), origin: launch::origin(variable) })
                }
                Err(error) => errors.push(error),
            }
        }
        let issues = errors.iter().map(|error| error.message.clone()).collect();
        let report = Report { module_id: &module.id, count: rows.len(), variables: rows, issues };
        let cells = |row: &Row| {
            [row.name.to_owned(), row.masked_value.escape_debug().to_string(), row.origin.clone()]
        };
        invocation.show(&report, |report| printable(&display::table(report.variables.iter().map(cells))))?;
        if !invocation.json {
            for error in &errors {
                output::report(error, false);
            }
            if variables.is_empty() {
                output::stderr(&format!("{} has no variables.", module.id));
            }
        }
        Ok(if errors.is_empty() { 0 } else { Kind::MissingVariable.exit_code() })
    }
}

/// Shows the first four characters of a long value, and nothing of a short one.
fn mask(value: &str) -> String {
    let shown = if value.chars().count() > 8 { 4 } else { 0 };
    value.chars().take(shown).chain(MASK.chars()).collect()
}

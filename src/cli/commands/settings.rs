use serde::Serialize;

use crate::cli::{Exit, Invocation, output};
use crate::config::settings::{ALL, ALLOW_BARE_ADAPTERS, Declaration, Value};
use crate::config::{Config, shown};
use crate::display;
use crate::error::Result;

/// Show each setting, its value here, and where that comes from
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Row {
    key: &'static str,
    value: Option<Value>,
    /// Where the value comes from: `default`, a variable's name or a file's path.
    source: String,
    default: Option<Value>,
    variable: String,
    flag: Option<&'static str>,
    description: &'static str,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let config = invocation.config()?;
        output::warn_all(&config.notices());
        let rows: Vec<_> = ALL.iter().map(|declared| row(&config, declared)).collect();
        let cells = |row: &Row| {
            [
                row.key.into(),
                row.value.as_ref().map_or("-".into(), Value::to_string),
                row.source.clone(),
                row.description.into(),
            ]
        };
        invocation.show(&rows, |rows| display::table(rows.iter().map(cells)))
    }
}

fn row(config: &Config, declared: &Declaration) -> Row {
    let from_variable = config.variables.value(declared).map(|value| (value, declared.variable()));
    let from_file = || {
        config
            .trusted_files()
            .find_map(|file| Some((file.settings.value(declared)?, file.path.display().to_string())))
    };
    let (value, source) = match from_variable.or_else(from_file) {
        _ if declared.key == ALLOW_BARE_ADAPTERS.0.key
            && let Some(place) = config.forbids_bare_adapters() =>
        {
            (Some(Value::Switch(false)), place)
        }
        Some((value, source)) => (Some(shown::setting(declared, value)), source),
        None => (declared.default_value(), "default".into()),
    };
    Row {
        key: declared.key,
        value,
        source,
        default: declared.default_value(),
        variable: declared.variable(),
        flag: declared.flag,
        description: declared.about,
    }
}

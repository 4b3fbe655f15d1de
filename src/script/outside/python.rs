//! Builds the command that runs a Python script, and finds the script's tool calls.

use std::process::Stdio;

use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::{Launch, StagingDir, interpreter};
use crate::error::{Error, Result};
use crate::process::ProcessSpec;
use crate::script::host::Host;
use crate::script::source::{Place, Position, Source};
use crate::script::syntax::Use;

/// Uses the Python in the script's `#!` line, or else the one on the PATH.
fn python(source: &Source, host: &Host) -> Result<ProcessSpec> {
    let command = interpreter(
        source.interpreter().filter(|_| source.is_for_python()).unwrap_or_else(|| vec!["python3".into()]),
        host,
    )?;
    // Without `-B`, Python would leave `__pycache__` beside the files that the script imports.
    Ok(command.arg("-B"))
}

/// Whether the `#!` line names a tool, such as uv, that chooses the Python. Such a script imports `mcpx`
/// itself.
pub fn is_started_by_tool(source: &Source) -> bool {
    source.interpreter().is_some() && !source.is_for_python()
}

pub fn launch(source: &Source, host: &Host) -> Result<Launch> {
    let Launch { mut command, staging_dir } = if is_started_by_tool(source) {
        super::program(source, host)?
    } else {
        Launch { command: python(source, host)?, staging_dir: StagingDir::new()? }
    };
    staging_dir.write("mcpx.py", include_str!("mcpx.py"))?;
    staging_dir.write("setup.json", json!(host.setup).to_string())?;
    // Tools' results are UTF-8, whatever the locale.
    command = command.env("PYTHONIOENCODING", "utf-8");
    if is_started_by_tool(source) {
        let further = host.env.non_empty("PYTHONPATH").map(|path| format!(":{path}")).unwrap_or_default();
        command = command.env("PYTHONPATH", format!("{}{further}", staging_dir.path().display()));
    } else {
        let text = staging_dir.write("script.txt", &source.text)?;
        command = command.arg(staging_dir.write("start.py", include_str!("start.py"))?).arg(text);
    }
    Ok(Launch { command, staging_dir })
}

/// The output of uses.py.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Analysis {
    Uses(Vec<Use>),
    SyntaxError(String, Position),
}

/// Lists the script's uses of globals. It runs uses.py, so that Python's own parser reads the script.
pub async fn uses(source: &Source, host: &Host) -> Result<Vec<Use>> {
    let staging_dir = StagingDir::new()?;
    let spec = python(source, host)?
        .args(["-I", "-S"])
        .arg(staging_dir.write("uses.py", include_str!("uses.py"))?)
        .arg(staging_dir.write("script.txt", &source.text)?);
    let mut command = Command::from(spec.args(&host.setup.export).to_command());
    command.stdin(Stdio::null()).kill_on_drop(true);
    let output =
        command.output().await.map_err(|cause| Error::failed(format!("cannot run Python: {cause}")))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(Analysis::Uses(uses)) => Ok(uses),
        Ok(Analysis::SyntaxError(message, position)) => {
            Err(Place { source, position }.error(format!("SyntaxError: {message}")))
        }
        Err(_) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            Err(Error::failed(format!(
                "Python cannot read the script: {}",
                stderr.lines().last().unwrap_or_default()
            )))
        }
    }
}

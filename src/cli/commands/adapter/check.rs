use crate::adapter_import::drift::{self, Check, State, is_adapter};
use crate::cli::{Exit, Invocation};
use crate::display::printable;
use crate::error::{Error, Kind, Result, nearest};

/// Compare each program's version with the one that its adapter records
#[derive(clap::Args)]
pub struct Args {
    /// Only this adapter
    name: Option<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let config = invocation.config()?;
        let checks = invocation.runtime()?.block_on(drift::check(
            &invocation.caller,
            &config,
            self.name.as_deref(),
        ))?;
        if let Some(name) = &self.name
            && checks.is_empty()
        {
            let adapters = config.servers().filter(|(file, entry)| is_adapter(file, entry));
            let similar = nearest(name, adapters.map(|(_, entry)| entry.name.as_str()));
            return Err(Error::new(Kind::NotFound, format!("no adapter named {name}"))
                .suggest(&similar, "`mcpx adapter list` lists them"));
        }
        invocation.show(&checks, |checks| match &checks[..] {
            [] => super::list::NO_ADAPTERS.into(),
            checks => printable(&checks.iter().map(text).collect::<String>()),
        })?;
        Ok(checks.iter().any(|check| matches!(check.state, State::Drifted | State::Broken)).into())
    }
}

fn text(Check { adapter, message, fix, .. }: &Check) -> String {
    match fix {
        Some(fix) => format!("{adapter}: {message}\n  fix: {fix}\n"),
        None => format!("{adapter}: {message}\n"),
    }
}

//! Checks that the search model is there, is whole, and runs.

use super::{Finding, Installation, Severity};
use crate::embedding::{Child, FETCH_COMMAND, Model};
use crate::error::{Error, Result};

pub fn check(installation: &Installation) -> Vec<Finding> {
    let finding = examine(installation).unwrap_or_else(|error| {
        Some(Finding { severity: Severity::Warning, ..Finding::from_error("search", &error, FETCH_COMMAND) })
    });
    Vec::from_iter(finding)
}

fn examine(installation: &Installation) -> Result<Option<Finding>> {
    let Installation { config: Ok(config), inputs, caller, places, .. } = installation else {
        return Ok(None);
    };
    let Some(model) = Model::from_settings(&config.settings(), inputs, &caller.cwd, &places.state)? else {
        return Ok(None);
    };
    let Some(files) = model.files()? else {
        let message = "search matches only words; with a model of 24 MB, it also finds tools by meaning";
        return Ok(Some(Finding::new(Severity::Info, "search", message, FETCH_COMMAND)));
    };
    files.verify().map_err(|error| model.with_hint(error))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::failed(format!("cannot try the model: {cause}")))?;
    let try_model = async { Child::start(&files)?.embed("hello").await };
    runtime.block_on(try_model).map_err(|error| model.with_hint(error))?;
    Ok(Some(Finding::ok("search", format!("search uses the model in {}", model.folder.display()))))
}

//! For `--replay`: puts the servers of a tape in the place of the caller's own.

use std::path::Path;

use indexmap::IndexMap;

use crate::api::tape::{self, Line, REPLAY, REPLAY_STATE};
use crate::config::entry::{Entry, Launch};
use crate::config::settings::{self, Value};
use crate::config::{Config, File, Inputs, Level, Span};
use crate::error::Result;

/// Does nothing unless the caller replays. The config's settings and rules still hold.
pub fn replace_servers(config: &mut Config, inputs: &Inputs) -> Result<()> {
    let (Some(path), Some(state)) = (inputs.non_empty(REPLAY), inputs.non_empty(REPLAY_STATE)) else {
        return Ok(());
    };
    let mut entries = IndexMap::new();
    for line in tape::read(Path::new(path))? {
        let Line::Server(server) = line else { continue };
        let mut entry = Entry {
            launch: Launch::Tape { namespace: server.namespace.clone(), state: state.to_owned() },
            namespace: Some(server.namespace),
            description: Some(server.description).filter(|text| !text.is_empty()),
            ..Entry::named(&server.name)
        };
        // Whatever `pool` says, the tape needs only one instance, which every caller shares.
        entry.options.set(&settings::SCOPE.0, Value::Text("global".into()));
        entry.options.set(&settings::SHARING.0, Value::Text("shared".into()));
        entry.options.set(&settings::IDLE_TIMEOUT.0, Value::Span(Span::from(std::time::Duration::ZERO)));
        entries.insert(server.name, entry);
    }
    // A fresh checkout is not trusted, and that is no fault here: none of its servers is started.
    config.files.retain(|file| file.trust_error().is_none());
    for file in &mut config.files {
        file.entries.clear();
    }
    let file = File::empty(Path::new(path), Level::Explicit, &config.cwd);
    config.files.insert(0, File { entries: entries.into_values().collect(), is_one_off: true, ..file });
    // The script may name tools that it did not call while it was recorded.
    config.variables.set(&settings::PREFLIGHT.0, Value::Switch(false));
    Ok(())
}

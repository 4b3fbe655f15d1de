//! Compiles a caller's plugins, to learn which files they are made of. Nothing here runs them.

use std::path::Path;
use std::time::Duration;

use super::ToolList;
use crate::config::entry::{Entry, Launch};
use crate::config::expand::Expander;
use crate::config::plugin::Plugin;
use crate::config::{Config, Inputs, Patterns, Span};
use crate::digest::sha256;
use crate::error::Result;
use crate::script;

const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(10);

/// The calls that one plugin's hooks are for.
pub struct Hooks {
    pub tools: ToolList,
    pub timeout: Span,
}

impl Hooks {
    pub(super) fn of(entry: &Entry) -> Option<Self> {
        let hooks = entry.hooks.as_ref().filter(|hooks| !hooks.tools.written().is_empty())?;
        let timeout = hooks.timeout.unwrap_or(DEFAULT_HOOK_TIMEOUT.into());
        Some(Self { tools: ToolList::new(hooks.tools.clone()), timeout })
    }
}

/// The files are recorded in `inputs`, and their hash in the entry. So the next call sees an edit.
pub fn compile(config: &mut Config, inputs: &Inputs) {
    for file in config.files.iter_mut().filter(|file| file.trust_error().is_none()) {
        for entry in &mut file.entries {
            let (Launch::Plugin(plugin), Some(hooks)) = (&mut entry.launch, &mut entry.hooks) else {
                continue;
            };
            let outcome = read_files(plugin, &file.dir, inputs);
            // A plugin that has only tools is no part of other calls, even while it is broken.
            let text = inputs.read(Path::new(&plugin.script)).ok().flatten();
            if text.is_some_and(|text| exports_only_tools(&text)) {
                hooks.tools = Patterns::default();
            }
            if let Err(error) = outcome {
                inputs.forbid_caching();
                entry.launch = Launch::Malformed(error);
            }
        }
    }
}

fn read_files(plugin: &mut Plugin, dir: &Path, inputs: &Inputs) -> Result<()> {
    let path = std::path::PathBuf::from_iter(
        dir.join(Expander::new(inputs, dir).expand(&plugin.script)?).components(),
    );
    plugin.script = path.display().to_string();
    let mut texts = String::new();
    for source in script::plugin::sources(&path, plugin.permissions)? {
        texts += &source.text;
        if let Some(path) = &source.path {
            inputs.exists(path);
        }
    }
    plugin.digest = sha256(texts.as_bytes());
    Ok(())
}

/// This works on a file with a syntax error too. In doubt it says no, and the running plugin then names its hooks.
fn exports_only_tools(text: &str) -> bool {
    let compact: String = text.split_whitespace().collect();
    let may_have_hooks = ["before", "after", "export*"].iter().any(|word| compact.contains(word));
    compact.contains("exportconsttools") && !may_have_hooks
}

//! Makes modules available as servers. Each becomes a config file with one entry, which any other file can override.

use std::path::Path;

use crate::config::entry::{Entry, Launch};
use crate::config::{Config, File, Inputs, Level};
use crate::digest::sha256;
use crate::launcher::{self, MANIFEST, Module, RECEIPT};

/// Adds the modules to the config, and returns them. A config made from `--url` or `--stdio` gets none.
pub fn add_modules(config: &mut Config, inputs: &Inputs, cwd: &Path) -> Vec<Module> {
    let modules =
        if config.is_one_off() { Vec::new() } else { launcher::all(inputs, &launcher::root(inputs, cwd)) };
    for module in &modules {
        let entry = match &module.manifest {
            Ok(manifest) => {
                let receipt = inputs.read(&module.dir.join(RECEIPT)).ok().flatten().unwrap_or_default();
                let digest = sha256((module.text.clone() + &receipt).as_bytes());
                Entry { launch: Launch::Module { digest }, ..manifest.options.clone() }
            }
            Err(error) => {
                Entry { launch: Launch::Unsupported(error.message.clone()), ..Entry::named(&module.id) }
            }
        };
        let file = File::empty(&module.dir.join(MANIFEST), Level::User, &module.dir);
        config.files.push(File { entries: vec![entry], ..file });
    }
    modules
}

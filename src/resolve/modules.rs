//! Modules as servers: each is a config file of one entry, further out than any other.

use std::path::Path;

use super::{Deferred, Endpoint};
use crate::config::entry::{Entry, Launch};
use crate::config::{Config, Env, File, Inputs, Level};
use crate::digest::sha256;
use crate::error::Result;
use crate::launcher::{self, MANIFEST, Module, Precedence, RECEIPT, Value};

/// Also gives them. A one-off is alone, and gets none.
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

/// How a module starts, with its variables over those that it has `inherited`.
pub(super) fn endpoint(
    inputs: &Inputs,
    cwd: &Path,
    module: &Module,
    inherited: Env,
    deferred: &mut Deferred,
) -> Result<Endpoint> {
    let variables = module.variables(inputs, &launcher::root(inputs, cwd), Precedence::Declared)?;
    let mut command = module.command(inputs, &variables)?;
    let mut env = inherited.clone();
    env.extend(command.env.iter());
    for (name, value) in launcher::complete(variables)? {
        match value {
            _ if inherited.get(&name).is_some() => {}
            Value::Text(text) => env.extend([(name, text)]),
            Value::Lookup(lookup) => deferred.add(inputs, &name, lookup),
        }
    }
    Ok(Endpoint::Stdio {
        command: command.words.remove(0),
        args: command.words,
        env,
        dir: module.dir.clone(),
        adapter: None,
    })
}

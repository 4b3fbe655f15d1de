//! Replaces this process with a module's server. Stdin and stdout are left untouched for it.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::{Invocation, output};
use crate::config::Env;
use crate::config::secret::mask_args;
use crate::display::{count, printable};
use crate::error::{Error, Kind, Result};
use crate::launcher::{self, MANIFEST, Module, Precedence, Value, Variable};
use crate::process;

/// The module with this id, or in the folder at this path.
pub fn find(invocation: &Invocation, word: &str) -> Result<Module> {
    let inputs = invocation.inputs();
    let cwd = &invocation.caller.cwd;
    if !is_path(word) {
        return launcher::find(&inputs, &launcher::root(&inputs, cwd), word);
    }
    let dir = inputs.real_dir(&cwd.join(word)).ok_or_else(|| {
        Error::new(Kind::NotFound, format!("there is no folder at {word}"))
            .hint(format!("give a module's id, or the folder that holds its {MANIFEST}"))
    })?;
    Ok(Module::load(&inputs, &dir))
}

/// No id has these characters.
pub fn is_path(word: &str) -> bool {
    word.contains(['/', '.'])
}

pub fn launch(invocation: &Invocation, module: &Module, args: &[String]) -> Result<Infallible> {
    let inputs = invocation.inputs();
    let caller = &invocation.caller;
    let is_debugging = matches!(caller.env.get("MCPX_DEBUG"), Some("1" | "true"));
    let explain = |step: &dyn Fn() -> String| {
        if is_debugging {
            output::stderr(&format!("mcpx: {}", printable(&step())));
        }
    };
    let root = launcher::root(&inputs, &caller.cwd);
    explain(&|| format!("the root is {}", root.display()));
    explain(&|| format!("the manifest of {} is {}", module.id, module.dir.join(MANIFEST).display()));
    let variables = module.variables(&inputs, &root, Precedence::All)?;
    for variable in &variables {
        explain(&|| format!("{} comes from the {}", variable.name, origin(variable)));
    }
    let command = module.command(&inputs, &variables)?;
    let program = command.program(&inputs, &variables, &module.dir)?;
    let more = shlex::split(caller.env.get("MCPX_ARGS").unwrap_or_default()).ok_or_else(|| {
        Error::usage("MCPX_ARGS: a quote is not closed").hint("quote its arguments as for a POSIX shell")
    })?;
    let mut env = command.env;
    let values = launcher::complete(variables)?;
    let given = environment(invocation, values.iter().map(|(name, value)| (name.as_str(), value)));
    for (name, value) in &values {
        env.extend([(name, text(invocation, name, value, &given, &module.dir)?)]);
    }
    // The caller's own arguments may be secrets of any shape, so they are only counted.
    explain(&|| {
        let words = [vec![program.display().to_string()], mask_args(&command.words[1..])].concat();
        let more = count(more.len(), "argument");
        let args = args.len();
        format!(
            "running {} in {}, then {more} from MCPX_ARGS and {args} from the command line",
            words.join(" "),
            module.dir.display()
        )
    });
    process::dismiss_reaper();
    let mut server = Command::new(&program);
    server.args(&command.words[1..]).args(more).args(args).envs(env.iter());
    let cause = server.env("PWD", &module.dir).current_dir(&module.dir).exec();
    Err(Error::new(Kind::MissingProgram, format!("cannot run {}: {cause}", program.display()))
        .hint(format!("`MCPX_DEBUG=1 mcpx run {}` shows each step", module.id)))
}

/// A variable's layer, and the kind of its reference.
pub fn origin(variable: &Variable) -> String {
    match &variable.value {
        Ok(Value::Lookup(lookup)) => format!("{}, by {}", variable.layer, lookup.kind()),
        _ => variable.layer.to_string(),
    }
}

/// What a `$cmd:` runs with: this process's variables, and the module's plain ones.
pub fn environment<'a>(invocation: &Invocation, values: impl Iterator<Item = (&'a str, &'a Value)>) -> Env {
    let mut env = invocation.caller.env.clone();
    env.extend(values.filter_map(|(name, value)| match value {
        Value::Text(text) => Some((name, text)),
        Value::Lookup(_) => None,
    }));
    env
}

pub fn text(invocation: &Invocation, name: &str, value: &Value, env: &Env, dir: &Path) -> Result<String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Lookup(lookup) => invocation.runtime()?.block_on(lookup.value(name, env, dir)),
    }
}

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::execution::Flags;
use super::{Command as Commands, Exit, Invocation, launch, recipes, scripts};
use crate::error::{Error, Kind, Result, nearest};
use crate::launcher::{self, Module};
use crate::script::Job;
use crate::script::recipe::Recipe;

/// Launch a module, or run a named script or a file
#[derive(clap::Args)]
pub struct Args {
    /// A name that `mcpx list` or else `mcpx scripts` shows; or a module's folder, or a file
    #[arg(value_name = "NAME|PATH")]
    name: String,
    /// Arguments for the script or module; flags go to it too after the first of these, or after --
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
    /// Run a script, even if a module has that name
    #[arg(long)]
    script: bool,
    /// Launch a module, and never a script, as `mcpx NAME` does
    #[arg(long, conflicts_with = "script")]
    module: bool,
    /// Call this export with the arguments, one by one
    #[arg(long, value_name = "NAME")]
    export: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if !self.script
            && let Ok(module) = launch::find(invocation, &self.name)
        {
            return self.launch(invocation, &module);
        }
        if self.module {
            return Err(unknown(invocation, &self.name, "command or module", Commands::NAMES));
        }
        let Self { name: script, args, export, flags, .. } = self;
        let found = scripts::find(invocation, &script).map_err(|error| match error.kind {
            Kind::NotFound if !self.script && !launch::is_path(&script) => {
                let named = scripts::all(invocation).unwrap_or_default();
                unknown(
                    invocation,
                    &script,
                    "module, script or file",
                    &named.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
                )
            }
            _ => error,
        });
        let job = found.and_then(|source| {
            // A comment in a script without any `@name` is only a comment.
            let has_values = source.text.matches('@').count() > source.text.matches("@param").count();
            match has_values
                .then(|| Recipe::read(&script, &source))
                .transpose()?
                .flatten()
                .filter(Recipe::has_placeholders)
            {
                Some(_) if let Some(at @ 1..) = args.iter().position(|word| word.starts_with('-')) => {
                    Err(restart_with_flags_first(args.len(), at))
                }
                Some(recipe) => {
                    Ok(Job { export, ..Job::new(recipes::fill(invocation, &recipe, &args, &flags)?) })
                }
                None => Ok(Job { args, export, ..Job::new(source) }),
            }
        });
        flags.execute(invocation, job)
    }

    fn launch(self, invocation: &Invocation, module: &Module) -> Result<Exit> {
        if self.export.is_some() || self.flags != Flags::default() {
            return Err(Error::usage(format!("{} is a module, and these flags are for scripts", self.name))
                .hint("put the module's own flags after --, or add --script"));
        }
        match launch::launch(invocation, module, self.args).map_err(|error| error.about(&module.id))? {}
    }
}

/// The error for a word that is neither a module's id nor one of the `others`.
fn unknown(invocation: &Invocation, word: &str, kinds: &str, others: &[&str]) -> Error {
    let inputs = invocation.inputs();
    let error = Error::new(Kind::NotFound, format!("there is no {kinds} named {word}"));
    if invocation.config().is_ok_and(|config| config.servers().any(|(_, entry)| entry.name == word)) {
        return error.hint(format!(
            "it is a server of your config; a client gets it from `mcpx serve --passthrough {word}`"
        ));
    }
    let root = launcher::root(&inputs, &invocation.caller.cwd);
    let modules = launcher::all(&inputs, &root);
    let known = modules.iter().map(|module| module.id.as_str()).chain(others.iter().copied());
    error.suggest(
        &nearest(word, known),
        format!("see `mcpx --help`, `mcpx scripts`, and `mcpx list` for the modules of {}", root.display()),
    )
}

/// A recipe takes no flags, so those after its values are mcpx's. That is known only once its file has been found,
/// and a flag such as `--config` bears on all that was done until then. Returns only if it fails.
fn restart_with_flags_first(trailing: usize, values: usize) -> Error {
    let mut words: Vec<_> = std::env::args_os().skip(1).collect();
    let start = words.len() - trailing;
    words[start..].rotate_left(values);
    let cause =
        std::env::current_exe().map_or_else(|cause| cause, |mcpx| Command::new(mcpx).args(words).exec());
    Error::failed(format!("cannot start mcpx again: {cause}")).hint("put the flags before the values")
}

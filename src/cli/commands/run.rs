use std::os::unix::process::CommandExt;

use super::{Command, recipes, scripts};
use crate::catalog::names;
use crate::cli::capture::CaptureFlags;
use crate::cli::execution::Flags;
use crate::cli::{Exit, Invocation, launch};
use crate::config::Config;
use crate::display::quoted;
use crate::error::{Error, Kind, Result, nearest};
use crate::launcher;
use crate::process::ProcessSpec;
use crate::script::recipe::Recipe;
use crate::script::{Job, Source};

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
    #[command(flatten)]
    pub capture: CaptureFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        self.launch_if_module(invocation)?;
        self.run_script(invocation)
    }

    /// If the name is a module's, replaces this process with that module. `Ok` means that it is a script's.
    pub fn launch_if_module(&self, invocation: &Invocation) -> Result<()> {
        if self.script {
            return Ok(());
        }
        let Ok(module) = launch::find(invocation, &self.name) else {
            if self.module {
                return Err(unknown_name_error(invocation, &self.name, "command or module", Command::NAMES));
            }
            return Ok(());
        };
        if self.export.is_some() || self.flags != Flags::default() || self.capture != CaptureFlags::default()
        {
            return Err(Error::usage(format!("{} is a module, and these flags are for scripts", self.name))
                .hint("put the module's own flags after --, or add --script"));
        }
        let Err(error) = launch::launch(invocation, &module, &self.args);
        Err(error.about(&module.id))
    }

    pub fn run_script(self, invocation: &Invocation) -> Result<Exit> {
        self.flags.execute(invocation, self.job(invocation))
    }

    fn job(&self, invocation: &Invocation) -> Result<Job> {
        let source = self.find_script(invocation)?;
        let export = self.export.clone();
        let Some(recipe) = self.read_recipe(&source)? else {
            return Ok(Job { args: self.args.clone(), export, ..Job::new(source) });
        };
        if let Some(first_flag @ 1..) = self.args.iter().position(|word| word.starts_with('-')) {
            return Err(restart_with_flags_first(self.args.len(), first_flag));
        }
        let filled = recipes::fill(invocation, &recipe, &self.args, &self.flags)?;
        Ok(Job { export, ..Job::new(filled) })
    }

    fn find_script(&self, invocation: &Invocation) -> Result<Source> {
        let could_be_module = !self.script && !launch::is_path(&self.name);
        match scripts::find(invocation, &self.name) {
            Err(error) if error.kind == Kind::NotFound && could_be_module => {
                let scripts = scripts::all(invocation).unwrap_or_default();
                let names: Vec<_> = scripts.iter().map(|script| script.name.as_str()).collect();
                Err(unknown_name_error(invocation, &self.name, "module, script or file", &names))
            }
            outcome => outcome,
        }
    }

    /// Returns the script as a recipe, if it has `@name` placeholders to fill in.
    fn read_recipe(&self, source: &Source) -> Result<Option<Recipe>> {
        // In a script that has no placeholder, an `@param` line is an ordinary comment.
        let may_have_placeholders = source.text.matches('@').count() > source.text.matches("@param").count();
        if !may_have_placeholders {
            return Ok(None);
        }
        Ok(Recipe::read(&self.name, source)?.filter(Recipe::has_placeholders))
    }
}

/// Returns the error for a name that is neither a module's id nor one of `other_names`.
fn unknown_name_error(invocation: &Invocation, name: &str, kinds: &str, other_names: &[&str]) -> Error {
    let error = Error::new(Kind::NotFound, format!("there is no {kinds} named {name}"));
    let config = invocation.config();
    let is_server = |word: &str| {
        let mut entries = config.iter().flat_map(Config::servers).map(|(_, entry)| entry);
        entries.any(|entry| entry.name == word || names::identifier(entry.wanted_namespace()) == word)
    };
    if is_server(name) {
        return error.hint(format!(
            "it is a server of your config; `mcpx ls {name}` lists its tools, and a client gets it from \
             `mcpx serve --passthrough {name}`"
        ));
    }
    if name.split_once('.').is_some_and(|(namespace, _)| is_server(namespace)) {
        return error.hint(format!("to call that tool, run `mcpx call {} key=value`", quoted(name)));
    }
    let inputs = invocation.inputs();
    let root = launcher::root(&inputs, &invocation.caller.cwd);
    let modules = launcher::all(&inputs, &root);
    let known = modules.iter().map(|module| module.id.as_str()).chain(other_names.iter().copied());
    error.suggest(
        &nearest(name, known),
        format!("see `mcpx --help`, `mcpx scripts`, and `mcpx list` for the modules of {}", root.display()),
    )
}

/// Runs the command again with the flags before the recipe's values. Returns only if that fails.
///
/// A recipe takes no flags, so flags after its values are for mcpx. We know that the script is a recipe
/// only after reading it, and a flag such as `--config` can change which script is found.
fn restart_with_flags_first(trailing_words: usize, value_count: usize) -> Error {
    let mut words: Vec<_> = std::env::args_os().skip(1).collect();
    let start = words.len() - trailing_words;
    words[start..].rotate_left(value_count);
    let cause = match std::env::current_exe() {
        Ok(program) => ProcessSpec::inheriting_env(program).args(words).to_command().exec(),
        Err(cause) => cause,
    };
    Error::failed(format!("cannot start mcpx again: {cause}")).hint("put the flags before the values")
}

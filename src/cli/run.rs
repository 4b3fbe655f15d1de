use std::os::unix::process::CommandExt;
use std::process::Command;

use super::execution::Flags;
use super::{Exit, Invocation, recipes, scripts};
use crate::error::{Error, Result};
use crate::script::Job;
use crate::script::recipe::Recipe;

/// Run a named script or a file
#[derive(clap::Args)]
pub struct Args {
    /// A name that `mcpx scripts` lists, or a file
    #[arg(value_name = "NAME|PATH")]
    script: String,
    /// For the script. From the first of these on, or after --, flags are the script's too
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
    /// Call this export with the arguments, one by one
    #[arg(long, value_name = "NAME")]
    export: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let Self { script, args, export, flags } = self;
        let job = scripts::find(invocation, &script).and_then(|source| {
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

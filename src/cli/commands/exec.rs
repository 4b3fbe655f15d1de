use crate::cli::capture::CaptureFlags;
use crate::cli::execution::Flags;
use crate::cli::{Exit, Invocation, input};
use crate::error::{Error, Result};
use crate::script::recipe::Recipe;
use crate::script::{Job, Language, Source};

/// Run TypeScript that calls tools, and print what it returns
#[derive(clap::Args)]
pub struct Args {
    /// The code, with top-level await and return; or @FILE, or - for stdin
    code: String,
    /// Arguments for the code
    args: Vec<String>,
    /// The code's language [default: ts, or the file's]
    #[arg(long)]
    lang: Option<Language>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    pub capture: CaptureFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let job = source(invocation, &self.code, self.lang)
            .and_then(reject_recipe)
            .map(|source| Job { args: self.args, ..Job::new(source) });
        self.flags.execute(invocation, job)
    }
}

fn reject_recipe(source: Source) -> Result<Source> {
    let Some(recipe) = Recipe::read(&source.name, &source).ok().flatten().filter(Recipe::has_placeholders)
    else {
        return Ok(source);
    };
    let first_step = if source.path.is_some() { "" } else { "save it as a file, then " };
    Err(Error::usage(format!("{} is a recipe, and exec does not fill in its values", source.name))
        .hint(format!("{first_step}mcpx recipes run {}", recipe.usage())))
}

/// Reads the code from the argument itself, from `@FILE`, or from stdin for `-`.
pub fn source(invocation: &Invocation, code: &str, language: Option<Language>) -> Result<Source> {
    let cwd = &invocation.caller.cwd;
    let source = match code.strip_prefix('@').filter(|path| !path.contains('\n')) {
        Some(path) => Source::file(&cwd.join(path), cwd)?,
        None if code == "-" => Source::inline(input::text(code)?, Language::TypeScript, cwd)?,
        None => Source::inline(code.to_owned(), Language::TypeScript, cwd)?,
    };
    Ok(Source { language: language.unwrap_or(source.language), ..source })
}

use super::{exec, scripts};
use crate::cli::execution::Flags;
use crate::cli::{Exit, Invocation};
use crate::config::choices::Severity;
use crate::display::printable;
use crate::error::{Kind, Result};
use crate::script::recipe::Recipe;
use crate::script::{Diagnostic, Job, Language, Source, verdict};

/// Check a script's tools and arguments, without calling any
#[derive(clap::Args)]
pub struct Args {
    /// A name, a file, the code itself, or - for stdin
    script: String,
    /// The script's language [default: ts, or the file's]
    #[arg(long)]
    lang: Option<Language>,
    /// The export that would be called
    #[arg(long, value_name = "NAME")]
    export: Option<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let word = &self.script;
        let is_code = word == "-"
            || word.starts_with('@')
            || (word.contains(['(', '\n']) && !invocation.caller.cwd.join(word).is_file());
        let source =
            if is_code { exec::source(invocation, word, None) } else { scripts::find(invocation, word) }?;
        let source = Source { language: self.lang.unwrap_or(source.language), ..source };
        let source = Recipe::read(word, &source)?.map_or(source, |recipe| recipe.unfilled());
        let context = Flags::default().context(invocation)?;
        let diagnostics = Job { export: self.export, ..Job::new(source) }.diagnose(&context)?;
        let text = |diagnostic: &Diagnostic| {
            let label = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
            printable(&format!("{label}: {}\n", diagnostic.text()))
        };
        invocation.show(&diagnostics, |all| {
            if all.is_empty() { "ok".into() } else { all.iter().map(text).collect() }
        })?;
        let has_errors = verdict(&diagnostics, Severity::Error).is_err();
        Ok(if has_errors { Kind::Script.exit_code() } else { 0 })
    }
}

use serde::Serialize;

use super::recipes;
use crate::cli::execution::Flags;
use crate::cli::{Exit, Invocation, input, output};
use crate::config::choices::Severity;
use crate::error::{Error, Kind, Result};
use crate::process::PromptCommand;
use crate::script::model::{self, Draft};
use crate::script::recipe::{self, Recipe};
use crate::script::{Job, verdict};

/// Get a script for a task, from a recipe or else from a model
#[derive(clap::Args)]
pub struct Args {
    /// The task, and any key=value for a recipe
    #[arg(required = true)]
    words: Vec<String>,
    /// Run the script, in place of printing it
    #[arg(long)]
    run: bool,
    /// Ask the model, even if a recipe fits
    #[arg(long)]
    no_recipes: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Serialize)]
struct Document<'a> {
    script: &'a str,
    /// The recipe that the script came from, or `None` if a model wrote it.
    recipe: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let drafted = self.draft(invocation);
        if self.run {
            let job = drafted.and_then(|(Draft { source, fault }, _)| match fault {
                Some(error) => Err(error),
                None => Ok(Job::new(source)),
            });
            return self.flags.execute(invocation, job);
        }
        let (Draft { source, fault }, recipe) = drafted?;
        let document = Document { script: &source.text, recipe: recipe.as_deref(), error: fault.as_ref() };
        invocation.show(&document, |document| document.script.to_owned())?;
        Ok(match fault {
            None => 0,
            Some(error) if invocation.json => error.kind.exit_code(),
            Some(error) => output::report(&error, false),
        })
    }

    /// Returns the script, and the name of its recipe if it came from one.
    fn draft(&self, invocation: &Invocation) -> Result<(Draft, Option<String>)> {
        let is_pair =
            |word: &String| input::pair(word).is_some_and(|(key, _)| !key.contains(char::is_whitespace));
        let (pairs, words): (Vec<_>, Vec<_>) = self.words.iter().cloned().partition(is_pair);
        let task = words.join(" ");
        let context = self.flags.context(invocation)?;
        let recipes: Vec<Recipe> = if self.no_recipes { Vec::new() } else { recipes::all(invocation)? };
        let matches = recipe::rank(&recipes, &task, &[]);
        if let Some(recipe) = matches.iter().find(|found| found.answers(&task)).map(|found| found.recipe) {
            if !invocation.json {
                output::stderr(&format!("From the recipe {}.", recipe.name));
            }
            let source = recipes::fill(invocation, recipe, &pairs, &self.flags)?;
            let fault = Job::new(source.clone())
                .diagnose(&context)
                .and_then(|diagnostics| verdict(&diagnostics, Severity::Error))
                .err();
            return Ok((Draft { source, fault }, Some(recipe.name.clone())));
        }
        let Some(model) = PromptCommand::of(&invocation.config()?.settings()) else {
            let suggestion = matches
                .first()
                .map(|found| format!("; the nearest recipe is {}", found.recipe.name))
                .unwrap_or_default();
            return Err(Error::new(
                Kind::NotFound,
                format!("no recipe does that, and no model is set up{suggestion}"),
            )
            .hint("in your own config, set prompt.command to a program that answers a prompt on stdin"));
        };
        Ok((model::write(&model, &self.words.join(" "), &context)?, None))
    }
}

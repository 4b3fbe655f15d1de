//! Asks a language model to write a script.

use super::{Context, Job, Language, Source, verdict};
use crate::api::operations::{Overview, Search, Types};
use crate::config::choices::Severity;
use crate::error::{Error, Kind, Result};
use crate::process::PromptCommand;

/// How many of the best-matching tools are declared in full. The other tools get one line each, within the
/// catalog's token budget.
const FULLY_DECLARED_TOOLS: usize = 8;
/// If the first script has mistakes, the model sees them and tries once more.
const MAX_ATTEMPTS: usize = 2;

/// A script that the model wrote, and its error if it did not pass the checks.
pub struct Draft {
    pub source: Source,
    pub fault: Option<Error>,
}

pub fn write(model: &PromptCommand, task: &str, context: &Context) -> Result<Draft> {
    let mut prompt = context.runtime.block_on(build_prompt(task, context))?;
    let mut attempt = 1;
    let caller = context.caller;
    loop {
        let answer = context.runtime.block_on(model.ask(&prompt, &caller.env, &caller.cwd))?;
        let source = Source::inline(extract_code(&answer), Language::TypeScript, &caller.cwd)?;
        let is_cut_off = answer.lines().filter(|line| line.starts_with("```")).count() % 2 == 1;
        let diagnosed = if is_cut_off {
            Err(Error::new(Kind::Script, "the answer breaks off inside its code block"))
        } else {
            Job::new(source.clone())
                .diagnose(context)
                .and_then(|diagnostics| verdict(&diagnostics, Severity::Warn))
        };
        match diagnosed.err() {
            Some(fault) if attempt < MAX_ATTEMPTS => {
                prompt += &format!(
                    "\n# Your last script\n\n```ts\n{}```\n\nIt cannot run. Mend this:\n\n{fault}\n",
                    source.text
                );
                attempt += 1;
            }
            fault => return Ok(Draft { source, fault }),
        }
    }
}

async fn build_prompt(task: &str, Context { client, .. }: &Context<'_>) -> Result<String> {
    let best_matches = client
        .send(&Search { query: task.to_owned(), limit: Some(FULLY_DECLARED_TOOLS), brief: false })
        .await?;
    let names: Vec<_> = best_matches.into_iter().map(|found| found.function).collect();
    let blocks = if names.is_empty() {
        Vec::new()
    } else {
        client.send(&Types { names, form: Default::default() }).await?
    };
    let declarations: String = blocks.into_iter().map(|block| block.types).collect();
    let overview =
        client.send(&Overview { budget: None, bias: task.to_owned(), namespaces: Vec::new() }).await?;
    Ok(format!(
        "{}\n# Tools\n\n{}\n# The likeliest, in full\n\n```ts\n{declarations}```\n\n# Task\n\n{task}\n",
        include_str!("model.md"),
        overview.text()
    ))
}

/// Returns the longest fenced code block in an answer, or the whole answer if it has none.
fn extract_code(answer: &str) -> String {
    let lines: Vec<_> = answer.lines().collect();
    let pieces: Vec<_> = lines.split(|line| line.starts_with("```")).map(|lines| lines.join("\n")).collect();
    let block = pieces.iter().skip(1).step_by(2).max_by_key(|block| block.len());
    format!("{}\n", block.map_or(answer, String::as_str).trim())
}

//! Has a model write a script: any program that reads a prompt on stdin and prints an answer.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Context, Job, Language, Source, verdict};
use crate::api::operations::{Overview, Search, Types};
use crate::catalog::text::{clip, one_line};
use crate::config::Span;
use crate::error::{Error, Kind, Result};
use crate::process::{end_tree, find_runnable};

/// How many of the likeliest tools are declared in full. The others get a line each, as far as the catalog's budget goes.
const DECLARED: usize = 8;
/// A model that has been told of its mistakes gets one more try.
const TRIES: usize = 2;
const LONGEST_ANSWER: u64 = 4 << 20;

pub struct Model {
    pub command: Vec<String>,
    pub timeout: Span,
}

/// A script, and what is wrong with it.
pub struct Draft {
    pub source: Source,
    pub fault: Option<Error>,
}

impl Model {
    pub fn write(&self, task: &str, context: &Context) -> Result<Draft> {
        let (mut prompt, mut tries) = (context.runtime.block_on(briefing(task, context))?, 1);
        loop {
            let answer = context.runtime.block_on(self.ask(&prompt, context))?;
            let source = Source::inline(code_in(&answer), Language::TypeScript, &context.caller.cwd)?;
            let diagnosed =
                Job::new(source.clone()).diagnose(context).and_then(|diagnostics| verdict(&diagnostics));
            match diagnosed.err() {
                Some(fault) if tries < TRIES => {
                    prompt += &format!(
                        "\n# Your last script\n\n```ts\n{}```\n\nIt cannot run. Mend this:\n\n{fault}\n",
                        source.text
                    );
                    tries += 1;
                }
                fault => return Ok(Draft { source, fault }),
            }
        }
    }

    async fn ask(&self, prompt: &str, context: &Context<'_>) -> Result<String> {
        let (name, caller) = (&self.command[0], context.caller);
        let failed = |cause: String| Error::failed(format!("prompt.command: {name} {cause}"));
        let program = find_runnable(name, caller.env.get("PATH"), &caller.cwd)
            .map_err(|error| error.about("prompt.command"))?;
        let mut command = Command::new(program);
        command.args(&self.command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| failed(format!("cannot be run: {cause}")))?;
        let (mut stdin, stdout) =
            (child.stdin.take().expect("piped above"), child.stdout.take().expect("piped above"));
        let talk = async {
            let (mut answer, mut stdout) = (Vec::new(), stdout.take(LONGEST_ANSWER));
            // A program may answer without reading it all.
            let asking = async move { drop(stdin.write_all(prompt.as_bytes()).await) };
            tokio::join!(asking, stdout.read_to_end(&mut answer)).1?;
            drop(stdout);
            Ok::<_, std::io::Error>((child.wait().await?, String::from_utf8_lossy(&answer).into_owned()))
        };
        match tokio::time::timeout(self.timeout.limit(), talk).await {
            Ok(Ok((status, answer))) if status.success() && !answer.trim().is_empty() => Ok(answer),
            Ok(Ok((status, _))) if status.success() => Err(failed("printed nothing".into())),
            Ok(Ok((status, answer))) => Err(failed(
                format!("ended with {status} {}", clip(&one_line(&answer), 200)).trim_end().into(),
            )),
            Ok(Err(cause)) => Err(failed(format!("failed: {cause}"))),
            Err(_) => {
                end_tree(&mut child, rustix::process::Signal::TERM).await;
                let error = failed(format!("did not answer within {}", self.timeout));
                Err(Error { kind: Kind::Timeout, ..error.hint("allow longer with prompt.timeout") })
            }
        }
    }
}

async fn briefing(task: &str, Context { client, .. }: &Context<'_>) -> Result<String> {
    let likeliest = client.ask(&Search { query: task.to_owned(), limit: Some(DECLARED) }).await?;
    let names: Vec<_> = likeliest.into_iter().map(|found| found.function).collect();
    let blocks = if names.is_empty() {
        Vec::new()
    } else {
        client.ask(&Types { names, form: Default::default() }).await?
    };
    let declarations: String = blocks.into_iter().map(|block| block.types).collect();
    let overview =
        client.ask(&Overview { budget: None, bias: task.to_owned(), namespaces: Vec::new() }).await?;
    Ok(format!(
        "{}\n# Tools\n\n{}\n# The likeliest, in full\n\n```ts\n{declarations}```\n\n# Task\n\n{task}\n",
        include_str!("model.md"),
        overview.text()
    ))
}

/// The longest fenced block of an answer, or else all of it.
fn code_in(answer: &str) -> String {
    let lines: Vec<_> = answer.lines().collect();
    let pieces: Vec<_> = lines.split(|line| line.starts_with("```")).map(|lines| lines.join("\n")).collect();
    let block = pieces.iter().skip(1).step_by(2).max_by_key(|block| block.len());
    format!("{}\n", block.map_or(answer, String::as_str).trim())
}

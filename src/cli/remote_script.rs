//! Runs a script on the daemon's side, and brings its output and artifacts back.

use std::cell::RefCell;

use tokio::sync::mpsc;

use super::{Invocation, form, output};
use crate::api::Notice;
use crate::api::script::{Choices, Ending, Exec, Json, Output, ReadArtifact, Stream};
use crate::error::{Error, Result};
use crate::script::{Flow, Job, Sink};
use crate::store::artifacts::{self, Artifacts};

pub fn run(invocation: &Invocation, job: Job, choices: Choices, sink: Sink) -> Result<Ending> {
    if job.imports_files() {
        let name = &job.source.name;
        return Err(Error::usage(format!(
            "{name} imports other files, and only its own text goes to the daemon's side"
        ))
        .hint("run it with --local"));
    }
    let Job { source, args, export } = job;
    let exec = Exec {
        code: source.text,
        name: Some(source.name),
        language: Some(source.language),
        args,
        export,
        choices,
    };
    let (heard, mut outputs) = mpsc::unbounded_channel();
    let client = invocation.client()?.expecting(exec.choices.timeout).hearing(move |notice| match notice {
        Notice::Script { output } => drop(heard.send(output)),
        other => output::notice(other),
    });
    // Each artifact's path there and here, as they stand in JSON.
    let moved = RefCell::new(Vec::<(String, String)>::new());
    let local =
        |text: String| moved.borrow().iter().fold(text, |text, (there, here)| text.replace(there, here));
    let pass_on = async |output| {
        sink(match output {
            Output::Artifact(theirs) => {
                let bytes = artifacts::decode(&client.ask(&ReadArtifact { id: theirs.id.clone() }).await?)
                    .unwrap_or_default();
                let name = Some(theirs.name.as_str()).filter(|name| !name.starts_with(&theirs.id));
                let ours = Artifacts::new(&invocation.places.state).save(&bytes, name, &theirs.mime_type)?;
                moved.borrow_mut().push((theirs.path.display().to_string(), ours.path.display().to_string()));
                Output::Artifact(ours)
            }
            Output::Emit(Json(json)) => Output::Emit(Json(local(json))),
            Output::Bytes(Stream::Stdout, bytes) => {
                Output::Bytes(Stream::Stdout, local(String::from_utf8_lossy(&bytes).into_owned()).into())
            }
            other => other,
        })
    };
    let run = async {
        let mut running = std::pin::pin!(async {
            client.follow(client.ask(&exec).await, async |awaiting| form::ask(awaiting)).await
        });
        let mut outcome = None;
        loop {
            tokio::select! {
                biased;
                Some(output) = outputs.recv(), if outcome.is_none() || !outputs.is_empty() => {
                    if pass_on(output).await? == Flow::Break(()) {
                        return Ok(Ending { result: None, exit_code: 0 });
                    }
                }
                done = &mut running, if outcome.is_none() => outcome = Some(done),
                else => break,
            }
        }
        let raw = outcome.expect("the loop ends only with it")?;
        let ending: Ending = serde_json::from_str(raw.get())
            .map_err(|cause| Error::failed(format!("cannot understand the daemon's reply: {cause}")))?;
        Ok(Ending { result: ending.result.map(|Json(json)| Json(local(json))), ..ending })
    };
    invocation.runtime()?.block_on(run)
}

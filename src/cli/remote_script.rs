//! Has the daemon run a script, and copies the script's output and artifacts to this machine.

use std::cell::RefCell;

use tokio::sync::mpsc;

use super::{Invocation, output};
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
    let Job { source, args, export, .. } = job;
    let exec = Exec {
        code: source.text,
        name: Some(source.name),
        language: Some(source.language),
        args,
        export,
        choices,
    };
    let (sender, mut outputs) = mpsc::unbounded_channel();
    let client =
        invocation.client()?.with_timeout(exec.choices.timeout).with_notice_handler(
            move |notice| match notice {
                Notice::Script { output } => drop(sender.send(output)),
                other => output::notice(other),
            },
        );
    // Each artifact's path on the daemon's machine, and the path of its local copy.
    let copied_paths = RefCell::new(Vec::<(String, String)>::new());
    let with_local_paths = |text: String| {
        copied_paths
            .borrow()
            .iter()
            .fold(text, |text, (remote_path, local_path)| text.replace(remote_path, local_path))
    };
    let forward = async |output| {
        sink(match output {
            Output::Artifact(remote) => {
                let encoded = client.send(&ReadArtifact { id: remote.id.clone() }).await?;
                let bytes = artifacts::decode(&encoded).unwrap_or_default();
                let name = Some(remote.name.as_str()).filter(|name| !name.starts_with(&remote.id));
                let local = Artifacts::new(&invocation.places.state).save(&bytes, name, &remote.mime_type)?;
                copied_paths
                    .borrow_mut()
                    .push((remote.path.display().to_string(), local.path.display().to_string()));
                Output::Artifact(local)
            }
            Output::Emit(Json(json)) => Output::Emit(Json(with_local_paths(json))),
            Output::Bytes(Stream::Stdout, bytes) => Output::Bytes(
                Stream::Stdout,
                with_local_paths(String::from_utf8_lossy(&bytes).into_owned()).into(),
            ),
            other => other,
        })
    };
    let ask_user = invocation.question_handler();
    let run = async {
        let mut running = std::pin::pin!(async {
            client.follow(client.send(&exec).await, async |awaiting| ask_user(awaiting)).await
        });
        let mut outcome = None;
        loop {
            tokio::select! {
                biased;
                Some(output) = outputs.recv(), if outcome.is_none() || !outputs.is_empty() => {
                    if forward(output).await? == Flow::Break(()) {
                        return Ok(Ending { result: None, exit_code: 0, note: None });
                    }
                }
                done = &mut running, if outcome.is_none() => outcome = Some(done),
                else => break,
            }
        }
        let raw = outcome.expect("the loop ends only after the request has finished")?;
        let ending: Ending = serde_json::from_str(raw.get())
            .map_err(|cause| Error::failed(format!("cannot understand the daemon's reply: {cause}")))?;
        Ok(Ending { result: ending.result.map(|Json(json)| Json(with_local_paths(json))), ..ending })
    };
    invocation.runtime()?.block_on(run)
}

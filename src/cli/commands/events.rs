use crate::api::Notice;
use crate::api::operations::{Event, Events};
use crate::cli::{Exit, Invocation, output};
use crate::display::one_line;
use crate::error::Result;

/// Print starts, stops, crashes and schema changes as they happen
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let as_json = invocation.json;
        let client = invocation.client()?.with_notice_handler(move |notice| print(notice, as_json));
        invocation.runtime()?.block_on(client.send(&Events {}))?;
        Ok(0)
    }
}

fn print(notice: Notice, as_json: bool) {
    match notice {
        Notice::Listening => output::stderr("Listening until the daemon stops."),
        Notice::Event(event) => {
            let written = if as_json { output::json(&event) } else { output::line(&line(&event)) };
            // The request lasts as long as the daemon, so exit here when nothing more can be printed.
            if let Err(error) = written {
                std::process::exit(output::report(&error, false).into());
            }
            if output::reader_is_gone() {
                std::process::exit(0);
            }
        }
        other => output::notice(other),
    }
}

fn line(Event { time, event, namespace, key, pid, reason, .. }: &Event) -> String {
    let pid = pid.map(|pid| format!(" pid {pid}")).unwrap_or_default();
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let event = format!("{event:?}").to_lowercase();
    one_line(&format!("{time} {event} {namespace} {key}{pid}{reason}"))
}

use super::{Exit, Invocation, output};
use crate::api::Notice;
use crate::api::operations::{Event, Events};
use crate::display::one_line;
use crate::error::Result;

/// Print starts, stops, crashes and schema changes as they happen
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let on_notice: fn(Notice) =
            if invocation.json { |notice| print(notice, output::json) } else { |notice| print(notice, line) };
        invocation.runtime()?.block_on(invocation.client()?.hearing(on_notice).ask(&Events {})).map(|()| 0)
    }
}

fn print(notice: Notice, show: fn(&Event) -> Result<()>) {
    match notice {
        Notice::Listening => output::stderr("Listening until the daemon stops."),
        Notice::Event(event) => {
            let code = show(&event).err().map(|error| output::report(&error, false));
            if let Some(code) = code.or(output::reader_is_gone().then_some(0)) {
                std::process::exit(code.into());
            }
        }
        other => output::notice(other),
    }
}

fn line(Event { time, event, namespace, key, pid, reason, .. }: &Event) -> Result<()> {
    let pid = pid.map(|pid| format!(" pid {pid}"));
    let reason = reason.as_ref().map(|reason| format!(": {reason}"));
    let event = format!("{event:?}").to_lowercase();
    output::line(&one_line(&format!(
        "{time} {event} {namespace} {key}{}{}",
        pid.unwrap_or_default(),
        reason.unwrap_or_default()
    )))
}

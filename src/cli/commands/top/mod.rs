//! `mcpx top`: a live view of the daemon, from which a person can step in.
//!
//! `model.rs` holds what is shown, `keys.rs` turns keys into actions, and `view.rs` draws. This file does the I/O.
//! The daemon says when something has changed, so an idle one gets no requests.

mod keys;
mod model;
mod view;

use std::io::IsTerminal;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::model::{Action, MAX_RECORDS, Model, Overlay};
use crate::api::operations::{
    AnswerApproval, CallFilter, CancelCall, FollowActivity, ListApprovals, ReadCalls, ReadLog, Status,
    StopInstance, StopSession,
};
use crate::api::watchdog::SHORT_WAIT;
use crate::api::{Client, Notice};
use crate::blocking;
use crate::cli::{Exit, Invocation};
use crate::config::paths;
use crate::display::count;
use crate::error::{Error, Result};
use crate::process::Table;

/// Ages are shown in seconds.
const TICK: Duration = Duration::from_secs(1);
const MEMORY_INTERVAL: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 500;

/// Watch instances, sessions and calls live, and cancel, restart or approve them
#[derive(clap::Args)]
pub struct Args {}

/// Everything that changes the screen.
enum Update {
    Terminal(Event),
    Daemon(Notice),
    Disconnected,
    Memory(Table),
    /// An action has ended, with this to tell or to show.
    Done(Result<String>),
    Log(Overlay),
    Quit,
}

type Updates = mpsc::UnboundedSender<Update>;

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if invocation.json || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
            return Err(Error::usage("top needs a terminal")
                .hint("`mcpx status` and `mcpx log --calls` print the same, also with --json"));
        }
        // This starts the daemon, and reports a failure while the screen is still the user's own.
        invocation.send(&Status {})?;
        let client = Client::new(&invocation.caller_for_daemon()?, invocation.transport().if_running())?;
        let model = Model::new(paths::real_home(&invocation.inputs()));
        let mut terminal = ratatui::try_init().map_err(terminal_error)?;
        let outcome =
            invocation.runtime()?.block_on(show(&mut terminal, model, &client, !invocation.is_remote()));
        let _ = terminal.show_cursor();
        let _ = ratatui::try_restore();
        outcome.map(|()| 0)
    }
}

fn terminal_error(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot use the terminal: {cause}"))
}

async fn show(
    terminal: &mut DefaultTerminal,
    mut model: Model,
    client: &Client,
    is_local: bool,
) -> Result<()> {
    let (sender, mut updates) = mpsc::unbounded_channel();
    read_terminal(sender.clone());
    tokio::spawn(follow_daemon(client.clone(), sender.clone()));
    // The processes of a remote daemon are on another machine.
    if is_local {
        tokio::spawn(measure_memory(sender.clone()));
    }
    let mut terminate = signal(SignalKind::terminate()).map_err(terminal_error)?;
    loop {
        terminal.draw(|frame| view::draw(frame, &mut model)).map_err(terminal_error)?;
        let mut batch = Vec::new();
        tokio::select! {
            _ = updates.recv_many(&mut batch, usize::MAX) => {}
            () = tokio::time::sleep(TICK) => {}
            _ = terminate.recv() => return Ok(()),
        }
        let mut has_changed = false;
        for update in batch {
            match update {
                Update::Terminal(Event::Key(key)) => match model.press(key) {
                    Some(Action::Quit) => return Ok(()),
                    Some(action) => drop(tokio::spawn(perform(action, client.clone(), sender.clone()))),
                    None => {}
                },
                Update::Daemon(Notice::Listening) => {
                    let request =
                        ReadCalls { server: None, filter: CallFilter::default(), lines: Some(MAX_RECORDS) };
                    model.set_records(client.send(&request).await.unwrap_or_default());
                    has_changed = true;
                }
                Update::Daemon(Notice::Activity { ended }) => {
                    model.add_records(ended);
                    has_changed = true;
                }
                Update::Terminal(_) | Update::Daemon(_) => {}
                Update::Disconnected => model.set_status(None, Vec::new()),
                Update::Memory(processes) => model.set_processes(processes),
                Update::Done(outcome) => model.message = outcome.unwrap_or_else(|error| error.in_one_line()),
                Update::Log(log) => model.overlay = Some(log),
                Update::Quit => return Ok(()),
            }
        }
        if has_changed && let Err(error) = refresh(&mut model, client).await {
            model.message = error.in_one_line();
        }
    }
}

async fn refresh(model: &mut Model, client: &Client) -> Result<()> {
    let status = client.send_if_running(&Status {}, SHORT_WAIT).await?;
    // A remote daemon does not list its approvals.
    let approvals = client.send_if_running(&ListApprovals {}, SHORT_WAIT).await.ok().flatten();
    model.set_status(status, approvals.unwrap_or_default());
    Ok(())
}

fn read_terminal(updates: Updates) {
    std::thread::spawn(move || {
        while event::read().is_ok_and(|event| updates.send(Update::Terminal(event)).is_ok()) {}
        let _ = updates.send(Update::Quit);
    });
}

/// When the daemon stops, this waits for the next one. It does not start it.
async fn follow_daemon(client: Client, updates: Updates) {
    let notices = updates.clone();
    let client = client.with_notice_handler(move |notice| drop(notices.send(Update::Daemon(notice))));
    loop {
        let _ = client.send(&FollowActivity {}).await;
        let _ = updates.send(Update::Disconnected);
        tokio::time::sleep(TICK).await;
    }
}

async fn measure_memory(updates: Updates) {
    while updates.send(Update::Memory(blocking::run(Table::read).await)).is_ok() {
        tokio::time::sleep(MEMORY_INTERVAL).await;
    }
}

async fn perform(action: Action, client: Client, updates: Updates) {
    let outcome = match action {
        Action::Cancel(id) => client.send(&CancelCall { id }).await.map(|()| "Cancelled.".into()),
        Action::StopInstance { id, restart } => {
            client.send(&StopInstance { id, restart }).await.map(|ended| {
                let verb = if restart { "Restarted" } else { "Stopped" };
                format!("{verb}. That ended {}.", count(ended.len(), "call"))
            })
        }
        Action::StopSession(id) => {
            let request = StopSession { session: Some(id), subagents: false };
            client
                .send(&request)
                .await
                .map(|session| format!("Stopped {}.", count(session.instances.len(), "instance")))
        }
        Action::Answer { id, decision } => {
            client.send(&AnswerApproval { id, decision }).await.map(|()| decision.confirmation().into())
        }
        Action::ReadLog(server) => {
            let request = ReadLog { server: Some(server.clone()), lines: Some(LOG_LINES) };
            client.send(&request).await.map(|entries| {
                let _ = updates.send(Update::Log(Overlay::log(&server, &entries)));
                String::new()
            })
        }
        Action::Quit => return,
    };
    let _ = updates.send(Update::Done(outcome));
}

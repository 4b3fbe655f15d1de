use crate::api::lines::age;
use crate::api::operations::{KeepAlive, ListSessions, NameSession, Session, StopSession};
use crate::cli::{Exit, Invocation};
use crate::config::Span;
use crate::display::{self, count, printable};
use crate::error::{Error, Result};

/// List, name, keep or stop the sessions that own instances
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the sessions that have an instance
    List,
    /// Name a session; an anonymous one then outlives its script
    Name {
        /// What to call it from now on
        name: String,
        #[command(flatten)]
        session: SessionArg,
    },
    /// Change how long a session's instances may be idle
    Keepalive {
        /// Such as 8h, or 0 for no limit
        time: Span,
        #[command(flatten)]
        session: SessionArg,
    },
    /// End a session's instances
    Stop(SessionArg),
}

#[derive(clap::Args)]
struct SessionArg {
    /// The session, if not your own
    id: Option<String>,
}

impl SessionArg {
    /// Fails if the caller has no session, because the anonymous session of this command is always empty.
    fn id(self, invocation: &Invocation) -> Result<Option<String>> {
        let no_session = || {
            Error::usage("which session?").hint("give its id from `mcpx session list`, or set MCPX_SESSION")
        };
        self.id.or_else(|| invocation.caller.session()).ok_or_else(no_session).map(Some)
    }
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let session = match self.verb {
            Verb::List => {
                let sessions = invocation.send_if_running(&ListSessions {})?.unwrap_or_default();
                return invocation.show(&sessions, |sessions| table(sessions));
            }
            Verb::Name { name, session } => {
                invocation.send(&NameSession { name, session: session.id(invocation)? })?
            }
            Verb::Keepalive { time, session } => {
                invocation.send(&KeepAlive { idle_timeout: time, session: session.id(invocation)? })?
            }
            Verb::Stop(session) => {
                let stopped = invocation
                    .send_or_run_here(&StopSession { session: session.id(invocation)?, subagents: false })?;
                return invocation.show(&stopped, |session| {
                    format!("stopped {} of {}", count(session.instances.len(), "instance"), session.id)
                });
            }
        };
        invocation.show(&session, |session| table(std::slice::from_ref(session)))
    }
}

fn table(sessions: &[Session]) -> String {
    let row = |Session { id, instances, idle_timeout, .. }: &Session| {
        let idle = age(instances.iter().map(|instance| instance.idle_ms).min().unwrap_or_default());
        let namespaces: Vec<_> = instances.iter().map(|instance| instance.shown_name()).collect();
        [
            id.clone(),
            namespaces.join(", "),
            idle_timeout.map(|limit| format!("idle {idle} of {limit}")).unwrap_or_default(),
        ]
    };
    printable(&display::table(sessions.iter().map(row)))
}

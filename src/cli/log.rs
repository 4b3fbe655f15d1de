use super::{Exit, Invocation, output};
use crate::display::printable;
use crate::error::Result;
use crate::service::entry::Entry;
use crate::service::logs::Logs;
use crate::service::{manager, owns_socket};

/// Show the daemon's log, from the journal or its file
#[derive(clap::Args)]
pub struct Args {
    /// Only this server's entries
    #[arg(value_name = "NS")]
    namespace: Option<String>,
    /// Keep printing new entries; with --json, one object a line
    #[arg(long, short)]
    follow: bool,
    /// How many past entries to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    lines: usize,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let places = &invocation.places;
        // A daemon on a socket of its own is not the one in the journal.
        let journal = !places.is_moved || owns_socket(&*manager(&inputs), places);
        let logs = Logs {
            places,
            journal,
            server: self.namespace.map(|namespace| invocation.server_name(namespace)),
        };
        let format = invocation.daemon_log_format();
        let line = |entry: &Entry| printable(&entry.format(format)) + "\n";
        let following = self.follow.then(|| logs.follow());
        let past = logs.last(self.lines);
        let Some(following) = following else {
            if past.is_empty() {
                output::stderr(&format!(
                    "Nothing is logged{}.",
                    logs.server.map(|server| format!(" for {server}")).unwrap_or_default()
                ));
            }
            return invocation.show(&past, |entries| entries.iter().map(line).collect());
        };
        let shown_until = past.last().map(|entry| entry.time.clone()).unwrap_or_default();
        let is_new = |entry: &Entry| logs.wants(entry) && (entry.time.is_empty() || entry.time > shown_until);
        for entry in past.into_iter().chain(following.entries.iter().filter(is_new)) {
            invocation.show(&entry, line)?;
            if output::reader_is_gone() {
                break;
            }
        }
        Ok(0)
    }
}

mod calls;

use crate::api::operations::{CallFilter, ReadCalls};
use crate::cli::call_filter::FilterFlags;
use crate::cli::{Exit, Invocation, output};
use crate::display::printable;
use crate::error::Result;
use crate::service::entry::Entry;
use crate::service::logs::Logs;
use crate::service::{manager, owns_socket};

/// Show the daemon's log, or the record of calls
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
    /// List each request to a server, with who made it and how it ended; --tool, --since and --outcome imply this
    #[arg(long)]
    calls: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let server = self.namespace.map(|namespace| invocation.server_name(namespace));
        let filter = self.filter.filter(invocation);
        // `--session` alone has always been accepted here, with no effect on the log.
        if self.calls || (CallFilter { session: None, ..filter.clone() }) != CallFilter::default() {
            let request = ReadCalls { server, filter, lines: Some(self.lines) };
            return if self.follow {
                calls::follow(invocation, request)
            } else {
                calls::list(invocation, &request)
            };
        }
        if filter.session.is_some() {
            output::warn("--session has no effect on `mcpx log` without --calls");
        }
        let inputs = invocation.inputs();
        let places = &invocation.places;
        // The journal has only the log of the service manager's daemon, not that of a daemon on another socket.
        let journal = !places.is_moved || owns_socket(&*manager(&inputs), places);
        let logs = Logs { places, journal, server };
        let format = invocation.daemon_log_format();
        let line = |entry: &Entry| printable(&entry.format(format)) + "\n";
        // Start following first, so that no entry is lost between the two reads.
        let following = self.follow.then(|| logs.follow());
        let past = logs.last(self.lines);
        let Some(following) = following else {
            if past.is_empty() {
                let for_server = logs.server.map(|server| format!(" for {server}")).unwrap_or_default();
                output::stderr(&format!("Nothing is logged{for_server}."));
            }
            return invocation.show(&past, |entries| entries.iter().map(line).collect());
        };
        let shown_until = past.last().map(|entry| entry.time.clone()).unwrap_or_default();
        let is_new =
            |entry: &Entry| logs.includes(entry) && (entry.time.is_empty() || entry.time > shown_until);
        for entry in past.into_iter().chain(following.entries.iter().filter(is_new)) {
            invocation.show(&entry, line)?;
            if output::reader_is_gone() {
                break;
            }
        }
        Ok(0)
    }
}

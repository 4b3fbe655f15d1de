//! Checks that the state directory is writable.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use super::{Finding, Installation, Severity};
use crate::display::quoted;

/// The size of the test write. A full file system may still accept a smaller one.
const PROBE_SIZE: usize = 64 << 10;

pub fn check(installation: &Installation) -> Vec<Finding> {
    let state = &installation.places.state;
    // The check creates no directory. If the state directory is missing, its nearest parent is tested.
    let dir = state.ancestors().find(|dir| dir.exists()).unwrap_or(state);
    let Err(cause) = try_writing(dir) else {
        return vec![Finding::ok("state-directory", format!("{} can be written", state.display()))];
    };
    let fix = match cause.kind() {
        ErrorKind::PermissionDenied => format!("chmod u+rwx {}", quoted(dir)),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            format!("free some space; see `df -h {}`", quoted(dir))
        }
        _ => "set MCPX_STATE_DIR to a directory that you can write".to_owned(),
    };
    let message =
        format!("cannot write in {}, so logins, trust and logs are not saved: {cause}", state.display());
    vec![Finding::new(Severity::Error, "state-directory", message, fix)]
}

fn try_writing(dir: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(dir)?;
    file.write_all(&vec![1; PROBE_SIZE])?;
    file.sync_data()
}

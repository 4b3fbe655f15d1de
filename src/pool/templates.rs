//! Chooses the values of one instance's templates, and owns its temporary directory.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

use super::{Instance, LeaseRequest, Pool, ScopeKey};
use crate::blocking;
use crate::config::files;
use crate::error::{Error, Result};
use crate::source::{TemplateValues, session_word};

const TMP: &str = "tmp";

#[derive(Default)]
pub struct TemplateResources {
    tmpdir: Option<TempDir>,
}

impl TemplateResources {
    /// Removes the temporary directory, which may hold a whole browser profile.
    pub async fn release(self) {
        blocking::run_unless(self.tmpdir.is_none(), move || drop(self)).await;
    }

    pub async fn template_values(
        &mut self,
        pool: &Pool,
        instance: &Instance,
        request: &LeaseRequest,
    ) -> Result<TemplateValues> {
        let definition = &instance.definition;
        let session = if let ScopeKey::Session(id) = &request.key { id } else { &request.session };
        let worktree = definition.worktree.as_deref().unwrap_or(Path::new("")).display().to_string();
        // Instances of one server with different tokens or worktrees must not share a number either.
        let is_taken = |number: &usize| {
            !pool
                .instances(|other| {
                    other.definition.name == definition.name && other.number.get() == Some(number)
                })
                .is_empty()
        };
        let number = (0..).find(|number| !is_taken(number)).unwrap_or_default();
        let mut values = vec![
            ("index", instance.number.get_or_init(|| number).to_string()),
            ("session", session_word(session)),
            ("worktree", worktree),
        ];
        if definition.endpoint.uses_template("port") {
            let port = free_port(pool)?;
            values.push(("port", instance.port.get_or_init(|| port).to_string()));
        }
        if definition.endpoint.uses_template("tmpdir") {
            let state = pool.state.clone();
            let dir = blocking::run(move || private_dir(&state)).await?;
            values.push(("tmpdir", self.tmpdir.insert(dir).path().display().to_string()));
        }
        Ok(TemplateValues(values))
    }
}

/// A free port. It skips ports that were given to instances which have not bound them yet.
fn free_port(pool: &Pool) -> Result<u16> {
    let mut promised = Vec::new();
    loop {
        let listener = TcpListener::bind("127.0.0.1:0")
            .and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
        let (port, listener) =
            listener.map_err(|cause| Error::failed(format!("cannot find a free port: {cause}")))?;
        if pool.instances(|other| other.port.get() == Some(&port)).is_empty() {
            return Ok(port);
        }
        promised.push(listener);
    }
}

/// Removes the temporary directories of daemons that were killed. Each name starts with its daemon's pid.
pub fn sweep(state: &Path) {
    for entry in fs::read_dir(state.join(TMP)).into_iter().flatten().flatten() {
        let maker = entry
            .file_name()
            .to_string_lossy()
            .split('-')
            .next()
            .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        if maker.is_some_and(|pid| test_kill_process(pid).is_err()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn private_dir(state: &Path) -> Result<TempDir> {
    let parent = &state.join(TMP);
    files::create_private_dir(parent)?;
    sweep(state);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let dir = tempfile::Builder::new()
        .prefix(&format!("{}-", std::process::id()))
        .permissions(private)
        .tempdir_in(parent);
    dir.map_err(|cause| Error::file("create a directory in", parent, cause))
}

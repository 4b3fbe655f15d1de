//! Installs and removes the unit files. Files that mcpx did not write are left unchanged.

use std::path::PathBuf;

use serde::Serialize;

use super::unit_file::{self, Origin};
use super::{Action, Manager, Plan, State};
use crate::api::presence;
use crate::config::paths::DaemonPaths;
use crate::config::{Inputs, files};
use crate::error::{Error, Result};

#[derive(Serialize)]
pub struct UnitFile {
    pub path: PathBuf,
    pub content: String,
}

#[derive(Serialize)]
pub struct Report {
    pub manager: &'static str,
    pub files: Vec<InstalledFile>,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Serialize)]
pub struct InstalledFile {
    pub path: PathBuf,
    pub origin: Option<Origin>,
}

pub struct Installer<'a> {
    pub manager: &'a dyn Manager,
    pub inputs: &'a Inputs<'a>,
    pub places: &'a DaemonPaths,
    pub warn: fn(&str),
}

impl Installer<'_> {
    pub fn files(&self) -> Result<Vec<UnitFile>> {
        let plan = Plan::new(self.inputs, self.places)?;
        if plan.program.starts_with(files::NIX_STORE) {
            (self.warn)(
                "this mcpx is in no profile, so Nix may collect it; install it, or use the services.mcpx module",
            );
        }
        let texts = self.manager.render(&plan)?;
        Ok(self
            .manager
            .paths()
            .into_iter()
            .zip(texts)
            .map(|(path, text)| UnitFile { path, content: unit_file::with_checksum(&text) })
            .collect())
    }

    fn installed_files(&self) -> Vec<InstalledFile> {
        let Some(installed) = self.manager.installed() else { return Vec::new() };
        installed
            .files
            .into_iter()
            .map(|path| InstalledFile { origin: unit_file::origin(&path), path })
            .collect()
    }

    fn nix_file(&self) -> Option<PathBuf> {
        self.installed_files().into_iter().find(|file| file.origin == Some(Origin::Nix)).map(|file| file.path)
    }

    pub fn install(&self, force: bool) -> Result<()> {
        if let Some(path) = self.nix_file() {
            (self.warn)(&format!("left {} alone: Nix manages it, through services.mcpx", path.display()));
            return self.hand_socket_to_manager(&[Action::Reload, Action::Start]);
        }
        let before = self.manager.installed();
        let mut changed = false;
        for UnitFile { path, content } in self.files()? {
            if unit_file::origin(&path) == Some(Origin::User) && !force {
                (self.warn)(&format!(
                    "left {} alone: it is not as mcpx wrote it; --force replaces it",
                    path.display()
                ));
            } else if std::fs::read(&path).ok().as_deref() != Some(content.as_bytes()) {
                // Replace a symlink, and do not write to its target, which may be /dev/null or a user's dotfile.
                if path.is_symlink() {
                    let _ = std::fs::remove_file(&path);
                }
                files::write_atomically(&path, content.as_bytes())?;
                changed = true;
            }
        }
        // A restart is needed to move a listening socket, and to make launchd read a changed file.
        let moved = before.is_some_and(|before| {
            self.manager.installed().is_some_and(|after| after.socket != before.socket)
        });
        if moved || (changed && self.manager.name() == "launchd") {
            self.hand_socket_to_manager(&[Action::Reload, Action::Enable, Action::Stop, Action::Start])
        } else {
            self.hand_socket_to_manager(&[Action::Reload, Action::Enable, Action::Start])
        }
    }

    pub fn uninstall(&self, force: bool) -> Result<()> {
        if let Some(path) = self.nix_file() {
            return Err(Error::failed(format!("Nix manages {}", path.display()))
                .hint("set services.mcpx.enable = false, and switch"));
        }
        let mut paths = self.manager.paths();
        paths.retain(|path| unit_file::origin(path).is_some());
        if let Some(path) = paths.iter().find(|path| unit_file::origin(path) != Some(Origin::Mcpx) && !force)
        {
            return Err(Error::failed(format!(
                "{} is not as mcpx wrote it, so nothing was removed",
                path.display()
            ))
            .hint("remove it anyway with --force"));
        }
        if !paths.is_empty() {
            for action in [Action::Stop, Action::Disable] {
                // This fails if one of the two units is missing. The other must still be removed.
                if let Err(error) = self.manager.perform(action) {
                    (self.warn)(&error.message);
                }
            }
        }
        for path in &paths {
            std::fs::remove_file(path).map_err(|cause| Error::file("remove", path, cause))?;
        }
        self.manager.perform(Action::Reload)
    }

    /// Performs actions that make the manager listen, and then stops any daemon that started by itself.
    /// In this order, some process listens on the socket at every moment.
    pub fn hand_socket_to_manager(&self, actions: &[Action]) -> Result<()> {
        let places = self.places;
        if super::owns_socket(self.manager, places) {
            files::create_private_dir(places.socket.parent().unwrap_or(&places.state))?;
        }
        actions.iter().try_for_each(|action| self.manager.perform(*action))?;
        presence::stop_orphan(&places.socket);
        Ok(())
    }

    pub async fn report(&self) -> Result<Report> {
        let state =
            if self.manager.is_running() { super::query_state(self.inputs).await? } else { State::default() };
        Ok(Report { manager: self.manager.name(), files: self.installed_files(), state })
    }
}

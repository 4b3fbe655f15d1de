//! Installs, upgrades and removes modules, and the user-level servers that stand for a registry's remotes.
//!
//! Nothing that is installed runs. A change is whole or absent, changes take turns, and what the user
//! wrote is lost only by force.

mod change;
mod draft;
#[cfg(test)]
mod fuzz;
pub mod git;
mod installed;
mod origin;
mod package;
mod receipt;
mod remote;
mod removal;
mod stage;
mod tree;
mod variables;

use std::path::PathBuf;

use serde::Serialize;

use self::draft::Body;
pub use self::draft::WAYS;
use self::installed::{Installed, Place, hash_entry};
pub use self::origin::Origin;
use self::stage::Stage;
pub use self::variables::Variable;
use crate::config::edit::Target;
use crate::config::{Inputs, Span};
use crate::error::{Error, Kind, Result};
use crate::launcher::manifest::is_id;

pub struct Installer<'a> {
    pub inputs: Inputs<'a>,
    pub root: PathBuf,
    pub state: &'a std::path::Path,
    /// Where servers go.
    pub config: Target,
    pub runtime: &'a tokio::runtime::Runtime,
    /// For a request to a registry.
    pub timeout: Span,
    /// Called if another command has to finish first.
    pub on_wait: fn(),
}

#[derive(Clone, Copy)]
pub struct Choices {
    /// To discard local edits.
    pub force: bool,
    /// To go ahead despite concerns.
    pub accept: bool,
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Installed,
    Upgraded,
    Current,
}

#[derive(Serialize)]
pub struct Report {
    pub id: String,
    pub status: Change,
    /// `module` or `server`.
    pub kind: &'static str,
    pub origin: Origin,
    pub version: Option<String>,
    pub previous: Option<String>,
    /// The module's folder, or the config file.
    pub path: String,
    pub runs: String,
    pub variables: Vec<Variable>,
    pub concerns: Vec<String>,
    pub notes: Vec<String>,
}

impl Installer<'_> {
    /// Over an install from the same origin, this is an upgrade to the version that is named.
    pub fn install(&self, mut origin: Origin, id: Option<&str>, choices: Choices) -> Result<Report> {
        let id = match (&origin, id) {
            (Origin::Registry { name, .. }, None) => id_for(name),
            (Origin::Registry { .. }, Some(id)) if is_id(id) => id.to_owned(),
            (_, None) => String::new(),
            _ => {
                return Err(Error::usage(
                    "--id takes 1 to 128 lowercase letters, digits and hyphens, and no hyphen first",
                ));
            }
        };
        let stage = Stage::open(&self.root, self.on_wait)?;
        if let Origin::Registry { name, via: via @ None, .. } = &mut origin
            && let Some(Installed { receipt: Ok(Some(before)), .. }) = self.locate(&id)?
            && let Origin::Registry { name: same, via: taken, .. } = before.origin
            && same == *name
        {
            *via = taken;
        }
        let mut draft = self.draft(&stage, &origin, &id)?;
        let old = match self.locate(&draft.id)? {
            Some(Installed { place: Place::Entry(_), receipt: Ok(None), .. })
                if matches!(draft.body, Body::Module(_)) =>
            {
                draft.notes.push(format!(
                    "in the pool, the {} of {} hides it",
                    draft.id,
                    self.config.path.display()
                ));
                None
            }
            Some(Installed { receipt: Ok(Some(receipt)), place, .. })
                if receipt.origin.is_same_as(&origin) =>
            {
                Some((place, receipt))
            }
            Some(Installed { receipt, place, .. }) => {
                let whence = receipt?.map(|receipt| format!(", from {}", receipt.origin)).unwrap_or_default();
                let choice = if id.is_empty() { "" } else { "pick another id with --id, or " };
                let id = &draft.id;
                let path = self.path(&place);
                return Err(Error::usage(format!("there is already a {id} at {path}{whence}"))
                    .hint(format!("{choice}run `mcpx uninstall {id}` first")));
            }
            None => None,
        };
        self.put(&stage, origin, draft, old, choices)
    }

    /// What was installed as `NAME@VERSION` stays at that version, unless `releases_hold`.
    pub fn upgrade(&self, id: &str, releases_hold: bool, choices: Choices) -> Result<Report> {
        let stage = Stage::open(&self.root, self.on_wait)?;
        let Installed { id, place, receipt } = self.require(id)?;
        let receipt = receipt?.ok_or_else(|| {
            Error::usage(format!("{id} was not put there by `mcpx install`, so it has no origin"))
                .hint(format!("change it at {}", self.path(&place)))
        })?;
        let mut origin = receipt.origin.clone();
        if let Origin::Registry { held, .. } = &mut origin {
            held.take_if(|_| releases_hold);
        }
        let mut draft = self.draft(&stage, &origin, &id)?;
        if draft.id != id {
            return Err(Error::config(format!("{origin} now has the id {}, and not {id}", draft.id))
                .hint(format!("`mcpx install {origin}` installs it beside {id}")));
        }
        if let Origin::Registry { held: Some(version), .. } = &origin {
            draft.notes.push(format!("it is held at {version}; `mcpx upgrade {id}` takes the latest"));
        }
        self.put(&stage, origin, draft, Some((place, receipt)), choices)
    }

    fn path(&self, place: &Place) -> String {
        match place {
            Place::Folder(dir) | Place::Link(dir) => dir,
            Place::Entry(_) => &self.config.path,
        }
        .display()
        .to_string()
    }
}

fn at_stake(id: &str, path: &str, what: &str, names: &[String]) -> Error {
    Error::new(Kind::Unconfirmed, format!("{id} has {what} at {path}: {}", listed(names)))
        .hint("keep a copy of what you need, then add --force")
}

fn listed(names: &[String]) -> String {
    crate::display::clip(&names.join(", "), 400)
}

/// The last part of a registry's name, after the owner's where it says too little alone.
fn id_for(name: &str) -> String {
    let (namespace, own) = name.split_once('/').unwrap_or_default();
    let mut words = variables::words(own);
    if words.iter().all(|word| ["mcp", "server"].contains(&word.to_lowercase().as_str())) {
        words.insert(0, variables::words(namespace).pop().unwrap_or("mcp"));
    }
    words.join("-").to_lowercase().chars().take(128).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_an_id() {
        for (name, id) in [
            ("io.github.a/My_Server.js", "my-server-js"),
            ("com.acme/mcp", "acme-mcp"),
            ("a.b/..", "b"),
            ("-/-", "mcp"),
        ] {
            assert_eq!(id_for(name), id);
        }
    }
}

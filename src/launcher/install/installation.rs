//! `install` and `upgrade`.

use super::draft::Body;
use super::installed::{Installed, Place};
use super::installer::{Choices, Installer, Report};
use super::origin::Origin;
use super::stage::Stage;
use crate::error::{Error, Result};
use crate::launcher::manifest::is_id;
use crate::launcher::words::words;

impl Installer<'_> {
    /// If the id was already installed from the same origin, this upgrades it to the requested version.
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
            && let Origin::Registry { name: previous_name, via: previous_via, .. } = before.origin
            && previous_name == *name
        {
            *via = previous_via;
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
                if receipt.origin.is_same_source(&origin) =>
            {
                Some((place, receipt))
            }
            Some(Installed { receipt, place, .. }) => {
                let source = receipt?.map(|receipt| format!(", from {}", receipt.origin)).unwrap_or_default();
                let choice = if id.is_empty() { "" } else { "pick another id with --id, or " };
                let id = &draft.id;
                let path = self.path(&place);
                return Err(Error::usage(format!("there is already a {id} at {path}{source}"))
                    .hint(format!("{choice}run `mcpx uninstall {id}` first")));
            }
            None => None,
        };
        self.apply(&stage, origin, draft, old, choices)
    }

    /// A server that was installed as `NAME@VERSION` stays at that version, unless `releases_hold` is set.
    pub fn upgrade(&self, id: &str, releases_hold: bool, choices: Choices) -> Result<Report> {
        let stage = Stage::open(&self.root, self.on_wait)?;
        let Installed { id, place, receipt } = self.require(id)?;
        let receipt = receipt?.ok_or_else(|| {
            Error::usage(format!("{id} was not put there by `mcpx install`, so it has no origin"))
                .hint(format!("change it at {}", self.path(&place)))
        })?;
        let mut origin = receipt.origin.clone();
        if releases_hold && let Origin::Registry { held, .. } = &mut origin {
            *held = None;
        }
        let mut draft = self.draft(&stage, &origin, &id)?;
        if draft.id != id {
            return Err(Error::config(format!("{origin} now has the id {}, and not {id}", draft.id))
                .hint(format!("`mcpx install {origin}` installs it beside {id}")));
        }
        if let Origin::Registry { held: Some(version), .. } = &origin {
            draft.notes.push(format!("it is held at {version}; `mcpx upgrade {id}` takes the latest"));
        }
        self.apply(&stage, origin, draft, Some((place, receipt)), choices)
    }
}

/// Derives an id from the last part of a registry name. If that part is only `mcp` or `server`, the owner's
/// name is put before it.
fn id_for(name: &str) -> String {
    let (namespace, short_name) = name.split_once('/').unwrap_or_default();
    let mut parts = words(short_name);
    if parts.iter().all(|word| ["mcp", "server"].contains(&word.to_lowercase().as_str())) {
        parts.insert(0, words(namespace).pop().unwrap_or("mcp"));
    }
    parts.join("-").to_lowercase().chars().take(128).collect()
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

//! A caller's config files, merged nearest first.

use std::collections::HashSet;
use std::path::PathBuf;

use super::choices::Permissions;
use super::entry::Entry;
use super::settings::{self, Layer, Setting, Value};
use super::trust::Standing;
use super::{File, Inputs, Level};
use crate::error::{Error, Result};

pub struct Config {
    /// Nearest first.
    pub files: Vec<File>,
    pub variables: Layer,
    /// The profiles that the caller has chosen.
    pub profiles: Vec<String>,
    /// Where the caller is.
    pub cwd: PathBuf,
    pub warnings: Vec<String>,
}

impl Config {
    /// Whether its one server is from the command line. The files' own entries are then put aside.
    pub fn is_one_off(&self) -> bool {
        self.files.first().is_some_and(|file| file.is_one_off)
    }

    /// Applies what each file means for the others, once all are there.
    pub(super) fn settle(mut self) -> Result<Self> {
        self.hide_behind_broken_files();
        self.confine(&settings::PERMISSIONS);
        self.confine(&settings::EXEC_PERMISSIONS);
        // With nothing else to keep working, a broken file is simply an error.
        if self.servers().next().is_none() { self.whole() } else { Ok(self) }
    }

    /// A project's scripts get no more than the files further out allow.
    fn confine(&mut self, setting: &Setting<Permissions>) {
        let mut allowed = Layer::default().effective(setting);
        for file in self.files.iter_mut().rev().filter(|file| file.standing == Standing::Trusted) {
            let Some(asked) = file.settings.get(setting) else { continue };
            allowed = if file.level == Level::Project { asked.within(allowed) } else { asked };
            if allowed != asked {
                let path = file.path.display();
                let key = setting.0.key;
                self.warnings.push(format!("{path}: a project cannot widen {key}, so they are {allowed}"));
                file.settings.set(&setting.0, Value::Text(allowed.to_string()));
            }
        }
    }

    /// Where `allowBareAdapters` is false, if it is anywhere.
    pub fn forbids_bare_adapters(&self) -> Option<String> {
        let forbids = |layer: &Layer| layer.get(&settings::ALLOW_BARE_ADAPTERS) == Some(false);
        let file = self.trusted_files().filter(|file| forbids(&file.settings)).last();
        let variable = || forbids(&self.variables).then(|| settings::ALLOW_BARE_ADAPTERS.0.variable());
        file.map(|file| file.path.display().to_string()).or_else(variable)
    }

    /// Fails if they are forbidden here, or by the user's or the system's file, which a named file would put aside.
    pub fn allow_bare_adapters(&self, inputs: &Inputs) -> Result<()> {
        match self
            .forbids_bare_adapters()
            .or(Self::outside_any_project(inputs, None)?.forbids_bare_adapters())
        {
            Some(place) => Err(Error::config(format!(
                "allowBareAdapters is false in {place}, which forbids a bare adapter"
            ))
            .hint("declare its tools instead; `mcpx adapter import` can do that")),
            None => Ok(()),
        }
    }

    /// A broken file's entries cannot be read, so it hides every name that is quoted in it.
    fn hide_behind_broken_files(&mut self) {
        let mut further_out: Vec<String> = Vec::new();
        for file in self.files.iter_mut().rev() {
            match &file.broken {
                Some((_, text)) => {
                    file.entries = further_out
                        .iter()
                        .filter(|name| text.contains(&format!("\"{name}\"")))
                        .map(|name| Entry::named(name))
                        .collect()
                }
                None => further_out.extend(file.entries.iter().map(|entry| entry.name.clone())),
            }
        }
    }

    /// The config, unless a file of it is broken, trusted or not.
    pub fn whole(self) -> Result<Self> {
        self.fault().map_or(Ok(self), Err)
    }

    /// Why the nearest broken file could not be read.
    pub fn fault(&self) -> Option<Error> {
        self.files.iter().find_map(|file| Some(file.broken.as_ref()?.0.clone()))
    }

    /// The nearest entry of each name. One in an untrusted file still hides those further out.
    pub fn servers(&self) -> impl Iterator<Item = (&File, &Entry)> {
        let mut seen = HashSet::new();
        let entries = self.files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)));
        let exists = |entry: &Entry| {
            (entry.profiles.is_empty() || entry.profiles.iter().any(|name| self.profiles.contains(name)))
                && entry.within.as_ref().is_none_or(|dir| self.cwd.starts_with(dir))
        };
        entries.filter(move |(_, entry)| exists(entry) && seen.insert(&entry.name))
    }

    /// What every command says on stderr: the warnings, and the files that are not trusted.
    pub fn notices(&self) -> Vec<String> {
        let untrusted = self.files.iter().filter_map(File::distrust);
        let untrusted = untrusted.map(|error| {
            format!("{}, so its servers are off; read it, then run `mcpx trust`", error.message)
        });
        self.warnings.iter().cloned().chain(untrusted).collect()
    }

    pub fn trusted_files(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| file.standing == Standing::Trusted)
    }

    pub fn settings(&self) -> Layer {
        let mut merged = self.variables.clone();
        self.trusted_files().for_each(|file| merged.fill(&file.settings, |_| true));
        merged
    }

    /// The `pool` settings in force for one server.
    ///
    /// A project may not widen what the user's own servers get or offer: its defaults reach them
    /// only as time limits and as further restrictions.
    pub fn options(&self, source: &File, entry: &Entry) -> Layer {
        let timeouts =
            [settings::IDLE_TIMEOUT.0.key, settings::CALL_TIMEOUT.0.key, settings::START_TIMEOUT.0.key];
        let mut merged = entry.options.clone();
        merged.fill(&self.variables, |_| true);
        let mut restrictions = Vec::new();
        for file in self.trusted_files() {
            let confined = file.level == Level::Project && source.level != Level::Project;
            merged.fill(&file.settings, |key| !confined || timeouts.contains(&key));
            // A project's own servers, too, are confirmed as the user asks.
            let adds = |setting: &&Setting<_>| {
                confined || (setting.0.key == settings::CONFIRM.0.key && file.level != Level::Project)
            };
            let added = settings::RESTRICTIONS.iter().filter(adds);
            restrictions.extend(added.filter_map(|setting| Some((setting.0, file.settings.get(setting)?))));
        }
        restrictions
            .into_iter()
            .for_each(|(declared, patterns)| merged.set(&declared, Value::Patterns(patterns)));
        merged
    }
}

//! A caller's config files, merged nearest first.

use std::collections::HashSet;
use std::path::PathBuf;

use super::choices::Permissions;
use super::entry::Entry;
use super::sandbox::Grants;
use super::settings::{self, Layer, Setting, Value};
use super::trust::TrustStatus;
use super::{File, Level};
use crate::error::{Error, Result};

pub struct Config {
    /// The config files, nearest first.
    pub files: Vec<File>,
    /// The user's and the system's files that have a sandbox, if `--config` has replaced them.
    pub replaced_files: Vec<File>,
    /// The settings from the caller's `MCPX_*` variables.
    pub variables: Layer,
    /// The profiles that the caller has chosen.
    pub profiles: Vec<String>,
    /// The caller's working directory.
    pub cwd: PathBuf,
    pub warnings: Vec<String>,
}

impl Config {
    /// Whether the only server comes from the command line. The entries in the files are then ignored.
    pub fn is_one_off(&self) -> bool {
        self.files.first().is_some_and(|file| file.is_one_off)
    }

    /// Applies the rules that involve several files. Call this after all the files are loaded.
    pub(super) fn finish(mut self) -> Result<Self> {
        self.hide_behind_broken_files();
        self.protect_plugins();
        self.limit_project_permissions(&settings::PERMISSIONS);
        self.limit_project_permissions(&settings::EXEC_PERMISSIONS);
        // A broken, untrusted file is tolerated only to keep other servers working. With none, it is an error.
        if self.servers().next().is_none() { self.whole() } else { Ok(self) }
    }

    /// Drops a project's entries that would hide one of the user's plugins, and so switch its hooks off.
    fn protect_plugins(&mut self) {
        let (projects, others): (Vec<_>, Vec<_>) =
            self.files.iter_mut().partition(|file| file.level == Level::Project);
        let entries = others.iter().flat_map(|file| &file.entries);
        let plugins: HashSet<_> =
            entries.filter(|entry| entry.hooks.is_some()).map(|entry| &entry.name).collect();
        for file in projects {
            for entry in file.entries.extract_if(.., |entry| plugins.contains(&entry.name)) {
                let path = file.path.display();
                self.warnings.push(format!(
                    "{path}: {} is ignored, since one of your plugins has that name",
                    entry.name
                ));
            }
        }
    }

    /// Reduces the script permissions in a project's file to what the files further out allow.
    fn limit_project_permissions(&mut self, setting: &Setting<Permissions>) {
        let mut allowed = Layer::default().effective(setting);
        for file in self.files.iter_mut().rev().filter(|file| file.trust_status == TrustStatus::Trusted) {
            let Some(requested) = file.settings.get(setting) else { continue };
            allowed = if file.level == Level::Project { requested.within(allowed) } else { requested };
            if allowed != requested {
                let path = file.path.display();
                let key = setting.0.key;
                self.warnings.push(format!("{path}: a project cannot widen {key}, so they are {allowed}"));
                file.settings.set(&setting.0, Value::Text(allowed.to_string()));
            }
        }
    }

    /// Returns the file or the variable that sets `allowBareAdapters` to false, if there is one.
    pub fn forbids_bare_adapters(&self) -> Option<String> {
        let forbids = |layer: &Layer| layer.get(&settings::ALLOW_BARE_ADAPTERS) == Some(false);
        let file = self.trusted_files().filter(|file| forbids(&file.settings)).last();
        let variable = || forbids(&self.variables).then(|| settings::ALLOW_BARE_ADAPTERS.0.variable());
        file.map(|file| file.path.display().to_string()).or_else(variable)
    }

    /// Makes each broken file hide every server further out whose name is quoted in its text. The file's real
    /// entries are unknown, and it may have been meant to replace those servers.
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

    /// Returns the config, or an error if any of its files is broken, even an untrusted one.
    pub fn whole(self) -> Result<Self> {
        self.fault().map_or(Ok(self), Err)
    }

    /// Returns the error of the nearest broken file.
    pub fn fault(&self) -> Option<Error> {
        self.files.iter().find_map(|file| Some(file.broken.as_ref()?.0.clone()))
    }

    /// The mistakes in single entries, including disabled ones and those that a nearer file hides.
    pub fn entry_faults(&self) -> impl Iterator<Item = &Error> {
        self.files.iter().flat_map(|file| &file.entries).filter_map(Entry::fault)
    }

    /// Returns the nearest entry of each name. An entry in an untrusted file still hides those further out.
    pub fn servers(&self) -> impl Iterator<Item = (&File, &Entry)> {
        let mut seen = HashSet::new();
        let entries = self.files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)));
        let exists = |entry: &Entry| {
            (entry.profiles.is_empty() || entry.profiles.iter().any(|name| self.profiles.contains(name)))
                && entry.within.as_ref().is_none_or(|dir| self.cwd.starts_with(dir))
        };
        entries.filter(move |(_, entry)| exists(entry) && seen.insert(&entry.name))
    }

    /// Chooses every profile, so that `servers` leaves out no entry for lack of one.
    pub fn with_all_profiles(self) -> Self {
        let entries = self.files.iter().flat_map(|file| &file.entries);
        Self { profiles: entries.flat_map(|entry| entry.profiles.clone()).collect(), ..self }
    }

    /// The lines that every command prints on stderr: the warnings, and one for each untrusted file.
    pub fn notices(&self) -> Vec<String> {
        let untrusted = self.files.iter().filter_map(File::trust_error);
        let untrusted = untrusted.map(|error| {
            format!("{}, so its servers are off; read it, then run `mcpx trust`", error.message)
        });
        self.warnings.iter().cloned().chain(untrusted).collect()
    }

    pub fn trusted_files(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| file.trust_status == TrustStatus::Trusted)
    }

    pub fn settings(&self) -> Layer {
        let mut merged = self.variables.clone();
        for file in self.trusted_files() {
            merged.fill(&file.settings, |_| true);
        }
        merged
    }

    /// The `pool` settings in force for one server.
    ///
    /// A project must not widen what the user's own servers receive or offer. Only its timeouts and its
    /// added restrictions apply to those servers.
    pub fn options(&self, source: &File, entry: &Entry) -> Layer {
        let timeouts =
            [settings::IDLE_TIMEOUT.0.key, settings::CALL_TIMEOUT.0.key, settings::START_TIMEOUT.0.key];
        let mut merged = entry.options.clone();
        merged.fill(&self.variables, |_| true);
        let mut restrictions = Vec::new();
        for file in self.trusted_files() {
            let is_restricted = file.level == Level::Project && source.level != Level::Project;
            merged.fill(&file.settings, |key| !is_restricted || timeouts.contains(&key));
            for setting in &settings::RESTRICTIONS {
                // The user's `confirm` list applies to every server, including a project's own.
                let is_user_confirm =
                    setting.0.key == settings::CONFIRM.0.key && file.level != Level::Project;
                if (is_restricted || is_user_confirm)
                    && let Some(patterns) = file.settings.get(setting)
                {
                    restrictions.push((setting.0, patterns));
                }
            }
        }
        for (declared, patterns) in restrictions {
            merged.set(&declared, Value::Patterns(patterns));
        }
        if let Some(grants) = self.sandbox(source, entry) {
            merged.set(&settings::SANDBOX.0, Value::Sandbox(grants));
        }
        merged
    }

    /// Every sandbox that applies to a server. An entry's own replaces only the one in its own file's `pool`.
    fn sandbox(&self, source: &File, entry: &Entry) -> Option<Grants> {
        let of = |layer: &Layer| layer.get(&settings::SANDBOX);
        let mut found = Vec::from_iter(of(&entry.options).or_else(|| of(&source.settings)));
        found.extend(of(&self.variables));
        for file in self.trusted_files().chain(&self.replaced_files).filter(|file| file.path != source.path) {
            found.extend(of(&file.settings));
            // Defining a server again must not be a way out of its sandbox.
            let namesake = file.entries.iter().find(|other| other.name == entry.name);
            found.extend(namesake.and_then(|namesake| of(&namesake.options)));
        }
        self.combine_sandboxes(found)
    }

    /// The setting under which all of these hold, and this config's files are protected.
    pub fn combine_sandboxes(&self, settings: impl IntoIterator<Item = Grants>) -> Option<Grants> {
        let mut grants = settings.into_iter().reduce(Grants::and)?;
        // A project's file loses its trust when it is changed, so it needs no protection from that.
        let files = self.files.iter().filter(|file| file.level != Level::Project && !file.is_one_off);
        grants.config_files = files.map(|file| file.path.clone()).collect();
        Some(grants)
    }
}

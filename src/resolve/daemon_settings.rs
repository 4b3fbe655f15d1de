//! The `daemon.*` and `events.*` settings, which come from the daemon's own variables and user config.

use std::path::Path;

use crate::config::expand::Expander;
use crate::config::settings::{self, Layer};
use crate::config::{Config, Env, Inputs, env_file, paths};
use crate::error::Result;

pub struct DaemonSettings {
    pub settings: Layer,
    /// If so, the settings are only those from variables.
    pub is_config_broken: bool,
    /// From `daemon.environmentFile`.
    pub variables: Result<Env>,
    pub webhook: Option<Result<String>>,
    extra_path: Option<String>,
}

impl DaemonSettings {
    pub fn load(inputs: &Inputs, explicit_config: Option<&Path>) -> Self {
        // The daemon must run even if the config is broken. The callers that use that config get the error.
        let config = Config::outside_any_project(inputs, explicit_config);
        let is_config_broken = config.is_err();
        let settings =
            config.map(|config| config.settings()).or_else(|_| Layer::from_env(inputs)).unwrap_or_default();
        let expand = |text: &str| Expander::new(inputs, Path::new("/")).expand(text);
        let read = |path: String| env_file::read(inputs, &paths::home(inputs).join(expand(&path)?));
        let variables = settings.get(&settings::ENVIRONMENT_FILE).map_or(Ok(Env::default()), read);
        let dirs = |path: String| path.split(':').flat_map(expand).collect::<Vec<_>>().join(":");
        let extra_path = settings.get(&settings::EXTRA_PATH).map(dirs).filter(|dirs| !dirs.is_empty());
        let webhook = settings.get(&settings::WEBHOOK).map(|url| expand(&url));
        Self { webhook, settings, is_config_broken, variables, extra_path }
    }

    pub fn has_variables(&self) -> bool {
        self.extra_path.is_some() || self.variables.iter().flat_map(Env::iter).next().is_some()
    }

    /// Adds the variables that the caller does not have, and appends `daemon.extraPath` to its PATH.
    pub fn complete(&self, env: &mut Env) {
        let lacking: Vec<_> =
            self.variables.iter().flat_map(Env::iter).filter(|(name, _)| env.get(name).is_none()).collect();
        env.extend(lacking);
        if let Some(extra) = &self.extra_path {
            let path = env.non_empty("PATH").map_or_else(|| extra.clone(), |own| format!("{own}:{extra}"));
            env.extend([("PATH", path)]);
        }
    }
}

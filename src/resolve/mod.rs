//! Turns a caller's config into that caller's servers.
//!
//! The result is cached until a file or variable that it was read from changes, so an edit takes effect on
//! the next command. An error in one server's definition does not affect the others.

mod alias;
mod daemon_settings;
mod definition;
mod modules;
mod servers;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use daemon_settings::DaemonSettings;
pub use modules::add_modules;
pub use servers::{Server, Servers};

use crate::api::Caller;
use crate::config::choices::Scope;
use crate::config::{Config, Inputs, Snapshot};
use crate::error::{Error, Result};
use crate::lock::lock;

const MAX_CACHED: usize = 32;

pub struct Resolver {
    /// The daemon's own directory and variables.
    pub daemon: Caller,
    settings: Mutex<Option<Arc<DaemonSettings>>>,
    /// Most recently used first.
    cache: Mutex<Vec<CacheEntry>>,
}

/// The parts of a caller that its servers depend on, apart from its variables.
#[derive(PartialEq)]
struct CacheKey {
    cwd: PathBuf,
    config: Option<PathBuf>,
    scope: Option<Scope>,
    profiles: Vec<String>,
    one_off: Option<serde_json::Value>,
}

struct CacheEntry {
    key: CacheKey,
    /// The files and variables that `servers` was read from.
    inputs: Snapshot,
    servers: Arc<Servers>,
}

impl Resolver {
    pub fn new(daemon: Caller) -> Self {
        Self { daemon, settings: Mutex::default(), cache: Mutex::default() }
    }

    /// The caller for a request that names none. It has the daemon's variables, the home directory, and no
    /// session.
    pub fn default_caller(&self) -> Caller {
        let env = self.daemon.env.select(|name| !crate::api::is_session_variable(name));
        let cwd = crate::config::paths::home(&Inputs::new(&env));
        let cwd = Some(cwd).filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        Caller {
            cwd,
            env,
            pid: None,
            invocation: None,
            session: None,
            config: self.daemon.explicit_config(),
            ..self.daemon.clone()
        }
    }

    pub fn daemon_settings(&self) -> Arc<DaemonSettings> {
        self.daemon_settings_since(Instant::now())
    }

    pub fn servers(&self, caller: &Caller) -> Result<Arc<Servers>> {
        self.servers_since(Instant::now(), caller)
    }

    /// The result reflects every edit that was made before `received_at`.
    pub fn daemon_settings_since(&self, received_at: Instant) -> Arc<DaemonSettings> {
        let mut settings = lock(&self.settings);
        settings.take_if(|settings| !settings.inputs.was_current_since(received_at, &self.daemon.env));
        settings.get_or_insert_with(|| Arc::new(DaemonSettings::load(&self.daemon))).clone()
    }

    /// The result reflects every edit that was made before `received_at`.
    pub fn servers_since(&self, received_at: Instant, caller: &Caller) -> Result<Arc<Servers>> {
        let key = CacheKey {
            cwd: caller.cwd.clone(),
            config: caller.explicit_config(),
            scope: caller.scope,
            profiles: caller.chosen_profiles(),
            one_off: caller.server.clone(),
        };
        let mut cache = lock(&self.cache);
        let is_current =
            |entry: &CacheEntry| entry.key == key && entry.inputs.was_current_since(received_at, &caller.env);
        if let Some(position) = cache.iter().position(is_current) {
            cache[..=position].rotate_right(1);
            return Ok(cache[0].servers.clone());
        }
        let inputs = Inputs::new(&caller.env);
        let servers = Arc::new(load_servers(&inputs, &key)?);
        cache.truncate(MAX_CACHED - 1);
        cache.insert(0, CacheEntry { key, inputs: inputs.finish(), servers: servers.clone() });
        Ok(servers)
    }
}

fn load_servers(inputs: &Inputs, key: &CacheKey) -> Result<Servers> {
    let cwd = if key.cwd.is_absolute() { inputs.real_dir(&key.cwd) } else { None };
    let cwd = cwd
        .ok_or_else(|| Error::usage(format!("the daemon cannot see the directory {}", key.cwd.display())))?;
    let config = match &key.one_off {
        Some(entry) => Config::one_off(inputs, &cwd, key.config.as_deref(), entry)?,
        None => Config::load(inputs, &cwd, key.config.as_deref())?,
    };
    let mut config = Config { profiles: key.profiles.clone(), ..config };
    let modules = add_modules(&mut config, inputs, &cwd);
    Ok(Servers::new(inputs, &cwd, &config, &modules, key.scope))
}

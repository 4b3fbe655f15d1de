//! Turns a caller's config into that caller's servers.
//!
//! The result is cached until a file or variable that it was read from changes, so an edit takes effect on
//! the next command. An error in one server's definition does not affect the others.

mod alias;
mod cache;
mod daemon_settings;
mod definition;
mod identities;
mod locks;
mod modules;
mod overrides;
mod plugins;
mod replay;
mod servers;
mod tool_list;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use daemon_settings::DaemonSettings;
pub use locks::{Draft, LockState, portable};
pub use modules::add_modules;
pub use servers::{Server, Servers};
pub use tool_list::ToolList;

use self::cache::ConfigCache;
use crate::api::Caller;
use crate::config::choices::Scope;
use crate::config::{Config, Inputs};
use crate::error::{Error, Result};
use crate::policy::{Policy, PolicyFile};

pub struct Resolver {
    /// The daemon's own directory and variables.
    pub daemon: Caller,
    /// The directory of a caller that names none.
    default_dir: PathBuf,
    /// Where the daemon's own variables put the user's and the system's rules. They hold for every caller.
    policy_files: Arc<[PolicyFile]>,
    /// By the config file that the daemon was given.
    settings: Arc<ConfigCache<Option<PathBuf>, DaemonSettings>>,
    servers: Arc<ConfigCache<CacheKey, Servers>>,
}

/// The parts of a caller that its servers depend on, apart from its variables.
#[derive(Clone, PartialEq)]
struct CacheKey {
    cwd: PathBuf,
    config: Option<PathBuf>,
    scope: Option<Scope>,
    profiles: Vec<String>,
    one_off: Option<serde_json::Value>,
    is_read_only: bool,
}

impl CacheKey {
    fn of(caller: &Caller) -> Self {
        Self {
            cwd: caller.cwd.clone(),
            config: caller.explicit_config(),
            scope: caller.scope,
            profiles: caller.chosen_profiles(),
            one_off: caller.server.clone(),
            is_read_only: caller.is_read_only(),
        }
    }
}

impl Resolver {
    pub fn new(daemon: Caller) -> Self {
        let home = crate::config::paths::home(&Inputs::new(&daemon.env));
        let default_dir = if home.is_dir() { home } else { "/".into() };
        let policy_files = PolicyFile::outside_projects(&Inputs::new(&daemon.env)).into();
        Self { daemon, default_dir, policy_files, settings: ConfigCache::new(), servers: ConfigCache::new() }
    }

    /// The caller for a request that names none. It has the daemon's variables, the home directory, and no
    /// session.
    pub fn default_caller(&self) -> Caller {
        let env = self.daemon.env.select(|name| !crate::api::is_session_variable(name));
        Caller {
            cwd: self.default_dir.clone(),
            env,
            pid: None,
            umask: None,
            invocation: None,
            session: None,
            route: None,
            config: self.daemon.explicit_config(),
            ..self.daemon.clone()
        }
    }

    pub async fn daemon_settings(&self) -> Result<Arc<DaemonSettings>> {
        self.daemon_settings_since(Instant::now()).await
    }

    pub async fn servers(&self, caller: &Caller) -> Result<Arc<Servers>> {
        self.servers_since(Instant::now(), caller).await
    }

    /// The result reflects every edit that was made before `received_at`.
    pub async fn daemon_settings_since(&self, received_at: Instant) -> Result<Arc<DaemonSettings>> {
        let load =
            |inputs: &Inputs, config: &Option<PathBuf>| Ok(DaemonSettings::load(inputs, config.as_deref()));
        self.settings.get(self.daemon.explicit_config(), &self.daemon.env, received_at, load).await
    }

    /// The result reflects every edit that was made before `received_at`.
    pub async fn servers_since(&self, received_at: Instant, caller: &Caller) -> Result<Arc<Servers>> {
        let policy_files = self.policy_files.clone();
        let load = move |inputs: &Inputs, key: &CacheKey| load_servers(inputs, key, &policy_files, None);
        self.servers.get(CacheKey::of(caller), &caller.env, received_at, load).await
    }
}

/// Reads a caller's servers on this thread, with no cache. This is for commands, and not for the daemon.
pub fn read_servers(caller: &Caller) -> Result<Servers> {
    load_servers(&Inputs::new(&caller.env), &CacheKey::of(caller), &[], None)
}

/// Like `read_servers`, as they would be with a new lock.
pub fn read_draft(caller: &Caller, draft: &Draft) -> Result<Servers> {
    load_servers(&Inputs::new(&caller.env), &CacheKey::of(caller), &[], Some(draft))
}

fn load_servers(
    inputs: &Inputs,
    key: &CacheKey,
    policy_files: &[PolicyFile],
    draft: Option<&Draft>,
) -> Result<Servers> {
    let cwd = if key.cwd.is_absolute() { inputs.real_dir(&key.cwd) } else { None };
    let cwd = cwd
        .ok_or_else(|| Error::usage(format!("the daemon cannot see the directory {}", key.cwd.display())))?;
    let config = match &key.one_off {
        Some(entry) => Config::one_off(inputs, &cwd, key.config.as_deref(), entry)?,
        None => Config::load(inputs, &cwd, key.config.as_deref())?,
    };
    let mut config = Config { profiles: key.profiles.clone(), ..config };
    replay::replace_servers(&mut config, inputs)?;
    plugins::compile(&mut config, inputs);
    let modules = add_modules(&mut config, inputs, &cwd);
    let policy = Policy::load(inputs, &config, policy_files);
    Ok(Servers::new(inputs, &cwd, &config, &modules, key.scope, draft)
        .with_policy(inputs, &config, policy, key.is_read_only))
}

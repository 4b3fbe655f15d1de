//! Turns a caller's config into that caller's servers.
//!
//! The answer is kept until a file or variable that it was read from differs, so an edit takes
//! effect on the next command. A fault in one server's definition is that server's alone.

mod alias;
mod deferred;
mod definition;
mod endpoint;
mod logging;
mod modules;
mod own;
mod policy;
mod servers;
mod service;
mod template;
mod variables;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use deferred::Deferred;
pub use definition::Definition;
pub use endpoint::{Endpoint, Web};
pub use modules::add_modules;
pub use own::Own;
pub use policy::Policy;
pub use servers::{Server, Servers};
pub use service::Service;
pub use template::session_word;
pub use variables::base_environment;

use crate::api::Caller;
use crate::config::choices::Scope;
use crate::config::{Config, Inputs, Snapshot};
use crate::error::{Error, Result};
use crate::lock::lock;

const ANSWERS_KEPT: usize = 32;

pub struct Resolver {
    /// The daemon itself, which is also the caller of a request that names none.
    pub daemon: Caller,
    own: Mutex<Option<Arc<Own>>>,
    /// Most recently used first.
    answers: Mutex<Vec<Answer>>,
}

struct Answer {
    /// The directory, config file, scope and profiles that it is for.
    place: (PathBuf, Option<PathBuf>, Option<Scope>, Vec<String>),
    one_off: Option<serde_json::Value>,
    inputs: Snapshot,
    servers: Arc<Servers>,
}

impl Resolver {
    pub fn new(daemon: Caller) -> Self {
        Self { daemon, own: Mutex::default(), answers: Mutex::default() }
    }

    /// A caller who brings no directory or variables gets the daemon's, in its home and outside any session.
    pub fn stranger(&self) -> Caller {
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

    pub fn own(&self) -> Arc<Own> {
        self.own_since(Instant::now())
    }

    pub fn servers(&self, caller: &Caller) -> Result<Arc<Servers>> {
        self.servers_since(Instant::now(), caller)
    }

    /// As the files were at some time since `asked`.
    pub fn own_since(&self, asked: Instant) -> Arc<Own> {
        let mut own = lock(&self.own);
        own.take_if(|own| !own.inputs.held_since(asked, &self.daemon.env));
        own.get_or_insert_with(|| Arc::new(Own::load(&self.daemon))).clone()
    }

    pub fn servers_since(&self, asked: Instant, caller: &Caller) -> Result<Arc<Servers>> {
        let place = (caller.cwd.clone(), caller.explicit_config(), caller.scope, caller.chosen_profiles());
        let mut answers = lock(&self.answers);
        if let Some(at) = answers.iter().position(|answer| {
            answer.place == place
                && answer.one_off == caller.server
                && answer.inputs.held_since(asked, &caller.env)
        }) {
            answers[..=at].rotate_right(1);
            return Ok(answers[0].servers.clone());
        }
        let inputs = Inputs::new(&caller.env);
        let cwd = Some(&caller.cwd).filter(|cwd| cwd.is_absolute()).and_then(|cwd| inputs.real_dir(cwd));
        let cwd = cwd.ok_or_else(|| {
            Error::usage(format!("the daemon cannot see the directory {}", caller.cwd.display()))
        })?;
        let config = match &caller.server {
            Some(entry) => Config::one_off(&inputs, &cwd, place.1.as_deref(), entry),
            None => Config::load(&inputs, &cwd, place.1.as_deref()),
        };
        let mut config = Config { profiles: place.3.clone(), ..config? };
        let modules = add_modules(&mut config, &inputs, &cwd);
        let servers = Arc::new(Servers::new(&inputs, &cwd, &config, &modules, caller.scope));
        answers.truncate(ANSWERS_KEPT - 1);
        answers.insert(
            0,
            Answer {
                place,
                one_off: caller.server.clone(),
                inputs: inputs.finish(),
                servers: servers.clone(),
            },
        );
        Ok(servers)
    }
}

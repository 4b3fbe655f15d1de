//! A server with every reference expanded: all that it takes to start one, and its identity.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::entry::{Entry, Launch};
use crate::config::expand::Expander;
use crate::config::secret::Secrets;
use crate::config::settings::{self, Layer};
use crate::config::{Env, File, Inputs, Level, env_file, trust};
use crate::error::{Error, Result};

/// What every server gets from the caller that starts it. None of it is part of a definition, so
/// two terminals share a server.
const BASE_VARIABLES: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE SSH_AUTH_SOCK \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS LOCALE_ARCHIVE \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
const BASE_PREFIXES: [&str; 2] = ["LC_", "XDG_"];

/// Meant for whichever process a service manager started, and never inherited, even by `*`.
const MANAGER_VARIABLES: &str = "NOTIFY_SOCKET LISTEN_FDS LISTEN_PID LISTEN_FDNAMES WATCHDOG_PID WATCHDOG_USEC JOURNAL_STREAM INVOCATION_ID";
/// A shell changes these from one command to the next, which would make each a new instance.
const SHELL_VARIABLES: &str = "_ PWD OLDPWD SHLVL";

pub fn base_environment(caller: &Env) -> Env {
    caller.select(|name| {
        is_among(BASE_VARIABLES, name) || BASE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub struct Definition {
    pub name: String,
    pub endpoint: Endpoint,
    /// Equal for exactly those definitions that may share an instance and a catalog.
    pub fingerprint: String,
    pub secrets: Secrets,
}

#[derive(Serialize)]
pub enum Endpoint {
    Stdio { command: String, args: Vec<String>, env: Env, dir: PathBuf },
    Http { url: String, headers: Vec<(String, String)> },
}

impl Definition {
    pub(super) fn new(
        inputs: &Inputs,
        cwd: &Path,
        file: &File,
        entry: &Entry,
        options: &Layer,
    ) -> Result<Self> {
        let is_local = matches!(file.level, Level::Project | Level::Explicit);
        let mut expander = Expander::new(inputs, if is_local { &file.dir } else { cwd });
        let endpoint = match &entry.launch {
            Launch::Unsupported(reason) => return Err(Error::config(reason)),
            Launch::Http { url, headers } => {
                let (url, headers) = (expander.expand(url)?, expand_values(&mut expander, headers)?);
                expander.secrets.add_args(std::slice::from_ref(&url));
                headers.iter().for_each(|(name, value)| expander.secrets.add_variable(name, value));
                Endpoint::Http { url, headers }
            }
            Launch::Stdio { command, args, env, cwd } => {
                let dir = file.dir.join(expander.expand(cwd.as_deref().unwrap_or_default())?);
                let dir = inputs.real_dir(&dir).ok_or_else(|| {
                    Error::config(format!("its directory {} does not exist", dir.display()))
                        .hint(format!("create it, or correct cwd in {}", file.path.display()))
                })?;
                let inherited = inputs.vars(&options.effective(&settings::INHERIT_ENV));
                let mut declared = inherited
                    .select(|name| !is_among(MANAGER_VARIABLES, name) && !is_among(SHELL_VARIABLES, name));
                if let Some(path) = options.get(&settings::ENV_FILE) {
                    declared.extend(env_file::read(inputs, &file.dir.join(expander.expand(&path)?))?.iter());
                }
                declared.extend(expand_values(&mut expander, env)?);
                let command = expander.expand(command)?;
                let args = args.iter().map(|arg| expander.expand(arg)).collect::<Result<Vec<_>>>()?;
                expander.secrets.add_args(&args);
                expander.secrets.add_args(std::slice::from_ref(&command));
                declared.iter().for_each(|(name, value)| expander.secrets.add_variable(name, value));
                Endpoint::Stdio { command, args, env: declared, dir }
            }
        };
        // The name counts: whoever configures one browser twice wants two browsers.
        let identity = serde_json::to_vec(&(&entry.name, &endpoint))
            .map_err(|cause| Error::config(cause.to_string()))?;
        Ok(Self {
            name: entry.name.clone(),
            endpoint,
            fingerprint: trust::sha256(&identity),
            secrets: expander.secrets,
        })
    }

    /// The error, without this server's secrets and with its name in front.
    pub fn blame(&self, error: Error) -> Error {
        let hint = error.hint.map(|hint| self.secrets.redact(&hint));
        Error { kind: error.kind, message: self.secrets.redact(&error.message), hint }.about(&self.name)
    }
}

fn expand_values(expander: &mut Expander, pairs: &[(String, String)]) -> Result<Vec<(String, String)>> {
    pairs.iter().map(|(name, value)| Ok((name.clone(), expander.expand(value)?))).collect()
}

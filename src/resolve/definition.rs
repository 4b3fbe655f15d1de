//! A server with every reference expanded: all that it takes to start one, and its identity.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::logging::Allowance;
use super::variables::is_inheritable;
use super::{Deferred, Endpoint, Policy, Service, Web, modules, template};
use crate::config::adapter::Adapter;
use crate::config::choices::Scope;
use crate::config::entry::{Entry, Launch};
use crate::config::expand::Expander;
use crate::config::secret::Secrets;
use crate::config::settings::{self, Layer};
use crate::config::{Env, File, Inputs, Level, Repository, env_file};
use crate::digest::sha256;
use crate::display::quoted;
use crate::error::{Error, Kind, Result};
use crate::launcher::Module;
use crate::process;

pub struct Definition {
    pub name: String,
    pub endpoint: Endpoint,
    pub deferred: Deferred,
    /// Equal for exactly those definitions that may share an instance and a catalog.
    pub fingerprint: String,
    pub secrets: Secrets,
    pub policy: Policy,
    /// The directory of its scope, if that is one: where it runs, and its MCP root.
    pub root: Option<PathBuf>,
    /// The value of `{{worktree}}`, if that is used.
    pub worktree: Option<PathBuf>,
    /// The config file, and the digest of its entry there.
    pub file: PathBuf,
    pub edition: String,
    is_one_off: bool,
    pub(super) logged: Allowance,
}

impl Definition {
    /// Names the entry across its edits. A new version in its arguments makes a new definition,
    /// and that is just when a schema's history is wanted.
    pub fn lineage(&self) -> String {
        format!("{}\n{}", self.file.display(), self.name)
    }

    pub(super) fn new(
        inputs: &Inputs,
        cwd: &Path,
        modules: &[Module],
        file: &File,
        entry: &Entry,
        options: &Layer,
        policy: Policy,
    ) -> Result<Self> {
        policy.check(options)?;
        let root = policy.directory(inputs, cwd);
        let base = root.as_ref().unwrap_or(&file.dir);
        let is_local = matches!(file.level, Level::Project | Level::Explicit);
        let mut expander =
            Expander::new(inputs, if is_local { &file.dir } else { root.as_deref().unwrap_or(cwd) });
        let inherited = inputs.vars(&options.effective(&settings::INHERIT_ENV)).select(is_inheritable);
        let with_env_file = |expander: &mut Expander| -> Result<Env> {
            let mut env = inherited.clone();
            if let Some(path) = options.get(&settings::ENV_FILE) {
                env.extend(env_file::read(inputs, &file.dir.join(expander.expand(&path)?))?.iter());
            }
            Ok(env)
        };
        let mut deferred = Deferred::default();
        let mut program =
            |expander: &mut Expander, command, args: &[String], env, dir, adapter| -> Result<_> {
                let mut declared = with_env_file(expander)?;
                declared.extend(deferred.variables(expander, env)?.iter());
                let command = expander.expand(command)?;
                let args =
                    args.iter().map(|arg| expander.expand(&template::mark(arg))).collect::<Result<_>>()?;
                Ok(Endpoint::Stdio { command, args, env: declared, dir, adapter })
            };
        let endpoint = match &entry.launch {
            Launch::Module { .. } => {
                let module =
                    modules.iter().find(|module| module.dir == file.dir).expect("its file was made of one");
                modules::endpoint(inputs, cwd, module, with_env_file(&mut expander)?, &mut deferred)?
            }
            Launch::Unsupported(reason) => return Err(Error::config(reason)),
            Launch::Http { url, headers, is_sse, oauth } => {
                let url = expander.expand(&template::mark(url))?;
                let headers = deferred.headers(&mut expander, headers, &file.dir, &inherited)?;
                expander.secrets.add_args(std::slice::from_ref(&url));
                let oauth = oauth.expanded(|text| expander.expand(text))?;
                oauth.client_secret.iter().for_each(|secret| expander.secrets.add_variable("secret", secret));
                Endpoint::Http(Web { url, headers, is_sse: *is_sse, oauth: oauth.into() })
            }
            Launch::Stdio { command, args, env, cwd } => {
                let dir = base.join(expander.expand(cwd.as_deref().unwrap_or_default())?);
                let dir = inputs.real_dir(&dir).ok_or_else(|| {
                    Error::config(format!("its directory {} does not exist", dir.display()))
                        .hint(format!("create it, or correct cwd in {}", file.path.display()))
                })?;
                program(&mut expander, command, args, env, dir, None)?
            }
            Launch::Api(api) => {
                Endpoint::Api(Service::new(api, &file.dir, &mut expander, &mut deferred, &inherited)?.into())
            }
            Launch::Program(adapter) => {
                let Adapter { command, args, env, .. } = &**adapter;
                program(&mut expander, command, args, env, file.dir.clone(), Some(adapter.clone()))?
            }
        };
        if let Endpoint::Stdio { command, args, env, .. } = &endpoint {
            expander.secrets.add_args(args);
            expander.secrets.add_args(std::slice::from_ref(command));
            env.iter().for_each(|(name, value)| expander.secrets.add_variable(name, value));
        }
        if endpoint.uses("session")
            && !matches!(policy.scope, Scope::Session | Scope::ParentSession | Scope::Call)
        {
            return Err(Error::config(format!(
                "it uses {{{{session}}}}, and its scope, {}, lets sessions share it",
                policy.scope
            ))
            .hint(format!("set mcpx.scope to \"session\" in {}", file.path.display())));
        }
        let here = root.as_deref().unwrap_or(cwd);
        let worktree = endpoint.uses("worktree").then(|| {
            Repository::around(inputs, here).map_or_else(|| here.to_owned(), |repository| repository.worktree)
        });
        // A scope's directory is in the instance's key, and so not here. What is left to tell one
        // project's `node server.js` from another's is its repository.
        let mut anywhere = endpoint.clone();
        if let (Endpoint::Stdio { dir, .. }, Some(root)) = (&mut anywhere, &root) {
            *dir = dir.strip_prefix(root).unwrap_or(dir).to_owned();
        }
        let place = match &root {
            Some(_) => file.approval.as_ref().map(|approval| &approval.repository),
            None => worktree.as_ref(),
        };
        // The name counts: whoever configures one browser twice wants two browsers.
        let module = if let Launch::Module { digest } = &entry.launch { Some(digest) } else { None };
        let identity = serde_json::to_vec(&(
            &entry.name,
            &anywhere,
            &deferred,
            module,
            root.is_some(),
            place,
            policy.protocol,
        ))
        .map_err(|cause| Error::config(cause.to_string()))?;
        Ok(Self {
            name: entry.name.clone(),
            endpoint,
            deferred,
            fingerprint: sha256(&identity),
            secrets: expander.secrets,
            policy,
            root,
            worktree,
            file: file.path.clone(),
            edition: entry.digest(),
            is_one_off: file.is_one_off,
            logged: Allowance::default(),
        })
    }

    /// The file that would be run for this caller, if it is a program.
    pub fn program(&self, caller: &Env) -> Option<Result<PathBuf>> {
        let Endpoint::Stdio { command, env, dir, .. } = &self.endpoint else { return None };
        Some(process::find_runnable(command, env.get("PATH").or(caller.get("PATH")), dir))
    }

    /// The names of the parts in which another definition differs. Their values may be secrets.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let ours = self.parts();
        let theirs = other.parts();
        let differing = ours.symmetric_difference(&theirs).map(|(name, _)| name.clone());
        differing.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn parts(&self) -> BTreeSet<(String, String)> {
        let part = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        let mut parts = BTreeSet::from([part("file", &self.file.to_string_lossy())]);
        parts.extend(self.worktree.iter().map(|worktree| part("worktree", &worktree.to_string_lossy())));
        match &self.endpoint {
            Endpoint::Stdio { command, args, env, dir, .. } => {
                parts.extend([
                    part("command", command),
                    part("args", &args.join("\0")),
                    part("directory", &dir.to_string_lossy()),
                ]);
                parts.extend(env.iter().map(|(name, value)| part(&format!("env {name}"), value)));
            }
            Endpoint::Http(Web { url, headers, .. }) => {
                parts.extend(
                    headers
                        .iter()
                        .map(|(name, value)| part(&format!("header {name}"), value))
                        .chain([part("url", url)]),
                );
            }
            Endpoint::Api(service) => {
                let written = service.api.written();
                parts.extend(
                    written.as_object().into_iter().flatten().map(|(key, it)| part(key, &it.to_string())),
                );
            }
        }
        parts
    }

    fn login_command(&self) -> String {
        match &self.endpoint {
            // Its URL is repeated unless it may hold a secret.
            Endpoint::Http(Web { url, .. }) if self.is_one_off => {
                let is_plain = !url.contains(['?', '@']) && self.secrets.redact(url) == *url;
                format!("mcpx auth login --url {}", if is_plain { quoted(url) } else { "URL".into() })
            }
            _ => format!("mcpx auth login {}", quoted(&self.name)),
        }
    }

    /// The error, without this server's secrets and with its name in front.
    pub fn redact_error(&self, error: Error) -> Error {
        let hint = error.hint.map(|hint| self.secrets.redact(&hint));
        let mut data = error.data;
        data.iter_mut().for_each(|data| self.secrets.redact_json(data));
        let hint = hint
            .or_else(|| (error.kind == Kind::LoginNeeded).then(|| format!("run `{}`", self.login_command())));
        Error { kind: error.kind, message: self.secrets.redact(&error.message), hint, data }.about(&self.name)
    }
}

//! Expands one config entry into its `Definition`.

use std::path::Path;

use crate::config::choices::Scope;
use crate::config::entry::{Entry, Launch};
use crate::config::expand::Expander;
use crate::config::settings::{self, Layer};
use crate::config::{File, Inputs, Level, Repository};
use crate::digest::sha256;
use crate::error::{Error, Result};
use crate::launcher::{self, Module};
use crate::process::Pinned;
use crate::sandbox::{Sandbox, Subject};
use crate::source::{self, Definition, Expansion, PoolOptions, WatchedFiles};

/// What every definition of one caller is made from.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub inputs: &'a Inputs<'a>,
    /// The caller's directory.
    pub cwd: &'a Path,
    pub modules: &'a [Module],
}

/// The value of `${workspaceFolder}` in a file. `here` is the directory of the instance's scope, or the caller's.
pub fn workspace<'a>(file: &'a File, here: &'a Path) -> &'a Path {
    if matches!(file.level, Level::Project | Level::Explicit) { &file.dir } else { here }
}

/// `options` are the settings that apply to the entry.
pub fn define(
    Surroundings { inputs, cwd, modules }: Surroundings,
    file: &File,
    entry: &Entry,
    options: &Layer,
    pool_options: PoolOptions,
    pinned: Option<Pinned>,
) -> Result<Definition> {
    pool_options.check(options)?;
    let scope_dir = pool_options.directory(inputs, cwd);
    let here = scope_dir.as_deref().unwrap_or(cwd);
    let mut expansion = Expansion {
        inherited: inputs.vars(&options.effective(&settings::INHERIT_ENV)).select(source::is_inheritable),
        env_file: options.get(&settings::ENV_FILE),
        file: &file.path,
        scope_dir: scope_dir.as_deref(),
        caller_dir: cwd,
        module: modules.iter().find(|module| module.dir == file.dir),
        ..Expansion::without_file(Expander::new(inputs, workspace(file, here)), &file.dir)
    };
    let endpoint = source::endpoint_for(&entry.launch, &mut expansion);
    let tls = expansion.tls_files(&entry.tls);
    // A sandbox in `pool` does not apply to a server that has no process.
    let has_process = endpoint.as_ref().is_ok_and(|endpoint| endpoint.command_line().is_some());
    let grants = options.get(&settings::SANDBOX).filter(|grants| has_process && grants.is_on());
    let sandbox = grants.map(|grants| {
        let modules_root = &launcher::root(inputs, cwd);
        let scope_dir = scope_dir.as_deref();
        let subject =
            Subject { name: &entry.name, file: &file.path, scope_dir, caller_dir: cwd, modules_root };
        Sandbox::new(&grants, &subject, &mut expansion.expander)
    });
    let Expansion { deferred, expander: Expander { secrets, .. }, .. } = expansion;
    let endpoint = endpoint.map_err(|error| source::redact(error, &secrets))?;
    let sandbox = sandbox.transpose().map_err(|error| source::redact(error, &secrets))?;
    let tls = tls.map_err(|error| source::redact(error, &secrets))?;

    let is_for_one_session =
        matches!(pool_options.scope, Scope::Session | Scope::ParentSession | Scope::Call);
    if endpoint.uses_template("session") && !is_for_one_session {
        return Err(Error::config(format!(
            "it uses {{{{session}}}}, and its scope, {}, lets sessions share it",
            pool_options.scope
        ))
        .hint(format!("set mcpx.scope to \"session\" in {}", file.path.display())));
    }
    let worktree = endpoint.uses_template("worktree").then(|| {
        Repository::around(inputs, here).map_or_else(|| here.to_owned(), |repository| repository.worktree)
    });

    // The scope's directory is in the instance's key, and not in the fingerprint. So the repository
    // has to tell one project's `node server.js` from another's.
    let project = match &scope_dir {
        Some(_) => file.approval.as_ref().map(|approval| &approval.repository),
        None => worktree.as_ref(),
    };
    let module_digest = if let Launch::Module { digest } = &entry.launch { Some(digest) } else { None };
    // The name is included, since someone who configures one browser twice wants two browsers.
    let identity = endpoint.identity(scope_dir.as_deref()).and_then(|mut endpoint| {
        // Callers with different client certificates must not share an instance.
        if !tls.is_empty() {
            endpoint = serde_json::json!([endpoint, tls]);
        }
        if let Some(sandbox) = &sandbox {
            endpoint = serde_json::json!([endpoint, {"sandbox": serde_json::to_value(sandbox)?}]);
        }
        if let Some(pinned) = &pinned {
            endpoint = serde_json::json!([endpoint, {"pin": serde_json::to_value(&pinned.pin)?}]);
        }
        let has_scope_dir = scope_dir.is_some();
        serde_json::to_vec(&(
            &entry.name, endpoint, &deferred, module_digest, has_scope_dir, project, pool_options.protocol,
        ))
    });
    let watch = options.effective(&settings::WATCH);
    let watched_files = endpoint.server_process().and_then(|process| WatchedFiles::new(&watch, process));
    Ok(Definition {
        name: entry.name.clone(),
        endpoint,
        deferred,
        tls,
        sandbox,
        pinned,
        fingerprint: sha256(&identity.map_err(|cause| Error::config(cause.to_string()))?),
        secrets,
        pool_options,
        root: scope_dir,
        worktree,
        file: file.path.clone(),
        entry_digest: entry.digest(),
        is_one_off: file.is_one_off,
        watched_files,
        logged_lines: Default::default(),
    })
}

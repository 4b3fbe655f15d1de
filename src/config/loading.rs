//! Finds and reads the config files that apply to a caller, nearest first.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::files::NIX_STORE;
use super::paths::PROJECT_FILES;
use super::settings::{self, Layer};
use super::trust::{TrustChecker, TrustStatus};
use super::{Config, File, Inputs, Level, Repository, adapter_files, clients, extra_paths, mcp_json, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};

/// The name of a server that is given on the command line.
pub const ONE_OFF: &str = "server";

impl Config {
    pub fn load(inputs: &Inputs, cwd: &Path, explicit: Option<&Path>) -> Result<Self> {
        let mut loader = Loader::new(inputs, cwd)?;
        loader.add_extra(extra_paths::OVERRIDE)?;
        loader.add_standard_files(cwd.ancestors(), explicit)?;
        loader.add_extra(extra_paths::FALLBACK)?;
        clients::follow(&mut loader.config, inputs, cwd, &loader.trust)?;
        loader.config.finish()
    }

    pub fn outside_any_project(inputs: &Inputs, explicit: Option<&Path>) -> Result<Self> {
        let mut loader = Loader::new(inputs, Path::new("/"))?;
        loader.add_standard_files(std::iter::empty(), explicit)?;
        loader.config.finish()
    }

    /// Loads the user's settings and plugins, with `entry` as the only server.
    pub fn one_off(
        inputs: &Inputs,
        cwd: &Path,
        explicit: Option<&Path>,
        entry: &serde_json::Value,
    ) -> Result<Self> {
        let mut config = Self::outside_any_project(inputs, explicit)?;
        for file in &mut config.files {
            file.entries.retain(|entry| entry.hooks.is_some());
        }
        let text = serde_json::json!({"mcpServers": {ONE_OFF: entry}}).to_string();
        // Each definition gets its own file name. Otherwise the daemon would take one for an edit of another.
        let name = format!("the command line ({})", &sha256(text.as_bytes())[..6]);
        let file = File::parse(Path::new(&name), Level::Explicit, cwd, &text, &mut config.warnings)?
            .without_faults()?;
        config.files.insert(0, File { is_one_off: true, ..file });
        Ok(config)
    }

    /// Whether any config of this caller could set a sandbox. This is much faster than loading it.
    pub fn mentions_sandbox(inputs: &Inputs, cwd: &Path, explicit: Option<&Path>) -> bool {
        let mut files = outer_files(inputs);
        files.extend(explicit.map(Path::to_owned));
        files.extend(cwd.ancestors().flat_map(|dir| PROJECT_FILES.map(|name| dir.join(name))));
        for variable in [extra_paths::OVERRIDE, extra_paths::FALLBACK] {
            for path in extra_paths::listed(inputs, cwd, variable) {
                files.extend(["config.json"].iter().chain(&PROJECT_FILES).map(|name| path.join(name)));
                files.push(path);
            }
        }
        inputs.non_empty(&settings::SANDBOX.0.variable()).is_some() || !with_sandbox(inputs, files).is_empty()
    }

    /// Fails if bare adapters are forbidden. The user's and the system's files are always checked too,
    /// because `--config` must not be a way to avoid them.
    pub fn allow_bare_adapters(&self, inputs: &Inputs) -> Result<()> {
        let user_config = Self::outside_any_project(inputs, None)?;
        match self.forbids_bare_adapters().or(user_config.forbids_bare_adapters()) {
            Some(place) => Err(Error::config(format!(
                "allowBareAdapters is false in {place}, which forbids a bare adapter"
            ))
            .hint("declare its tools instead; `mcpx adapter import` can do that")),
            None => Ok(()),
        }
    }
}

struct Loader<'a> {
    inputs: &'a Inputs<'a>,
    cwd: &'a Path,
    trust: TrustChecker<'a>,
    config: Config,
}

impl<'a> Loader<'a> {
    fn new(inputs: &'a Inputs<'a>, cwd: &'a Path) -> Result<Self> {
        let variables = Layer::from_env(inputs)?;
        let config = Config {
            files: Vec::new(),
            replaced_files: Vec::new(),
            variables,
            profiles: Vec::new(),
            cwd: cwd.to_owned(),
            warnings: Vec::new(),
        };
        Ok(Self { inputs, cwd, trust: TrustChecker::new(inputs, cwd), config })
    }

    /// Adds only the `explicit` file if there is one. Otherwise adds the project files in `dirs`, then the
    /// user's files, then the system's.
    fn add_standard_files(
        &mut self,
        dirs: impl Iterator<Item = &'a Path>,
        explicit: Option<&Path>,
    ) -> Result<()> {
        let inputs = self.inputs;
        if let Some(path) = explicit {
            for (path, text) in with_sandbox(inputs, outer_files(inputs)) {
                let file = File::parse(&path, Level::User, &paths::home(inputs), &text, &mut Vec::new())?;
                self.config.replaced_files.push(file);
            }
            return if self.add(path, Level::Explicit, &directory_of(inputs, path, self.cwd))? {
                Ok(())
            } else {
                Err(Error::config(format!("there is no config file at {}", path.display()))
                    .hint("correct --config or MCPX_CONFIG, or create the file with `mcpx init`"))
            };
        }
        let home = paths::real_home(inputs);
        let mut user_files = IndexSet::from([paths::user_config(inputs), home.join(".mcpx.json")]);
        // The adapters of `~/.mcpx.json` are in `~/.mcpx/`.
        if inputs.is_dir(&home.join(".mcpx")) {
            user_files.insert(home.join(".mcpx/config.json"));
        }
        for dir in dirs {
            if inputs.is_dir(&dir.join(".config/mcpx")) && inputs.is_dir(&dir.join(".mcpx")) {
                let dir = dir.display();
                self.config
                    .warnings
                    .push(format!("{dir} has both .config/mcpx/ and .mcpx/; the first wins, so merge them"));
            }
            for path in PROJECT_FILES.map(|name| dir.join(name)) {
                if dir == home {
                    user_files.insert(path);
                } else if !user_files.contains(&path) {
                    self.add_project_file(dir, &path)?;
                    self.add_project_adapters(dir, &path)?;
                }
            }
        }
        for path in &user_files {
            self.add(path, Level::User, &home)?;
        }
        self.add(&paths::system_config(inputs), Level::System, &home).map(drop)
    }

    fn add_extra(&mut self, variable: &str) -> Result<()> {
        for path in extra_paths::listed(self.inputs, self.cwd, variable) {
            if let Some(dir) = self.inputs.real_dir(&path) {
                for name in ["config.json"].iter().chain(&PROJECT_FILES) {
                    self.add(&dir.join(name), Level::Explicit, &dir)?;
                }
            } else if !self.inputs.exists(&path) {
                self.config
                    .warnings
                    .push(format!("{} is among the extra paths, and does not exist", path.display()));
            } else if extra_paths::is_config(&path) {
                self.add(&path, Level::Explicit, &directory_of(self.inputs, &path, self.cwd))?;
            }
        }
        Ok(())
    }

    /// Adds a file that needs no trust, and its adapters. Returns whether the file exists.
    fn add(&mut self, path: &Path, level: Level, dir: &Path) -> Result<bool> {
        let text = self.inputs.read(path)?;
        let Config { files, warnings, .. } = &mut self.config;
        if let Some(text) = &text {
            files.push(File::parse(path, level, dir, text, warnings)?);
        }
        if may_have_adapters(self.inputs, path) {
            files.extend(
                adapter_files::load_beside(self.inputs, path, level, dir).into_iter().map(|(file, _)| file),
            );
        }
        Ok(text.is_some())
    }

    fn add_project_file(&mut self, project: &Path, path: &Path) -> Result<()> {
        let Some(read) = self.inputs.read(path).transpose() else { return Ok(()) };
        // Claude Code's sandbox mounts /dev/null on paths where it forbids creating a file.
        if read.is_err() && path.metadata().is_ok_and(|stat| stat.file_type().is_char_device()) {
            return Ok(());
        }
        let text = read.clone().unwrap_or_default();
        let dir = self.directory_for(project);
        let parsed =
            read.and_then(|text| File::parse(path, Level::Project, &dir, &text, &mut self.config.warnings));
        let file = parsed.unwrap_or_else(|error| File {
            broken: Some((error, text.clone())),
            ..File::empty(path, Level::Project, &dir)
        });
        match file.with_trust(&self.trust, project, &text)? {
            // Only a trusted broken file is an error. Any repository can contain an untrusted one, and that
            // must not stop the user's own servers.
            File { broken: Some((error, _)), trust_status: TrustStatus::Trusted, .. } => return Err(error),
            file if file.is_only_for_other_clients() => {}
            file => self.config.files.push(file),
        }
        Ok(())
    }

    fn add_project_adapters(&mut self, project: &Path, config: &Path) -> Result<()> {
        if may_have_adapters(self.inputs, config) {
            for (file, text) in
                adapter_files::load_beside(self.inputs, config, Level::Project, &self.directory_for(project))
            {
                self.config.files.push(file.with_trust(&self.trust, project, &text)?);
            }
        }
        Ok(())
    }

    /// The directory in which a project's servers run.
    fn directory_for(&self, project: &Path) -> PathBuf {
        in_callers_worktree(self.inputs, project, self.cwd).unwrap_or_else(|| project.to_owned())
    }
}

/// The paths that the user's and the system's files can have.
fn outer_files(inputs: &Inputs) -> Vec<PathBuf> {
    let home = paths::real_home(inputs);
    let mut files = IndexSet::from([paths::user_config(inputs), paths::system_config(inputs)]);
    files.extend(PROJECT_FILES.map(|name| home.join(name)));
    Vec::from_iter(files)
}

/// The files that have the key `sandbox`, with their texts.
fn with_sandbox(inputs: &Inputs, files: Vec<PathBuf>) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| {
        let text = inputs.read(&path).ok()??;
        text.contains("\"sandbox\"").then_some((path, text))
    };
    files.into_iter().filter_map(read).collect()
}

/// Whether to look for adapters beside `config`. One of mcpx's own folders may have adapters even without
/// a config file. `.mcp.json` is shared with other clients, and never has adapters.
fn may_have_adapters(inputs: &Inputs, config: &Path) -> bool {
    if config.ends_with("mcpx/config.json") || config.ends_with(".mcpx/config.json") {
        config.parent().is_some_and(|folder| inputs.is_dir(folder))
    } else {
        !mcp_json::is_at(config) && inputs.exists(config)
    }
}

/// The directory in which the servers of an explicitly named file run.
fn directory_of(inputs: &Inputs, file: &Path, cwd: &Path) -> PathBuf {
    let dir = match file.parent() {
        // A file that Nix made for a dev shell has no directory of its own.
        Some(dir) if dir == Path::new(NIX_STORE) => {
            Repository::around(inputs, cwd).map(|found| found.worktree)
        }
        dir => dir.and_then(|dir| inputs.real_dir(dir)),
    };
    dir.unwrap_or_else(|| cwd.to_owned())
}

/// Returns the directory that corresponds to `project` in the caller's worktree. The two differ when that
/// worktree is nested inside another checkout of the same repository.
fn in_callers_worktree(inputs: &Inputs, project: &Path, cwd: &Path) -> Option<PathBuf> {
    let project_repo = Repository::around(inputs, project)?;
    let caller_repo = Repository::around(inputs, cwd)?;
    if project_repo.common != caller_repo.common {
        return None;
    }
    let within = project.strip_prefix(&project_repo.worktree).ok()?;
    inputs.real_dir(&caller_repo.worktree.join(within))
}

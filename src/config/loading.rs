//! Finds and reads the config files that apply to a caller, nearest first.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::files::NIX_STORE;
use super::settings::Layer;
use super::trust::{Judge, Standing};
use super::{Config, File, Inputs, Level, Repository, adapter_files, clients, extra_paths, mcp_json, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};

/// The files of a directory that only mcpx reads, nearest first.
pub const OWN_FILES: [&str; 3] = [".config/mcpx/config.json", ".mcpx.json", ".mcpx/config.json"];
/// All that are looked for there.
pub const PROJECT_FILES: [&str; 4] = [OWN_FILES[0], OWN_FILES[1], OWN_FILES[2], mcp_json::NAME];

/// The name of a server that is given on the command line.
pub const ONE_OFF: &str = "server";

impl Config {
    pub fn load(inputs: &Inputs, cwd: &Path, explicit: Option<&Path>) -> Result<Self> {
        let mut loader = Loader::new(inputs, cwd)?;
        loader.add_extra(extra_paths::OVERRIDE)?;
        loader.gather(cwd.ancestors(), explicit)?;
        loader.add_extra(extra_paths::FALLBACK)?;
        clients::follow(&mut loader.config, inputs, cwd, &loader.judge)?;
        loader.config.settle()
    }

    pub fn outside_any_project(inputs: &Inputs, explicit: Option<&Path>) -> Result<Self> {
        let mut loader = Loader::new(inputs, Path::new("/"))?;
        loader.gather(std::iter::empty(), explicit)?;
        loader.config.settle()
    }

    /// The user's settings, with this entry as the only server.
    pub fn one_off(
        inputs: &Inputs,
        cwd: &Path,
        explicit: Option<&Path>,
        entry: &serde_json::Value,
    ) -> Result<Self> {
        let mut config = Self::outside_any_project(inputs, explicit)?;
        config.files.iter_mut().for_each(|file| file.entries.clear());
        let text = serde_json::json!({"mcpServers": {ONE_OFF: entry}}).to_string();
        // Each is a file of its own, or one would count as an edit of another.
        let name = format!("the command line ({})", &sha256(text.as_bytes())[..6]);
        let file = File::parse(Path::new(&name), Level::Explicit, cwd, &text, &mut config.warnings)?;
        config.files.insert(0, File { is_one_off: true, ..file });
        Ok(config)
    }
}

struct Loader<'a> {
    inputs: &'a Inputs<'a>,
    cwd: &'a Path,
    judge: Judge<'a>,
    config: Config,
}

impl<'a> Loader<'a> {
    fn new(inputs: &'a Inputs<'a>, cwd: &'a Path) -> Result<Self> {
        let (files, profiles, warnings) = Default::default();
        let config =
            Config { files, variables: Layer::from_env(inputs)?, profiles, cwd: cwd.to_owned(), warnings };
        Ok(Self { inputs, cwd, judge: Judge::new(inputs, cwd), config })
    }

    /// The named file alone; or else those of the projects in `dirs`, the user's and the system's.
    fn gather(&mut self, dirs: impl Iterator<Item = &'a Path>, explicit: Option<&Path>) -> Result<()> {
        let inputs = self.inputs;
        if let Some(path) = explicit {
            return if self.add(path, Level::Explicit, &directory_of(inputs, path, self.cwd))? {
                Ok(())
            } else {
                Err(Error::config(format!("there is no config file at {}", path.display()))
                    .hint("correct --config or MCPX_CONFIG, or create the file with `mcpx init`"))
            };
        }
        let home = paths::real_home(inputs);
        let mut user_files = IndexSet::from([paths::user_config(inputs), home.join(".mcpx.json")]);
        // `~/.mcpx.json` has its adapters there.
        user_files.extend(inputs.is_dir(&home.join(".mcpx")).then(|| home.join(".mcpx/config.json")));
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

    /// Adds a file that needs no trust, and its adapters. Says whether there is such a file.
    fn add(&mut self, path: &Path, level: Level, dir: &Path) -> Result<bool> {
        let text = self.inputs.read(path)?;
        let Config { files, warnings, .. } = &mut self.config;
        if let Some(text) = &text {
            files.push(File::parse(path, level, dir, text, warnings)?);
        }
        if may_have_adapters(self.inputs, path) {
            files.extend(
                adapter_files::beside(self.inputs, path, level, dir).into_iter().map(|(file, _)| file),
            );
        }
        Ok(text.is_some())
    }

    fn add_project_file(&mut self, project: &Path, path: &Path) -> Result<()> {
        let Some(read) = self.inputs.read(path).transpose() else { return Ok(()) };
        // Claude Code's sandbox mounts /dev/null where a file is not to be made.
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
        match self.judge.judged(file, project, &text)? {
            // Any repository can hold an untrusted one, which must not take the user's own servers down.
            File { broken: Some((error, _)), standing: Standing::Trusted, .. } => return Err(error),
            file if mcp_json::is_for_others(&file) => {}
            file => self.config.files.push(file),
        }
        Ok(())
    }

    fn add_project_adapters(&mut self, project: &Path, config: &Path) -> Result<()> {
        if may_have_adapters(self.inputs, config) {
            for (file, text) in
                adapter_files::beside(self.inputs, config, Level::Project, &self.directory_for(project))
            {
                self.config.files.push(self.judge.judged(file, project, &text)?);
            }
        }
        Ok(())
    }

    /// Where a project's servers run.
    fn directory_for(&self, project: &Path) -> PathBuf {
        in_callers_worktree(self.inputs, project, self.cwd).unwrap_or_else(|| project.to_owned())
    }
}

/// A folder of mcpx's own may hold adapters and no config. `.mcp.json` is every client's, and has none.
fn may_have_adapters(inputs: &Inputs, config: &Path) -> bool {
    if config.ends_with("mcpx/config.json") || config.ends_with(".mcpx/config.json") {
        config.parent().is_some_and(|folder| inputs.is_dir(folder))
    } else {
        !mcp_json::is_at(config) && inputs.exists(config)
    }
}

/// Where a named file's servers run.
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

/// The counterpart of `project` in the caller's worktree, when that is nested inside another
/// checkout of the same repository.
fn in_callers_worktree(inputs: &Inputs, project: &Path, cwd: &Path) -> Option<PathBuf> {
    let theirs = Repository::around(inputs, project)?;
    let ours = Repository::around(inputs, cwd)?;
    let within = project.strip_prefix(&theirs.worktree).ok().filter(|_| theirs.common == ours.common)?;
    inputs.real_dir(&ours.worktree.join(within))
}

//! Finds the named scripts that apply to a caller, nearest first.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::paths::{self, PROJECT_FILES};
use super::trust::{Approval, TrustChecker, TrustStatus};
use super::{Config, Inputs, Level, extra_paths};
use crate::error::{Error, Kind, Result};

const PROJECT_DIRS: [&str; 2] = [".config/mcpx/scripts", ".mcpx/scripts"];
/// If two scripts in a directory have the same name, the extension that comes first here wins.
const EXTENSIONS: [&str; 6] = ["ts", "mts", "js", "mjs", "py", "sh"];
/// The name of the file that `types --write` generates for editors. It is not a script.
pub const CLIENT: &str = "mcpx-client";

/// A directory of scripts, or a single script from the extra paths.
pub struct Place {
    pub path: PathBuf,
    level: Level,
    /// What `mcpx trust` records for a project's directory. It does not cover the scripts' text.
    pub approval: Option<Approval>,
    pub is_trusted: bool,
}

#[derive(Serialize)]
pub struct Named {
    pub name: String,
    pub path: PathBuf,
    pub level: Level,
    /// Whether a nearer script has the same name.
    pub shadowed: bool,
    pub trusted: bool,
}

pub fn places(inputs: &Inputs, cwd: &Path, config: &Config) -> Result<Vec<Place>> {
    let trusted = |path, level| Place { path, level, approval: None, is_trusted: true };
    let extra = |variable| {
        let listed = extra_paths::listed(inputs, cwd, variable).into_iter();
        let paths = listed.filter(|path| !extra_paths::is_config(path)).flat_map(|path| {
            let inner = ["scripts"].iter().chain(&PROJECT_DIRS).map(|name| path.join(name));
            [path.clone()].into_iter().chain(inner).collect::<Vec<_>>()
        });
        paths.map(|path| trusted(path, Level::Explicit))
    };
    let home = paths::real_home(inputs);
    let checker = TrustChecker::new(inputs, cwd);
    let user_dirs = [paths::config_home(inputs).join("mcpx/scripts"), home.join(PROJECT_DIRS[1])];
    let mut places: Vec<_> = extra(extra_paths::OVERRIDE).collect();
    for project in cwd.ancestors().filter(|dir| *dir != home) {
        let dirs = PROJECT_DIRS.map(|name| project.join(name));
        for path in dirs.into_iter().filter(|path| !user_dirs.contains(path) && inputs.is_dir(path)) {
            let approval = Approval::of(inputs, project, &path, "");
            // A trusted config can already run anything in its project, so the scripts need no further approval.
            let is_project_config = |file: &Path| PROJECT_FILES.iter().any(|name| project.join(name) == file);
            let is_trusted = config
                .trusted_files()
                .any(|file| file.level == Level::Project && is_project_config(&file.path))
                || checker.trust_status(&approval)? == TrustStatus::Trusted;
            places.push(Place { path, level: Level::Project, approval: Some(approval), is_trusted });
        }
    }
    places.extend(user_dirs.map(|path| trusted(path, Level::User)));
    places.extend(extra(extra_paths::FALLBACK));
    Ok(places)
}

impl Place {
    /// Returns the name and the path of each script here.
    pub fn scripts(&self) -> Vec<(String, PathBuf)> {
        let mut files: Vec<PathBuf> = match fs::read_dir(&self.path) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![self.path.clone()],
        };
        let rank = |file: &Path| {
            EXTENSIONS.iter().position(|known| file.extension().is_some_and(|extension| extension == *known))
        };
        files.retain(|file| file.is_file() && (rank(file).is_some() || has_shebang(file)));
        files.sort_by_cached_key(|file| {
            (file.with_extension(""), rank(file).unwrap_or(usize::MAX), file.clone())
        });
        let named = |file: PathBuf| Some((file.file_stem()?.to_str()?.to_owned(), file));
        let is_script = |name: &str| !name.starts_with('.') && !name.ends_with(".d") && name != CLIENT;
        files
            .into_iter()
            .filter_map(named)
            .filter(|(name, file)| is_script(name) && !file.to_string_lossy().ends_with('~'))
            .collect()
    }
}

fn has_shebang(file: &Path) -> bool {
    let mut start = Vec::new();
    fs::File::open(file).and_then(|file| file.take(5).read_to_end(&mut start)).is_ok()
        && start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).starts_with(b"#!")
}

/// Lists every script in `places`. An untrusted script still hides scripts of the same name further out.
pub fn all(places: &[Place]) -> Vec<Named> {
    let mut names = HashSet::new();
    let mut files = HashSet::new();
    let mut all = Vec::new();
    for place in places {
        for (name, path) in place.scripts().into_iter().filter(|(_, path)| files.insert(path.clone())) {
            let shadowed = !names.insert(name.clone());
            all.push(Named { name, path, level: place.level, shadowed, trusted: place.is_trusted });
        }
    }
    all
}

impl Named {
    /// Returns the script's path, or an error if it is not trusted and so may not be run by name.
    pub fn runnable(&self) -> Result<&Path> {
        if self.trusted {
            Ok(&self.path)
        } else {
            Err(Error::new(Kind::Untrusted, format!("{} is not trusted", self.path.display()))
                .hint("read it, then run `mcpx trust`; or run it by its path"))
        }
    }
}

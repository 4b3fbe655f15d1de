//! The files whose changes restart a server, as its `watch` option names them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::CommandLine;
use crate::config::Patterns;

const SOURCE_EXTENSIONS: [&str; 15] =
    ["cjs", "cs", "cts", "go", "jar", "java", "js", "mjs", "mts", "php", "py", "rb", "rs", "sh", "ts"];
/// Hidden files and folders are skipped too.
const SKIPPED_FOLDERS: [&str; 4] = ["__pycache__", "node_modules", "target", "venv"];
/// How many entries are looked at below each path.
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone)]
pub struct WatchedFiles {
    written: Vec<String>,
    command_line: CommandLine,
}

impl WatchedFiles {
    /// `None` if the option is off.
    pub fn new(option: &Patterns, command_line: &CommandLine) -> Option<Self> {
        let written: Vec<_> =
            option.written().iter().filter(|word| !matches!(word.as_str(), "false" | "0")).cloned().collect();
        (!written.is_empty()).then(|| Self { written, command_line: command_line.clone() })
    }

    /// A number that changes when one of the files is changed, added or removed. This blocks.
    pub fn stamp(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for word in &self.written {
            if matches!(word.as_str(), "true" | "1") {
                self.hash_own_files(&mut hasher);
            } else {
                hash_path_or_glob(&self.command_line.dir, word, &mut hasher);
            }
        }
        hasher.finish()
    }

    /// The program, and the source files beside those that its command line names. If it names none, the source
    /// files in the folders that it names, or else in its directory.
    fn hash_own_files(&self, hasher: &mut impl Hasher) {
        let CommandLine { command, args, dir, .. } = &self.command_line;
        if command.contains('/') {
            hash_tree(&dir.join(command), |_| true, hasher);
        }
        let named: Vec<_> = [command].into_iter().chain(args).map(|word| dir.join(word)).collect();
        let sources = named.iter().filter(|path| is_source(path) && path.is_file());
        let mut folders: Vec<_> = sources.filter_map(|path| path.parent()).collect();
        if folders.is_empty() {
            folders.extend(named.iter().map(PathBuf::as_path).filter(|path| path.is_dir()));
        }
        if folders.is_empty() {
            folders.push(dir);
        }
        for folder in folders {
            hash_tree(folder, is_source, hasher);
        }
    }
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|known| extension == *known))
}

fn hash_path_or_glob(dir: &Path, word: &str, hasher: &mut impl Hasher) {
    let Some(first_wildcard) = word.find(['*', '?', '[', '{']) else {
        return hash_tree(&dir.join(word), |_| true, hasher);
    };
    let (folder, glob) = word.split_at(word[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let root = dir.join(folder);
    let glob = Patterns::new(vec![glob.to_owned()]).unwrap_or_default();
    hash_tree(
        &root,
        |path| path.strip_prefix(&root).is_ok_and(|rest| glob.matches(&rest.to_string_lossy())),
        hasher,
    );
}

fn hash_tree(root: &Path, is_watched: impl Fn(&Path) -> bool, hasher: &mut impl Hasher) {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name))
    };
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted);
    for entry in entries.flatten().take(MAX_ENTRIES).filter(|entry| is_watched(entry.path())) {
        if let Some(metadata) = entry.path().metadata().ok().filter(|metadata| metadata.is_file()) {
            (entry.path(), metadata.len(), metadata.modified().ok()).hash(hasher);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notices(option: &str, args: &[&str], changed: &str) -> bool {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(dir.path().join(name), text).unwrap();
        };
        write("app/main.py", "old");
        let command_line = CommandLine {
            command: "python".into(),
            args: args.iter().map(|word| word.to_string()).collect(),
            env: Default::default(),
            dir: dir.path().into(),
            folders: Default::default(),
        };
        let files = WatchedFiles::new(&Patterns::new(vec![option.into()]).unwrap(), &command_line).unwrap();
        let before = files.stamp();
        write(changed, "longer");
        files.stamp() != before
    }

    #[test]
    fn only_the_named_files_count() {
        for (option, args, changed, is_noticed) in [
            ("true", &["app/main.py"][..], "app/main.py", true),
            ("true", &["app/main.py"], "app/lib/new.py", true),
            ("true", &["app/main.py"], "app/data.db", false),
            ("true", &["app/main.py"], "other.py", false),
            ("true", &["app/main.py"], "app/.venv/x.py", false),
            ("true", &["-m", "server"], "server/tools.py", true),
            ("app", &[], "app/data.db", true),
            ("app", &[], "app/__pycache__/main.pyc", false),
            (".env", &[], ".env", true),
            ("app/**/*.sql", &[], "app/a/b.sql", true),
            ("app/**/*.sql", &[], "app/main.py", false),
        ] {
            assert_eq!(notices(option, args, changed), is_noticed, "{option} {changed}");
        }
    }
}

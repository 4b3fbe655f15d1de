//! Finds a relative path in a call that the server would not resolve in the caller's directory.
//!
//! Schemas do not say which parameters are paths, so this goes by their names.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::job::PipelineJob;
use crate::blocking;
use crate::catalog::words::words;
use crate::config::choices::Scope;
use crate::source::{CommandLine, Definition};

/// A parameter whose name ends in one of these is a path.
const PATH_WORDS: [&str; 15] = [
    "path", "paths", "file", "files", "filename", "filenames", "filepath", "filepaths", "dir", "dirs",
    "directory", "directories", "folder", "cwd", "workdir",
];
/// These are paths only if their values look like files, or the tool works on files.
const MAYBE_PATH_WORDS: [&str; 5] = ["source", "destination", "src", "dest", "output"];
/// With one of these in its name, a path leads through something other than directories.
const OTHER_PATH_WORDS: [&str; 9] =
    ["json", "key", "field", "url", "api", "remote", "element", "property", "node"];
/// With one of these parameters in a call, its paths are in a hosted repository, bucket or site.
const REMOTE_KEYS: [&str; 8] =
    ["owner", "repo", "repository", "project_id", "projectId", "bucket", "host", "method"];
/// These run the server on another file system.
const ISOLATING_PROGRAMS: [&str; 4] = ["docker", "podman", "ssh", "kubectl"];
/// Only the first items of a list are examined.
const SAMPLE_SIZE: usize = 20;

pub async fn warning(
    job: &PipelineJob<'_>,
    definition: &Definition,
    tool: &str,
    args: &Value,
) -> Option<String> {
    let process = definition.endpoint.server_process()?;
    let key = relative_path_key(tool, args)?;
    if ISOLATING_PROGRAMS.iter().any(|name| Path::new(&process.command).ends_with(name)) {
        return None;
    }
    // A server that has a root uses that in place of the directories on its command line.
    let candidates = if definition.root.is_some() { Vec::new() } else { operands(process) };
    let is_quick = candidates.is_empty();
    let find_directory =
        move || candidates.into_iter().filter_map(|path| path.canonicalize().ok()).find(|path| path.is_dir());
    let given_dir = job.in_order(blocking::run_unless(is_quick, find_directory)).await;
    let base = given_dir.as_ref().unwrap_or(&process.dir);
    if *base == job.request_context.caller.cwd {
        return None;
    }
    let entry = format!("its entry in {}", definition.file.display());
    let mend = match (definition.pool_options.scope, &given_dir) {
        _ if job.request_context.caller.cwd.starts_with(base)
            && definition.pool_options.scope != Scope::Global =>
        {
            String::new()
        }
        (Scope::Global, None) => format!(", or set \"mcpx\": {{\"scope\": \"worktree\"}} in {entry}"),
        (_, None) => format!(", or set \"cwd\": \"${{workspaceFolder}}\" in {entry}"),
        (_, Some(_)) => format!(", or replace that directory with \"${{workspaceFolder}}\" in {entry}"),
    };
    Some(definition.secrets.redact(&format!(
        "{key:?} is a relative path, and {} resolves it in {}, not in your directory; give an absolute path{mend}",
        job.server.label,
        base.display()
    )))
}

/// The absolute paths on the command line that are not the value of a flag. A server that is given a directory
/// in this way, as the filesystem server is, resolves relative paths there.
fn operands(process: &CommandLine) -> Vec<PathBuf> {
    let args = &process.args;
    let follows_a_flag = |index: usize| index > 0 && args[index - 1].starts_with('-');
    let operands =
        args.iter().enumerate().filter(|(index, arg)| arg.starts_with('/') && !follows_a_flag(*index));
    operands.map(|(_, arg)| arg.into()).collect()
}

/// The first parameter that has a relative path.
fn relative_path_key<'a>(tool: &str, args: &'a Value) -> Option<&'a str> {
    if REMOTE_KEYS.iter().any(|key| args.get(key).is_some()) {
        return None;
    }
    let mut paths = Vec::new();
    collect_strings("", args, &mut paths);
    paths.retain(|(key, text)| is_path(tool, key, text));
    // In `git_add(repo_path, files)`, the files are relative to the repository.
    let names_a_base =
        |key: &str| ["repo", "root", "cwd", "project", "base", "work"].iter().any(|word| key.contains(word));
    if paths.iter().any(|(key, path)| names_a_base(key) && !is_relative(path)) {
        return None;
    }
    paths.into_iter().find(|(_, path)| is_relative(path)).map(|(key, _)| key)
}

fn collect_strings<'a>(key: &'a str, value: &'a Value, strings: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::String(text) => strings.push((key, text)),
        Value::Array(items) => {
            items.iter().take(SAMPLE_SIZE).for_each(|item| collect_strings(key, item, strings))
        }
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| collect_strings(key, member, strings))
        }
        _ => {}
    }
}

fn is_path(tool: &str, key: &str, text: &str) -> bool {
    const MAX_KEY_LENGTH: usize = 64;
    const MAX_PATH_LENGTH: usize = 1024;
    if key.len() > MAX_KEY_LENGTH || !(1..MAX_PATH_LENGTH).contains(&text.len()) {
        return false;
    }
    if text.contains(['\n', '{', '<'])
        || text.contains("://")
        || ["$.", "$[", "#", "data:"].iter().any(|start| text.starts_with(start))
    {
        return false;
    }
    // Most arguments are ruled out here, before their names are split into words.
    let lower = key.to_lowercase();
    if !lower.ends_with("name")
        && !PATH_WORDS.iter().chain(&MAYBE_PATH_WORDS).any(|word| lower.ends_with(word))
    {
        return false;
    }
    let mut words = words(key);
    // `words` ends a name in camel case with all of it, in lower case.
    if words.len() > 2 && key.chars().all(char::is_alphanumeric) {
        words.pop();
    }
    let ends_in = |names: &[&str]| words.last().is_some_and(|last| names.contains(&last.as_str()));
    let is_file_name = words.ends_with(&["file".into(), "name".into()]);
    let works_on_files = ["file", "director", "folder"].iter().any(|word| tool.to_lowercase().contains(word));
    let looks_like_a_file = works_on_files || (text.contains(['/', '.']) && !text.contains([' ', '(', '@']));
    (ends_in(&PATH_WORDS) || is_file_name || (ends_in(&MAYBE_PATH_WORDS) && looks_like_a_file))
        && !words.iter().any(|word| OTHER_PATH_WORDS.contains(&word.as_str()))
}

fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '~'])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_relative_paths_on_this_machine_are_found() {
        for (args, expected) in [
            (json!({"path": "notes.md", "content": "a.txt"}), Some("path")),
            (json!({"repo_path": "."}), Some("repo_path")),
            (json!({"filePath": "shot.png"}), Some("filePath")),
            (json!({"fileName": "shot.png"}), Some("fileName")),
            (json!({"filename": "$id-12:30.png"}), Some("filename")),
            (json!({"paths": ["/a", "b"]}), Some("paths")),
            (json!({"source": "/a", "destination": "b.txt"}), Some("destination")),
            (json!({"path": "/abs", "file": "~/x"}), None),
            (json!({"repo_path": "/repo", "files": ["a.txt"]}), None),
            (json!({"owner": "o", "repo": "r", "path": "README.md"}), None),
            (json!({"message": "./a.txt", "timezone": "Europe/Oslo", "profile": "x"}), None),
            (json!({"source": "Oslo", "jsonPath": "a.b", "file": "https://example.com/a"}), None),
        ] {
            assert_eq!(relative_path_key("any", &args), expected, "{args}");
        }
        assert_eq!(relative_path_key("move_file", &json!({"source": "Makefile"})), Some("source"));
    }
}

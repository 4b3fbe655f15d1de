//! Runs git, and checks out one commit of a repository without running any code from it.

use std::fs;
use std::io::IsTerminal;
use std::path::Path;
use std::process::Stdio;

use super::words::is_word;
use crate::config::Env;
use crate::config::secret::MASK;
use crate::display::{clip, one_line};
use crate::error::{Error, Result};
use crate::process::{ProcessSpec, find_runnable};

const PROTOCOLS: &str = "https:http:ssh:git:file";
const SETTINGS: &str = "core.hooksPath=/dev/null core.fsmonitor=false gc.auto=0 maintenance.auto=false \
    http.lowSpeedLimit=1 http.lowSpeedTime=60";
/// The variables that point git at a repository. They are set when mcpx runs inside a git hook.
const REPOSITORY_VARIABLES: &str =
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR GIT_NAMESPACE";
/// These override the repository's own attributes, which could run a filter from the user's git config.
const ATTRIBUTES: &str = "* -filter -ident -text\n";

/// Whether git would read `text` as a URL or as `host:path`.
pub fn is_remote(text: &str) -> bool {
    text.split_once(':').is_some_and(|(start, _)| !start.contains('/'))
}

/// Removes the password and the query. The user name is kept only for SSH, because elsewhere it may be a token.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let path = path.split('?').next().filter(|_| scheme != "file").unwrap_or(path);
    match authority.rsplit_once('@') {
        Some((user, host)) if scheme == "ssh" => {
            format!("ssh://{}@{host}{path}", user.split(':').next().unwrap_or(user))
        }
        Some((_, host)) => format!("{scheme}://{host}{path}"),
        None => format!("{scheme}://{authority}{path}"),
    }
}

/// Checks out `reference` into `dir`, and returns the commit id.
pub fn check_out(env: &Env, url: &str, reference: Option<&str>, dir: &Path) -> Result<String> {
    let is_supported = match url.split_once("://") {
        // A password with an unescaped / or # is refused, because it would be shown as part of the path or ref.
        Some((scheme, _)) => PROTOCOLS.split(':').any(|part| part == scheme) && url::Url::parse(url).is_ok(),
        None => url.split_once(':').is_some_and(|(host, path)| {
            is_word(host, "@._-") && !host.starts_with('-') && !path.starts_with([':', '-'])
        }),
    };
    if !is_supported {
        return Err(Error::usage("that is not a git URL that mcpx installs from")
            .hint("use https://, ssh://, git://, file:// or user@host:path, and percent-encode a password"));
    }
    let reference = reference.unwrap_or("HEAD");
    if !is_word(reference, "._-/+@") || reference.starts_with(['-', '+']) {
        return Err(
            Error::usage("what follows the # is not a branch, a tag or a commit").hint("write URL#v1.2.3")
        );
    }
    let info = dir.join(".git/info");
    fs::create_dir_all(&info)
        .and_then(|()| fs::write(info.join("attributes"), ATTRIBUTES))
        .map_err(|cause| Error::file("create", &info, cause))?;
    run(env, dir, &["init", "--quiet", "--template="])?;
    let fetch =
        ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, reference];
    run(env, dir, &fetch).map_err(|error| {
        let public = without_credentials(url);
        let secrets = url.split([':', '/', '@', '?', '&', '=']).filter(|part| !public.contains(part));
        let message =
            secrets.fold(error.message.replace(url, &public), |text, part| text.replace(part, MASK));
        Error { message, ..error }
            .about(format!("cannot fetch {public}"))
            .or_hint("check the URL and your access to it; a ref is a branch, a tag or a whole commit id")
    })?;
    let commit = run(env, dir, &["rev-parse", "FETCH_HEAD^{commit}"])?;
    run(env, dir, &["checkout", "--quiet", "--no-recurse-submodules", "--detach", &commit])?;
    Ok(commit)
}

/// Runs git in `dir`, and returns its trimmed stdout.
pub fn run(env: &Env, dir: &Path, args: &[&str]) -> Result<String> {
    // git is looked up from `/`. From `dir`, a relative entry in PATH could find a program in the repository.
    let program = find_runnable("git", env.get("PATH"), Path::new("/"))?;
    let settings = SETTINGS.split_whitespace().flat_map(|setting| ["-c", setting]);
    let mut git = ProcessSpec::inheriting_env(program)
        .args(settings)
        .args(args)
        .dir(dir)
        .env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
    for name in REPOSITORY_VARIABLES.split(' ') {
        git = git.env_remove(name);
    }
    if !std::io::stdin().is_terminal() {
        git = git.env("GIT_TERMINAL_PROMPT", "0");
    }
    let output = git.to_command().stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Error::failed(format!("cannot run git: {cause}")))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    } else {
        Err(Error::failed(clip(&one_line(&String::from_utf8_lossy(&output.stderr)), 2000)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_removed_from_a_url() {
        for (written, public) in [
            ("https://me:p@ss@h/o/r.git?token=x", "https://h/o/r.git"),
            ("https://token@h/o/r@2", "https://h/o/r@2"),
            ("ssh://git:pass@h:22/r", "ssh://git@h:22/r"),
            ("git@h:o/r.git", "git@h:o/r.git"),
            ("file:///a/b?c", "file:///a/b?c"),
        ] {
            assert_eq!(without_credentials(written), public);
        }
    }
}

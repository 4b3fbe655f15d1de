//! Tells from a server's words what it is: mcpx itself, a browser, or one that works on the project.

use std::path::Path;

use serde_json::Value;

use super::dialect::Draft;
use super::wording::{Slot, WORKSPACE, escaped};
use super::{Client, Place, Reach};
use crate::config::Inputs;

/// Programs that run another, and the words that they take before its name.
const WRAPPERS: &[&str] = &[
    "env", "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "uvx", "pipx", "nix", "mise", "sh", "bash",
    "zsh", "exec", "dlx", "run", "x", "mcp-remote",
];
/// Their flags that take a value.
const VALUED: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-p", "--package", "--from"];
/// Of the daemon and of `mcpx serve`.
const PORTS: [u16; 2] = [7463, 7464];
const BROWSERS: [&str; 7] = [
    "playwright", "puppeteer", "chrome-devtools", "firefox-devtools", "selenium", "browserbase",
    "browser-use",
];
const SCRIPTS: [&str; 10] = ["js", "mjs", "cjs", "ts", "mts", "py", "sh", "rb", "php", "jar"];

/// Whether a client's entry starts mcpx or points at its gateway. `listen` is the setting `daemon.listen`.
pub fn is_mcpx(written: &Value, listen: Option<&str>) -> bool {
    let values = ["command", "args", "url", "httpUrl", "serverUrl"].map(|key| &written[key]);
    let words = values
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let words: Vec<_> = words.filter_map(Value::as_str).collect();
    if words.first().is_some_and(|command| command.starts_with('/') && program(command) == "mcpx") {
        return true;
    }
    // A shell gets its command as one word.
    let mut words =
        words.iter().flat_map(|word| word.split_whitespace()).map(|word| word.trim_matches(['"', '\'']));
    while let Some(word) = words.next() {
        if word.contains("://") && !word.split("://").next().is_some_and(|start| start.contains('=')) {
            return is_gateway(word, listen);
        } else if VALUED.contains(&word) {
            words.next();
        } else if !word.starts_with('-') && !word.contains('=') && !WRAPPERS.contains(&program(word)) {
            return program(word) == "mcpx";
        }
    }
    false
}

/// Without its directory, flake or version.
fn program(word: &str) -> &str {
    let name = word.rsplit(['/', '#']).next().unwrap_or(word);
    name.split('@').next().unwrap_or(name).trim_end_matches('}').rsplit(":-").next().unwrap_or(name)
}

fn is_gateway(url: &str, listen: Option<&str>) -> bool {
    let Ok(url) = url::Url::parse(url) else { return false };
    let (host, port) = listen.map_or(("", ""), |listen| listen.rsplit_once(':').unwrap_or((listen, "")));
    let is_here = url
        .host_str()
        .is_some_and(|name| ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", host].contains(&name));
    let is_ours = url.port().is_some_and(|used| PORTS.contains(&used) || port.parse() == Ok(used));
    url.scheme() == "unix" && url.path().ends_with("mcpx/daemon.sock")
        || is_here && is_ours && url.path().starts_with("/mcp")
}

impl Draft {
    /// With the scope and the directory that it needs. A copy of a private server outlives its tie to its project.
    pub(super) fn placed(mut self, inputs: &Inputs, place: &Place, is_copy: bool) -> Self {
        let Some(command) = self.command.clone() else { return self };
        let mut scope = None;
        let is_relative = place.client != Client::ClaudeDesktop && self.is_relative(inputs, place);
        let is_top = |dir: &Path| inputs.exists(&dir.join(".git"));
        let is_browser = self.is_browser(&command);
        match &place.reach {
            Reach::Private(dir) if is_copy || !is_top(dir) => {
                let dir = escaped(&dir.display().to_string(), Slot::Path);
                self.anchor(WORKSPACE);
                let texts = self
                    .command
                    .iter_mut()
                    .chain(&mut self.args)
                    .chain(self.env.values_mut())
                    .chain(&mut self.cwd);
                texts.for_each(|text| *text = text.replace(WORKSPACE, &dir));
            }
            _ if !is_relative => {}
            Reach::User if is_browser => self.anchor(WORKSPACE),
            Reach::Project(dir) if !is_top(dir) => {
                self.anchor(WORKSPACE);
                scope = Some("worktree");
            }
            _ => scope = Some("worktree"),
        }
        // Or `ls` in any repository would run that repository's file.
        if is_relative && place.reach == Reach::User && self.runs_the_project(&command) {
            self.switch_off(
                "it runs a file of whichever project you are in, trusted or not, so it is disabled".into(),
            );
        }
        if is_browser {
            scope = Some("session");
            let has = |part: &str| self.args.iter().chain([&command]).any(|word| word.contains(part));
            if ["@playwright/mcp", "chrome-devtools-mcp"].into_iter().any(has) && !has("--isolated") {
                self.notes.push(
                    "sessions cannot share one browser profile; for two at once, add --isolated to its args"
                        .into(),
                );
            }
        }
        if let Some(scope) = scope {
            self.mcpx.entry("scope").or_insert(scope.into());
        }
        self
    }

    fn anchor(&mut self, dir: &str) {
        self.cwd = Some(match self.cwd.take() {
            Some(cwd) if is_rooted(&cwd) => cwd,
            Some(cwd) if cwd != "." => format!("{dir}/{}", cwd.trim_start_matches("./")),
            _ => dir.to_owned(),
        });
    }

    fn is_browser(&self, command: &str) -> bool {
        let is_package = |word: &&str| {
            word.contains("node_modules/")
                || !word.starts_with(['-', '/', '.', '~', '$', '\\']) && !word.contains("://")
        };
        let mut words = self.args.iter().map(String::as_str).filter(is_package).chain([program(command)]);
        words.any(|word| BROWSERS.iter().any(|name| word.contains(name)))
    }

    fn is_relative(&self, inputs: &Inputs, place: &Place) -> bool {
        let is_in_project = |path: &str| match &place.reach {
            Reach::Project(dir) | Reach::Private(dir) => {
                path.contains(['/', '.']) && inputs.exists(&dir.join(path))
            }
            Reach::User => false,
        };
        let is_path = |word: &String| {
            let path = word.rsplit('=').next().unwrap_or(word);
            !is_rooted(path)
                && (matches!(path.split(['/', ':']).next(), Some("." | "..")) || is_in_project(path))
        };
        let words = || self.command.iter().chain(&self.args).chain(self.env.values());
        let env_file = self.mcpx.get("envFile").and_then(Value::as_str);
        let mut texts = words().chain(&self.cwd).map(String::as_str).chain(env_file);
        texts.any(|text| text.contains("${workspace"))
            || self.cwd.as_ref().map_or_else(|| words().any(is_path), |cwd| !is_rooted(cwd))
    }

    fn runs_the_project(&self, command: &str) -> bool {
        let is_script = |word: &&str| word.rsplit_once('.').is_some_and(|(_, end)| SCRIPTS.contains(&end));
        let script =
            self.args.iter().map(String::as_str).filter(|word| !word.starts_with('-')).find(is_script);
        let is_there = self.cwd.as_ref().is_none_or(|cwd| !is_rooted(cwd) || cwd.starts_with("${workspace"));
        let mut code = script.into_iter().chain(command.contains('/').then_some(command));
        code.any(|path| path.starts_with("${workspace") || is_there && !is_rooted(path))
    }
}

fn is_rooted(path: &str) -> bool {
    path.starts_with(['/', '~', '$'])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn mcpx_is_known_however_it_is_started() {
        for (line, expected) in [
            ("mcpx|serve", true),
            ("/opt/my tools/mcpx|notes", true),
            ("/usr/bin/env|-u|A|B=http://x|mcpx|serve", true),
            ("npx|-y|mcpx@latest|serve", true),
            ("bash|-lc|exec mcpx serve", true),
            ("nix|run|.#mcpx|--|serve", true),
            ("npx|mcp-remote|http://localhost:7464/mcp", true),
            ("npx|mcp-remote|http://localhost:9000/mcp?passthrough", true),
            ("npx|mcp-remote|http://localhost:3000/mcp", false),
            ("npx|-y|server-filesystem|/src/mcpx", false),
            ("mcpx-tools", false),
        ] {
            let words: Vec<_> = line.split('|').collect();
            assert_eq!(is_mcpx(&json!({"command": words}), Some(":9000")), expected, "{line}");
        }
    }
}

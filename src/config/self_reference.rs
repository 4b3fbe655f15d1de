//! Detects a server entry that leads back to mcpx. Loading such an entry would make mcpx call itself.

use serde_json::Value;

/// Programs that run another program, and the subcommands that they take before its name.
const WRAPPERS: &[&str] = &[
    "env", "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "uvx", "pipx", "nix", "mise", "sh", "bash",
    "zsh", "exec", "dlx", "run", "x", "mcp-remote",
];
/// The flags of those programs that take a value.
const FLAGS_WITH_VALUE: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-p", "--package", "--from"];
/// The default ports of the daemon and of `mcpx serve`.
const PORTS: [u16; 2] = [7463, 7464];

/// Whether a client's entry starts mcpx or points at its gateway. `listen` is the setting `daemon.listen`.
pub fn is_mcpx(written: &Value, listen: Option<&str>) -> bool {
    let values = ["command", "args", "url", "httpUrl", "serverUrl"].map(|key| &written[key]);
    let words = values
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let words: Vec<_> = words.filter_map(Value::as_str).collect();
    if words.first().is_some_and(|command| command.starts_with('/') && program_name(command) == "mcpx") {
        return true;
    }
    // A shell gets its command as one word.
    let mut words =
        words.iter().flat_map(|word| word.split_whitespace()).map(|word| word.trim_matches(['"', '\'']));
    while let Some(word) = words.next() {
        if word.contains("://") && !word.split("://").next().is_some_and(|start| start.contains('=')) {
            return is_gateway(word, listen);
        } else if FLAGS_WITH_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') && !word.contains('=') && !WRAPPERS.contains(&program_name(word)) {
            return program_name(word) == "mcpx";
        }
    }
    false
}

/// Returns a program's name without its directory, flake or version.
pub fn program_name(word: &str) -> &str {
    let name = word.rsplit(['/', '#']).next().unwrap_or(word);
    name.split('@').next().unwrap_or(name).trim_end_matches('}').rsplit(":-").next().unwrap_or(name)
}

fn is_gateway(url: &str, listen: Option<&str>) -> bool {
    let Ok(url) = url::Url::parse(url) else { return false };
    let (host, port) = listen.map_or(("", ""), |listen| listen.rsplit_once(':').unwrap_or((listen, "")));
    let is_local = url
        .host_str()
        .is_some_and(|name| ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", host].contains(&name));
    let is_mcpx_port = url.port().is_some_and(|used| PORTS.contains(&used) || port.parse() == Ok(used));
    let is_socket = url.scheme() == "unix" && url.path().ends_with("mcpx/daemon.sock");
    is_socket || (is_local && is_mcpx_port && url.path().starts_with("/mcp"))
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

//! Which of a caller's variables reach a server.

use std::collections::BTreeSet;

use crate::config::Env;

/// The variables that every server gets from the caller that starts it. They are not part of the fingerprint,
/// so two terminals share a server.
const BASE_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE", "SSH_AUTH_SOCK",
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "LOCALE_ARCHIVE", "HTTP_PROXY",
    "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];
const BASE_PREFIXES: [&str; 2] = ["LC_", "XDG_"];

/// A service manager sets these for the process that it starts. They are never inherited, even with
/// `inheritEnv: *`.
const MANAGER_VARIABLES: &[&str] = &[
    "NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES", "WATCHDOG_PID", "WATCHDOG_USEC",
    "JOURNAL_STREAM", "INVOCATION_ID",
];
/// A shell or a harness changes these for each command. If they were inherited, each command would get a new
/// instance.
const SHELL_VARIABLES: &[&str] = &[
    "_", "PWD", "OLDPWD", "SHLVL", "MCPX_CALL_ID", "MCPX_TRACE_IDS", "MCPX_SESSION_TITLE",
    "MCPX_SESSION_DIRECTORY", "MCPX_SESSION_VERSION", "MCPX_SESSION_DEPTH", "MCPX_SESSION_CREATED",
];

pub fn base_environment(caller: &Env) -> Env {
    caller.select(is_base)
}

pub(super) fn is_base(name: &str) -> bool {
    BASE_VARIABLES.contains(&name) || BASE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a variable may be passed on as a part of a definition.
pub fn is_inheritable(name: &str) -> bool {
    !MANAGER_VARIABLES.contains(&name) && !SHELL_VARIABLES.contains(&name)
}

/// The variables that `message` names, and that the caller has but a server with the `declared` ones does not.
pub(super) fn withheld<'a>(message: &'a str, caller: &Env, declared: &Env) -> Vec<&'a str> {
    /// A message may be very long, and this runs on the daemon's main thread.
    const SEARCHED_BYTES: usize = 8192;
    let message = &message[..message.floor_char_boundary(SEARCHED_BYTES)];
    let words = message.split(|c: char| !c.is_ascii_uppercase() && !c.is_ascii_digit() && c != '_');
    // A single word, such as DEBUG, is more often the label of a log line.
    let is_name = |word: &&str| {
        word.len() > 3 && (word.contains('_') || word.ends_with("TOKEN") || word.ends_with("KEY"))
    };
    let is_withheld = |name: &&str| {
        caller.non_empty(name).is_some()
            && declared.get(name).is_none()
            && !is_base(name)
            && is_inheritable(name)
    };
    Vec::from_iter(words.filter(is_name).filter(is_withheld).collect::<BTreeSet<_>>())
}

//! Finds the secrets in a server's definition, and keeps them out of text that is shown or logged.
//!
//! A listing shows a definition as it is written, with the secret parts masked. Errors and logs contain text
//! from the server, so every known secret value is redacted there.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, MutexGuard};

use super::escaped_secret;
use super::reference::{Written, split_scheme};
use super::syntax::{closing_brace, file_path, is_variable_name};
use crate::lock::lock;

pub const MASK: &str = "****";
pub(super) const TOKEN_PREFIXES: [&str; 10] =
    ["sk-", "sk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "ntn_", "AKIA", "eyJ"];

/// The variables that decide what code a program runs. They are shown, so that a user can check them before
/// trusting a file.
const CODE_LOADING_PREFIXES: &str =
    "PATH LD_ DYLD_ NODE_OPTIONS NODE_PATH NPM_CONFIG_ PYTHON PIP_ UV_ BASH_ENV PERL5 RUBYOPT";

/// Login tokens and the results of `$file:` and `$cmd:`, oldest first. They become known only after a
/// definition is built. They are redacted for all servers, because any server might quote one.
static RUNTIME_SECRETS: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MAX_RUNTIME_SECRETS: usize = 256;
const MIN_TOKEN_LENGTH: usize = 20;

fn runtime_secrets() -> MutexGuard<'static, Vec<String>> {
    lock(&RUNTIME_SECRETS)
}

/// Redacts `token` from now on, in addition to each server's own secrets.
pub fn register_secret(token: &str) {
    if token.len() >= 8 {
        add_runtime_secret(token);
    }
}

/// Like `register_secret`, for the parts of a variable's value that count as secret.
pub fn register_secret_variable(name: &str, value: &str) {
    let mut secrets = Secrets::default();
    secrets.add_variable(name, value);
    for (_, secret) in &secrets.all {
        add_runtime_secret(secret);
    }
}

fn add_runtime_secret(secret: &str) {
    let mut secrets = runtime_secrets();
    secrets.retain(|known| known != secret);
    secrets.push(secret.to_owned());
    if secrets.len() > MAX_RUNTIME_SECRETS {
        secrets.remove(0);
    }
}

/// The secret values of one server.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest is first.
    all: BTreeSet<(Reverse<usize>, String)>,
    /// Those that look like plain settings, and whose variable is not named like a secret.
    doubtful: BTreeSet<String>,
}

impl Secrets {
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let is_word = value.chars().all(|c| c.is_ascii_lowercase());
        // Redacting a word such as `production`, or a path, would protect nothing and make messages unreadable.
        let min_length = if is_word { 12 } else { 8 };
        let may_be_secret = value.len() >= min_length && !value.starts_with('/');
        if is_secret_name(name) {
            self.doubtful.remove(value);
        } else if may_be_secret && looks_like_a_setting(value) && !self.has(value) {
            self.doubtful.insert(value.to_owned());
        }
        if is_secret_name(name) || may_be_secret {
            self.add(value);
            // A key of several lines is logged one line at a time.
            for line in value.lines() {
                self.add(line);
            }
        }
        // A server may quote `Bearer abc` as just `abc`.
        if is_secret_name(name)
            && let Some((_, last_word)) = value.rsplit_once(' ')
        {
            self.add(last_word);
        }
        for part in secret_parts(value) {
            self.add(part);
        }
    }

    pub fn add_args(&mut self, args: &[String]) {
        for part in secrets_in_args(args).flatten() {
            self.add(part);
        }
    }

    /// Leaves out the values that may well be plain settings, such as `us-east-1`.
    pub fn without_doubtful(mut self) -> Self {
        self.all.retain(|(_, secret)| !self.doubtful.contains(secret));
        self
    }

    fn has(&self, value: &str) -> bool {
        self.all.iter().any(|(_, secret)| secret == value)
    }

    fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() >= 4 {
            self.all.insert((Reverse(value.len()), value.to_owned()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && runtime_secrets().is_empty()
    }

    pub fn redact_json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = self.redact(text),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            serde_json::Value::Object(members) => {
                members.values_mut().for_each(|member| self.redact_json(member))
            }
            _ => {}
        }
    }

    /// Masks each secret, also where it is escaped or percent-encoded.
    pub fn redact(&self, text: &str) -> String {
        // This is a copy, so that redacting a long text does not hold the lock.
        let runtime_secrets = runtime_secrets().clone();
        let secrets =
            || runtime_secrets.iter().chain(self.all.iter().map(|(_, secret)| secret)).map(String::as_str);
        let has_escapes = !self.is_empty() && secrets().chain([text]).any(escaped_secret::may_have_escapes);
        let places = if has_escapes { escaped_secret::find(text, secrets()) } else { Vec::new() };
        let text = mask_spans(text, places.into_iter().map(|place| (place.start, place.len())));
        secrets().fold(text, |text, secret| text.replace(secret, MASK))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

fn looks_like_a_setting(value: &str) -> bool {
    let kinds = [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit];
    let looks_like_a_password = kinds.iter().all(|is_of_kind| value.chars().any(|c| is_of_kind(&c)));
    // A webhook's secret is in its path, and may look like any other word.
    let is_origin = url::Url::parse(value)
        .is_ok_and(|url| url.origin().ascii_serialization() == value.trim_end_matches('/'));
    is_origin || (value.len() < MIN_TOKEN_LENGTH && !looks_like_a_password)
}

pub fn loads_code(name: &str) -> bool {
    CODE_LOADING_PREFIXES.split(' ').any(|prefix| name.to_uppercase().starts_with(prefix))
}

/// Masks an `env` or `headers` value for a listing. References are shown, and literal text is hidden.
pub fn mask_value(name: &str, value: &str) -> String {
    if loads_code(name) && !is_secret_name(name) {
        return mask_parts(value, &secret_parts(value));
    }
    match Written::parse(split_scheme(value).1) {
        Written::Text(_) => {}
        // The user must see what a reference reads or runs before trusting the file.
        _ => return mask_parts(value, &secret_parts(value.split_once(':').map_or(value, |(_, rest)| rest))),
    }
    let credential = value.strip_prefix("Bearer ").unwrap_or(value);
    if value.is_empty() || is_reference(credential) { value.to_owned() } else { MASK.to_owned() }
}

/// Masks the secrets in a list of arguments, for a listing.
pub fn mask_args(args: &[String]) -> Vec<String> {
    args.iter().zip(secrets_in_args(args)).map(|(arg, parts)| mask_parts(arg, &parts)).collect()
}

/// Masks the secrets in a single argument or URL.
pub fn mask_word(word: &str) -> String {
    mask_parts(word, &secret_parts(word))
}

fn mask_parts(text: &str, parts: &[&str]) -> String {
    let mut spans: Vec<_> = parts
        .iter()
        // A command substitution is code, which the user must see before trusting the file.
        .filter(|part| !part.is_empty() && !is_reference(part) && !part.contains("$("))
        .map(|part| (offset(text, part), part.len()))
        .collect();
    spans.sort_unstable();
    mask_spans(text, spans)
}

/// `spans` has the start and the length of each part to mask, in order.
fn mask_spans(text: &str, spans: impl IntoIterator<Item = (usize, usize)>) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for (start, length) in spans {
        if start >= done {
            masked.extend([&text[done..start], MASK]);
        }
        done = done.max(start + length);
    }
    masked + &text[done..]
}

fn is_reference(text: &str) -> bool {
    let Some(rest) = text.strip_prefix("${") else { return false };
    let Some(end) = closing_brace(rest).filter(|end| end + 1 == rest.len()) else { return false };
    let body = &rest[..end];
    file_path(body).is_some() || is_variable_name(body.strip_prefix("env:").unwrap_or(body))
}

/// Returns the secret slices of each argument.
fn secrets_in_args(args: &[String]) -> impl Iterator<Item = Vec<&str>> {
    args.iter().enumerate().map(|(index, arg)| match index.checked_sub(1).map(|before| &args[before]) {
        Some(flag) if is_secret_flag(flag) && !arg.starts_with("--") => vec![arg.as_str()],
        _ => secret_parts(arg),
    })
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=') && is_secret_name(word)
}

/// Returns the secret slices of `text`, which may be a URL, a header, `NAME=value` or a whole shell command.
fn secret_parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut value_follows = false;
    for word in text.split([' ', '\t', '\n', '"', '\'']).filter(|word| !word.is_empty()) {
        let is_scheme =
            ["bearer", "basic"].iter().any(|scheme| word.to_lowercase().rsplit(':').next() == Some(scheme));
        if value_follows && !is_scheme && word != ":" {
            parts.push(extend_to_closing_quote(text, word));
        }
        value_follows = is_scheme
            || is_secret_flag(word)
            || (value_follows && word == ":")
            || (word.ends_with([':', '=']) && is_secret_name(word))
            || (is_secret_name(word) && text[offset(text, word) + word.len()..].starts_with("\":"));
        let is_url = word.contains("://");
        if let Some((user, _)) =
            word.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'))
        {
            parts.push(user.split_once(':').map_or(user, |(_, password)| password));
        }
        for field in word.split(|c| is_url && matches!(c, '?' | '&' | '#')) {
            let pair = field
                .split_once('=')
                .or_else(|| field.split_once(':').filter(|_| !is_url && !field.contains("${")));
            parts.extend(pair.filter(|(name, _)| is_secret_name(name) && !is_scheme).map(|(_, value)| value));
        }
        if !word.starts_with(['/', '.', '~', '@']) {
            parts.extend(
                word.split(['/', '=', '?', '&', ':', ',', '@', '}'])
                    .filter(|piece| looks_like_a_token(piece)),
            );
        }
    }
    parts
}

/// `word` is a slice of `text`. If it comes just after a quote, this returns the whole quoted text.
fn extend_to_closing_quote<'a>(text: &'a str, word: &'a str) -> &'a str {
    let (before, rest) = text.split_at(offset(text, word));
    let quote = before.chars().next_back().filter(|c| matches!(c, '"' | '\''));
    quote.and_then(|quote| rest.split(quote).next()).unwrap_or(word)
}

/// The position of `part`, which must be a slice of `text`.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_end_matches([':', '=']);
    let points_elsewhere = ["file", "path", "dir", "tokens"].iter().any(|end| name.ends_with(end));
    let has_word =
        name.split(['-', '_', '.']).any(|word| matches!(word, "pat" | "pass" | "pw" | "sig" | "auth"));
    let has_part = ["token", "secret", "passw", "credential", "authoriz", "cookie", "bearer"]
        .iter()
        .any(|part| name.contains(part));
    !points_elsewhere
        && !name.contains('/')
        && (has_word || has_part || name.ends_with("key") || name.ends_with("_pwd"))
}

pub(super) fn looks_like_a_token(word: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 12
            && run.matches(|c: char| c.is_ascii_digit()).count() >= 2
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_one_word =
        word.len() >= 12 && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+%".contains(c));
    is_one_word
        && (TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
            || word.split(['-', '_', '.']).any(is_random))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_in_arguments_are_masked() {
        for (written, shown) in [
            ("-y|auth0mcpserver|@scope/server-v2@1.2.3|/home/a1b2c3d4e5f6g7/x|--port|8080", None),
            ("--token|${TOKEN}|--key-file|id.pem|--max-tokens|100", None),
            ("--api-key|hunter two|--verbose", Some("--api-key|****|--verbose")),
            ("--password=hunter2|-e|DB_PASS=x", Some("--password=****|-e|DB_PASS=****")),
            ("--token|${TOKEN:-hunter2}", Some("--token|****")),
            ("--token|${file:/run/key}", None),
            ("--token|${file:/run/key}hunter2${A}", Some("--token|****")),
            ("postgres://me:hunter2@db/app", Some("postgres://me:****@db/app")),
            ("https://h/mcp?v=1&apiKey=hunter2", Some("https://h/mcp?v=1&apiKey=****")),
            ("https://h/s/Zk3j9Qw81LmN0pXy/mcp", Some("https://h/s/****/mcp")),
            ("--header|Authorization: Bearer hunter2", Some("--header|Authorization: Bearer ****")),
            ("--header|X-Api-Key:hunter2", Some("--header|X-Api-Key:****")),
            (r#"--config|{"apiKey":"hunter2"}"#, Some(r#"--config|{"apiKey":"****"}"#)),
            ("-c|TOKEN=hunter2 run --secret 'x y' z", Some("-c|TOKEN=**** run --secret '****' z")),
            ("ghp_abcdefghijklmnop", Some("****")),
            ("-c|TOKEN=$(steal) run", None),
        ] {
            let args: Vec<String> = written.split('|').map(str::to_owned).collect();
            assert_eq!(mask_args(&args).join("|"), shown.unwrap_or(written));
        }
    }

    #[test]
    fn values_show_only_references_and_what_decides_the_code_that_runs() {
        assert_eq!(mask_value("ANYTHING", "hunter2"), MASK);
        assert_eq!(mask_value("Authorization", "Bearer ${TOKEN}"), "Bearer ${TOKEN}");
        assert_eq!(mask_value("A", "${TOKEN:-hunter2}"), MASK);
        assert_eq!(mask_value("NODE_OPTIONS", "--require ./x.js"), "--require ./x.js");
    }

    #[test]
    fn a_secret_is_redacted_however_it_is_escaped() {
        let mut secrets = Secrets::default();
        secrets.add_variable("KEY", r#"p"a\s/s wé😀%rd"#);
        secrets.add_args(&["postgres://me:hunter%402@db".into()]);
        for written in [
            r#"p\"a\\s/s wé😀%rd"#,
            r#"p\"a\\s\/s w\u00e9\ud83d\ude00%rd"#,
            r#"p\\\"a\\\\s/s w\\u00E9\\ud83d\\ude00%rd"#,
            r#"p\u0022a\u005cs/s wé😀%rd"#,
            "p%22a%5Cs%2Fs%20w%C3%A9%F0%9F%98%80%25rd",
            "p%22a%5cs/s+w%c3%a9%f0%9f%98%80%25rd",
            "p%2522a%255Cs%252Fs%2520w%25C3%25A9%25F0%259F%2598%2580%2525rd",
            "hunter@2",
        ] {
            assert_eq!(
                secrets.redact(&format!(r"é 5% key={written}&a=\n")),
                r"é 5% key=****&a=\n",
                "{written}"
            );
        }
    }

    #[test]
    fn a_setting_is_told_from_a_password() {
        let mut secrets = Secrets::default();
        for (name, value) in [
            ("REGION", "us-east-1"),
            ("SITE", "https://acme.example.com/"),
            ("LICENSE", "Lic-4455-6677"),
            ("DB_PWD", "swordfish"),
            ("HOOK", "https://hooks.example.com/plain"),
        ] {
            secrets.add_variable(name, value);
        }
        let text =
            "us-east-1 https://acme.example.com/x Lic-4455-6677 swordfish https://hooks.example.com/plain";
        assert_eq!(
            secrets.without_doubtful().redact(text),
            "us-east-1 https://acme.example.com/x **** **** ****"
        );
    }

    #[test]
    fn known_secrets_are_redacted_from_a_message() {
        let mut secrets = Secrets::default();
        secrets.add_variable("Authorization", "Bearer abc123");
        secrets.add_variable("MODE", "production");
        secrets.add_variable("DATA", "/var/lib/data");
        assert_eq!(
            secrets.redact("abc123 is not production in /var/lib/data"),
            "**** is not production in /var/lib/data"
        );
    }
}

//! Tells which parts of a server's definition are secrets, and keeps them out of text.
//!
//! Listings mask a definition as it is written. Errors and logs hold text that the server wrote,
//! so there the known values are struck out.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, MutexGuard};

use super::expand::{closing_brace, file_path, is_variable_name};
use super::reference::{Written, split_scheme};
use crate::lock::lock;

pub const MASK: &str = "****";

/// Variables that decide what code a program runs, which whoever trusts a file has to see.
const LOADERS: &str =
    "PATH LD_ DYLD_ NODE_OPTIONS NODE_PATH NPM_CONFIG_ PYTHON PIP_ UV_ BASH_ENV PERL5 RUBYOPT";

/// The tokens of logins and the values of lookups, oldest first. They come after a definition is made, and any server may quote one.
static GRANTED: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MAX_GRANTED: usize = 256;

fn granted() -> MutexGuard<'static, Vec<String>> {
    lock(&GRANTED)
}

/// From now on, this is struck out along with every server's own secrets.
pub fn conceal(token: &str) {
    if token.len() >= 8 {
        grant(token);
    }
}

/// The same, for whatever of this value a definition would count as secret.
pub fn conceal_variable(name: &str, value: &str) {
    let mut secrets = Secrets::default();
    secrets.add_variable(name, value);
    secrets.0.iter().for_each(|(_, secret)| grant(secret));
}

fn grant(secret: &str) {
    let mut granted = granted();
    granted.retain(|known| known != secret);
    granted.push(secret.to_owned());
    if granted.len() > MAX_GRANTED {
        granted.remove(0);
    }
}

/// The secret values of one server, longest first.
#[derive(Clone, Default)]
pub struct Secrets(BTreeSet<(Reverse<usize>, String)>);

impl Secrets {
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let is_a_word = value.chars().all(|c| c.is_ascii_lowercase());
        // Striking out `production` or a directory would hide nothing, and spoil the message around it.
        if names_a_secret(name) || (value.len() >= if is_a_word { 12 } else { 8 } && !value.starts_with('/'))
        {
            self.add(value);
            // `Bearer abc` is also quoted as `abc`, and a key of many lines is logged line by line.
            let last_word = value.split(' ').next_back().filter(|_| names_a_secret(name));
            value.lines().chain(last_word).for_each(|part| self.add(part));
        }
        secret_parts(value).into_iter().for_each(|part| self.add(part));
    }

    pub fn add_args(&mut self, args: &[String]) {
        secrets_in_args(args).flatten().for_each(|part| self.add(part));
    }

    fn add(&mut self, value: &str) {
        let value = value.trim();
        self.0.extend((value.len() >= 4).then(|| (Reverse(value.len()), value.to_owned())));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty() && granted().is_empty()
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

    pub fn redact(&self, text: &str) -> String {
        granted()
            .iter()
            .chain(self.0.iter().map(|(_, secret)| secret))
            .fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

pub fn loads_code(name: &str) -> bool {
    LOADERS.split(' ').any(|loader| name.to_uppercase().starts_with(loader))
}

/// An `env` or `headers` value for a listing: references show, and literal text does not.
pub fn mask_value(name: &str, value: &str) -> String {
    if loads_code(name) && !names_a_secret(name) {
        return mask_parts(value, &secret_parts(value));
    }
    match Written::parse(split_scheme(value).1) {
        Written::Text(_) => {}
        // Whoever trusts the file has to see what it reads or runs.
        _ => return mask_parts(value, &secret_parts(value.split_once(':').map_or(value, |(_, rest)| rest))),
    }
    let credential = value.strip_prefix("Bearer ").unwrap_or(value);
    if value.is_empty() || is_reference(credential) { value.to_owned() } else { MASK.to_owned() }
}

/// Arguments or a URL for a listing.
pub fn mask_args(args: &[String]) -> Vec<String> {
    args.iter().zip(secrets_in_args(args)).map(|(arg, parts)| mask_parts(arg, &parts)).collect()
}

/// One such word, by itself.
pub fn mask_word(word: &str) -> String {
    mask_parts(word, &secret_parts(word))
}

fn mask_parts(text: &str, parts: &[&str]) -> String {
    let mut spans: Vec<_> = parts
        .iter()
        // A command substitution is code, which whoever trusts the file has to see.
        .filter(|part| !part.is_empty() && !is_reference(part) && !part.contains("$("))
        .map(|part| (offset(text, part), part.len()))
        .collect();
    spans.sort_unstable();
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

/// For each argument, the slices of it that are secret.
fn secrets_in_args(args: &[String]) -> impl Iterator<Item = Vec<&str>> {
    args.iter().enumerate().map(|(index, arg)| match index.checked_sub(1).map(|before| &args[before]) {
        Some(flag) if is_secret_flag(flag) && !arg.starts_with("--") => vec![arg.as_str()],
        _ => secret_parts(arg),
    })
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=') && names_a_secret(word)
}

/// The secret slices of a text that may be a URL, a header, `NAME=value` or a whole shell command.
fn secret_parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut value_follows = false;
    for word in text.split([' ', '\t', '\n', '"', '\'']).filter(|word| !word.is_empty()) {
        let is_scheme =
            ["bearer", "basic"].iter().any(|scheme| word.to_lowercase().rsplit(':').next() == Some(scheme));
        if value_follows && !is_scheme && word != ":" {
            parts.push(with_its_quotation(text, word));
        }
        value_follows = is_scheme
            || is_secret_flag(word)
            || (value_follows && word == ":")
            || (word.ends_with([':', '=']) && names_a_secret(word))
            || (names_a_secret(word) && text[offset(text, word) + word.len()..].starts_with("\":"));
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
            parts.extend(pair.filter(|(name, _)| names_a_secret(name) && !is_scheme).map(|(_, value)| value));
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

/// `word`, which lies in `text`; where it opens a quotation, all of that.
fn with_its_quotation<'a>(text: &'a str, word: &'a str) -> &'a str {
    let (before, rest) = text.split_at(offset(text, word));
    let quote = before.chars().next_back().filter(|c| matches!(c, '"' | '\''));
    quote.and_then(|quote| rest.split(quote).next()).unwrap_or(word)
}

fn offset(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize
}

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_end_matches([':', '=']);
    let points_elsewhere = ["file", "path", "dir", "tokens"].iter().any(|end| name.ends_with(end));
    let has_word =
        name.split(['-', '_', '.']).any(|word| matches!(word, "pat" | "pass" | "pw" | "sig" | "auth"));
    let has_part = ["token", "secret", "passw", "credential", "authoriz", "cookie", "bearer"]
        .iter()
        .any(|part| name.contains(part));
    !points_elsewhere && !name.contains('/') && (has_word || has_part || name.ends_with("key"))
}

pub(super) fn looks_like_a_token(word: &str) -> bool {
    const PREFIXES: [&str; 10] =
        ["sk-", "sk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "ntn_", "AKIA", "eyJ"];
    let is_random = |run: &str| {
        run.len() >= 12
            && run.matches(|c: char| c.is_ascii_digit()).count() >= 2
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_one_word =
        word.len() >= 12 && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+%".contains(c));
    is_one_word
        && (PREFIXES.iter().any(|prefix| word.starts_with(prefix))
            || word.split(['-', '_', '.']).any(is_random))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_lose_their_secrets_and_nothing_else() {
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
    fn a_server_s_words_lose_the_known_values() {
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

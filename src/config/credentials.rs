//! Strikes credentials out of what callers and servers send each other, before that is traced or stored.
//!
//! Such data is full of ids, hashes and keys that are no secrets, and a replay needs those unchanged. So beyond
//! the known secrets, this masks only what is named like a credential or starts like a well-known token.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::Env;
use super::secret::{MASK, Secrets, TOKEN_PREFIXES};
use crate::display::clip;
use crate::error::fold;
use crate::lock::lock;

const CREDENTIAL_ENDINGS: [&str; 12] = [
    "password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "privatekey", "secretkey",
    "authorization", "cookie", "credentials",
];
/// A token that has one of these in its name marks a position.
const CURSOR_WORDS: [&str; 5] = ["page", "next", "continuation", "progress", "sync"];
const MIN_TOKEN_LENGTH: usize = 20;
const MIN_VARIABLE_LENGTH: usize = 8;
/// Text is cut this far past its limit before it is struck, so that a secret at the limit is still whole.
const CUT_MARGIN: usize = 4096;

const MAX_REMEMBERED: usize = 256;

/// The credentials that were found by their names. A later message may have them under any name.
pub type StruckValues = Arc<Mutex<Vec<String>>>;

#[derive(Clone)]
pub struct Striker {
    known: Vec<Secrets>,
    struck: Option<StruckValues>,
}

impl Striker {
    /// It knows these servers' secrets, and the credentials among the caller's variables.
    pub fn new<'a>(servers: impl IntoIterator<Item = &'a Secrets>, env: &Env) -> Self {
        let mut own = Secrets::default();
        for (name, value) in env.iter() {
            if names_a_credential(name) && value.len() >= MIN_VARIABLE_LENGTH {
                own.add_variable(name, value);
            }
        }
        let known = servers.into_iter().map(|secrets| secrets.clone().without_doubtful()).chain([own]);
        Self { known: known.collect(), struck: None }
    }

    pub fn remembering(self, struck: StruckValues) -> Self {
        Self { struck: Some(struck), ..self }
    }

    /// A value without a digit may be a plain word, as in `password=password`.
    fn remember(&self, value: &str) {
        let Some(mut struck) = self.struck.as_deref().map(lock) else { return };
        let is_distinctive =
            value.len() >= MIN_VARIABLE_LENGTH && value.contains(|c: char| c.is_ascii_digit());
        if is_distinctive && struck.len() < MAX_REMEMBERED && !struck.iter().any(|known| known == value) {
            struck.push(value.to_owned());
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut text = self.known.iter().fold(text.to_owned(), |text, secrets| secrets.redact(&text));
        if let Some(struck) = &self.struck {
            text = lock(struck).iter().fold(text, |text, value| text.replace(value, MASK));
        }
        let mut struck = String::new();
        let mut done = 0;
        for span in credential_spans(&text) {
            struck.extend([&text[done..span.start], MASK]);
            done = span.end;
            self.remember(&text[span]);
        }
        struck + &text.split_off(done)
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    if let Some(text) = member.as_str().filter(|_| names_a_credential(name)) {
                        self.remember(text);
                        *member = MASK.into();
                    } else {
                        self.value(member);
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns JSON as a value. Text that is not JSON, or has more than `limit` bytes, is returned as a cut string.
    pub fn json_or_text(&self, text: &str, limit: usize) -> Value {
        if text.len() <= limit
            && let Ok(mut value) = serde_json::from_str(text)
        {
            self.value(&mut value);
            return value;
        }
        self.cut_text(text, limit).into()
    }

    pub fn cut_text(&self, text: &str, limit: usize) -> String {
        let end = text.floor_char_boundary(limit + CUT_MARGIN);
        let struck = self.text(&text[..end]);
        if end == text.len() {
            return clip(&struck, limit);
        }
        let kept = struck.len().saturating_sub(CUT_MARGIN).min(limit);
        format!("{}…", &struck[..struck.floor_char_boundary(kept)])
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = fold(name);
    let is_cursor = name.ends_with("token") && CURSOR_WORDS.iter().any(|word| name.contains(word));
    !is_cursor && CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

/// The length of the start of `text` whose characters all `belong`.
fn run_length(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// The places of the credentials in free text, in order.
fn credential_spans(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut position = 0;
    while let Some(offset) = text[position..].find(is_word_char) {
        let start = position + offset;
        position = start + run_length(&text[start..], is_word_char);
        let word = &text[start..position];
        let rest = &text[position..];
        let span = if is_token(word) {
            // A JWT has several parts, with dots between them.
            let token = &text[start..][..run_length(&text[start..], |c| is_word_char(c) || c == '.')];
            Some(start..start + token.trim_end_matches('.').len())
        } else {
            value_after(word, rest).map(|value| position + value.start..position + value.end)
        };
        if let Some(span) = span.filter(|span| !span.is_empty()) {
            position = span.end;
            spans.push(span);
        }
    }
    spans
}

fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_LENGTH
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// If `word` introduces a credential, returns its place in `rest`, which is the text after the word.
fn value_after(word: &str, rest: &str) -> Option<Range<usize>> {
    let is_bare = |c: char| !c.is_whitespace() && !"\"'`&;,\\()".contains(c);
    if word == "Bearer" {
        let length = run_length(rest.strip_prefix(' ')?, is_bare);
        return (length >= MIN_VARIABLE_LENGTH && rest[1..=length].contains(|c: char| !c.is_alphabetic()))
            .then_some(1..1 + length);
    }
    if let Some(address) = rest.strip_prefix("://") {
        let authority = &address[..run_length(address, |c| is_bare(c) && c != '/')];
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let start = "://".len() + user.len() + ":".len();
        return Some(start..start + password.len());
    }
    // The backslashes are those of JSON that is inside a JSON string.
    let assigned =
        rest.trim_start_matches(['\\', '"', '\'']).trim_start_matches(' ').strip_prefix([':', '='])?;
    if !names_a_credential(word) {
        return None;
    }
    let value = assigned.trim_start_matches([' ', '\\']);
    let start = rest.len() - value.len();
    match value.chars().next()? {
        quote @ ('"' | '\'' | '`') => {
            Some(start + 1..start + 1 + quoted_length(&value[1..], quote, assigned))
        }
        // Without quotes, only `NAME=value` is taken. `token = next()` is code.
        _ if rest.starts_with('=') && start == 1 => {
            Some(1..1 + run_length(value, |c| is_bare(c) && c != '='))
        }
        _ => None,
    }
}

/// The length of a quoted text, up to its closing quote. `opening` starts just before the opening quote.
fn quoted_length(text: &str, quote: char, opening: &str) -> usize {
    let is_nested = opening.trim_start().starts_with('\\');
    let mut is_escaped = false;
    for (index, c) in text.char_indices() {
        if c == '\n' || (c == quote && is_escaped == is_nested) {
            return index - usize::from(c == quote && is_nested);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn striker() -> Striker {
        Striker::new([], &Env::from_iter([("MY_TOKEN", "from-the-shell"), ("REGION", "eu-central-1")]))
    }

    #[test]
    fn credentials_are_struck_out_of_text() {
        for (text, struck) in [
            ("use from-the-shell in eu-central-1", "use **** in eu-central-1"),
            (r#"login({password: "a \" b", user: 'c'})"#, r#"login({password: "****", user: 'c'})"#),
            (r#"{"apiKey": "abc", "id": "1"}"#, r#"{"apiKey": "****", "id": "1"}"#),
            (r#"{\"secret\":\"abc\",\"id\":1}"#, r#"{\"secret\":\"****\",\"id\":1}"#),
            ("/x?access_token=abc&page=2", "/x?access_token=****&page=2"),
            ("Authorization: Bearer abc.def.123", "Authorization: Bearer ****"),
            ("postgres://ada:p@ss@db/main", "postgres://ada:****@db/main"),
            ("it is ghp_0123456789abcdefghij.", "it is ****."),
        ] {
            assert_eq!(striker().text(text), struck);
        }
    }

    #[test]
    fn ids_keys_cursors_and_code_are_kept() {
        let data = json!({
            "key": "PROJ-1", "nextPageToken": "abc", "maxTokens": "9", "sha": "751bff37182d3f1213fa05d7196b954e",
            "code": "token = next(); if token == 1: Bearer authentication", "url": "https://a.test:8/x@y",
        });
        assert_eq!(striker().json_or_text(&data.to_string(), 1000), data);
    }

    #[test]
    fn a_secret_is_not_cut_in_half() {
        for padding in [5, 10 + CUT_MARGIN - 5] {
            let text = format!("{}from-the-shell{}", " ".repeat(padding), " ".repeat(2 * CUT_MARGIN));
            assert!(!striker().cut_text(&text, 10).contains("fro"));
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn text_is_only_ever_masked(text in r#"(token|Bearer |a://|é|[:=@ "'\\1\n]){0,16}"#) {
            let struck = striker().text(&text);
            assert!(struck.split(MASK).all(|part| text.contains(part)));
        }
    }
}

//! Makes text from servers fit to show and to parse.

/// The text with its white space folded and its control characters gone.
pub fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The first sentence, cut to `limit` characters.
pub fn summary(text: &str, limit: usize) -> String {
    let start: String = text.trim_start().chars().take(limit * 4).collect();
    let line = one_line(start.split("\n\n").next().unwrap_or_default());
    let is_end = |at: usize, mark: &str| {
        mark == "。" || !["e.g", "i.e", "etc", " vs"].iter().any(|short| line[..at].ends_with(short))
    };
    let ends =
        [". ", "。"].map(|mark| line.match_indices(mark).find(|(at, _)| is_end(*at, mark)).map(|(at, _)| at));
    let end = ends.into_iter().flatten().min().unwrap_or(line.len());
    clip(line[..end].trim_end_matches('.'), limit)
}

pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    let kept: String = text.chars().take(limit.saturating_sub(1)).collect();
    let whole_words =
        kept.rsplit_once(' ').map(|(words, _)| words).filter(|words| words.len() * 3 > kept.len() * 2);
    format!("{}…", whole_words.unwrap_or(&kept))
}

/// The end of the text, in whole characters and at most `bytes` long.
pub fn ending(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Text from files and servers, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let shown = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(shown).collect()
}

/// The bytes as text that every JSON parser takes: bad UTF-8 and lone surrogates become U+FFFD.
pub fn repair_json(bytes: Vec<u8>) -> String {
    let mut text = String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let unit =
        |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut at = 0;
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match unit(&text, at) {
            Some(0xD800..=0xDBFF) if matches!(unit(&text, at + 6), Some(0xDC00..=0xDFFF)) => at += 6,
            Some(0xD800..=0xDFFF) => text.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    text
}

/// `1 tool`, `2 tools`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Whether a list of words, with spaces between them, has this one.
pub fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// A word for a suggested command.
pub fn quoted(word: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> String {
    shlex::try_quote(&word.as_ref().to_string_lossy()).map(Into::into).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_is_the_first_sentence_on_one_line() {
        assert_eq!(summary("\n Reads a file, e.g. a\n log. Use it often.", 80), "Reads a file, e.g. a log");
        assert_eq!(summary("查询天气。支持城市", 80), "查询天气");
        assert_eq!(summary("Title\n\nArgs: x", 80), "Title");
        assert_eq!(summary("red\u{1b}[31m", 80), "red [31m");
        assert_eq!(summary("one two three four five", 20), "one two three four…");
    }
}

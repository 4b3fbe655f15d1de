//! Formats text for messages and listings: shortened, on one line, and safe for a terminal.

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

/// `1 tool`, `2 tools`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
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

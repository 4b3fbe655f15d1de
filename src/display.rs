//! Formats text for messages and listings: shortened, on one line, and safe for a terminal.

use unicode_width::UnicodeWidthStr;

/// A cell that is wider than this does not widen its column in the other rows.
const MAX_COLUMN_WIDTH: usize = 60;

/// Replaces each run of white space and control characters with one space.
pub fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the first sentence, cut to `limit` characters.
pub fn summary(text: &str, limit: usize) -> String {
    let start: String = text.trim_start().chars().take(limit * 4).collect();
    let line = one_line(start.split("\n\n").next().unwrap_or_default());
    clip(first_sentence(&line).trim_end_matches('.'), limit)
}

fn first_sentence(line: &str) -> &str {
    let is_abbreviation =
        |before: &str| ["e.g", "i.e", "etc", " vs"].iter().any(|word| before.ends_with(word));
    let sentence = line.split('。').next().unwrap_or_default();
    let mut candidates = sentence.match_indices(". ").map(|(end, _)| &sentence[..end]);
    candidates.find(|before| !is_abbreviation(before)).unwrap_or(sentence)
}

/// Cuts the text to `limit` characters, at the end of a word if one is near, and adds an ellipsis.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    let kept: String = text.chars().take(limit.saturating_sub(1)).collect();
    let whole_words =
        kept.rsplit_once(' ').map(|(words, _)| words).filter(|words| words.len() * 3 > kept.len() * 2);
    format!("{}…", whole_words.unwrap_or(&kept))
}

/// Returns the end of the text, in whole characters and at most `bytes` long.
pub fn ending(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Escapes control characters, so that text from files and servers cannot send commands to a terminal.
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

/// Whether a reader could miss the character: a control, a mark that joins its neighbour, or a blank letter.
pub fn is_invisible(c: char) -> bool {
    const BLANKS: [char; 5] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}'];
    c.is_control() || BLANKS.contains(&c) || (!c.is_ascii() && c.escape_debug().len() > 1)
}

/// Writes each invisible character as an escape.
pub fn visible(text: &str) -> String {
    text.chars()
        .map(|c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Formats a number with its noun, as in `1 tool` and `2 tools`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Formats a number of bytes, rounded up to a whole unit.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{} MiB", bytes.div_ceil(1 << 20)),
    }
}

/// Quotes a word for the shell, for use in a suggested command.
pub fn quoted(word: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> String {
    shlex::try_quote(&word.as_ref().to_string_lossy()).map(Into::into).unwrap_or_default()
}

/// Formats rows as lines with aligned columns.
pub fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let columns = rows.first().map_or(0, |row| row.as_ref().len());
    let width_of = |column: usize| rows.iter().map(|row| row.as_ref()[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(width_of).collect();
    let pad = |(cell, width): (&String, &usize)| {
        let spaces = width.min(&MAX_COLUMN_WIDTH).saturating_sub(cell.width());
        format!("{cell}{}  ", " ".repeat(spaces))
    };
    let padded = |row: &Row| row.as_ref().iter().zip(&widths).map(pad).collect::<String>();
    rows.iter().map(|row| padded(row).trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_with_wide_characters() {
        let rows = [["天气", "a"], ["abc", "b"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(rows), "天气  a\nabc   b\n");
    }

    #[test]
    fn a_summary_is_the_first_sentence_on_one_line() {
        assert_eq!(summary("\n Reads a file, e.g. a\n log. Use it often.", 80), "Reads a file, e.g. a log");
        assert_eq!(summary("查询天气。支持城市", 80), "查询天气");
        assert_eq!(summary("Title\n\nArgs: x", 80), "Title");
        assert_eq!(summary("red\u{1b}[31m", 80), "red [31m");
        assert_eq!(summary("one two three four five", 20), "one two three four…");
    }
}

//! Splits names and prose into the terms that search matches.

use rust_stemmers::{Algorithm, Stemmer};

/// English function words, which say nothing about what a tool does.
const STOP_WORDS: [&str; 30] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "for", "from", "i", "if", "in", "into", "is",
    "it", "its", "me", "my", "of", "on", "or", "that", "the", "this", "to", "will", "with", "you",
];

/// Splits text into lower-case words, without stemming them.
///
/// `getUserID` gives `get`, `user`, `id` and `getuserid`. The whole word is kept so that `github` finds
/// `GitHub`. For languages that are written without spaces, each character and each adjacent pair is a word.
pub fn words(text: &str) -> Vec<String> {
    let mut out = Vec::new();
    let chars: Vec<char> = text.chars().collect();
    let same_run =
        |a: &char, b: &char| a.is_alphanumeric() && b.is_alphanumeric() && is_unspaced(*a) == is_unspaced(*b);
    let lower = |chars: &[char]| chars.iter().flat_map(|c| c.to_lowercase()).collect::<String>();
    for run in chars.chunk_by(same_run).filter(|run| run[0].is_alphanumeric()) {
        if is_unspaced(run[0]) {
            out.extend(run.windows(1).chain(run.windows(2)).map(lower));
            continue;
        }
        let mut start = 0;
        for index in (1..run.len()).filter(|&index| starts_camel_case_word(run, index)) {
            out.push(lower(&run[start..index]));
            start = index;
        }
        if start > 0 {
            out.push(lower(&run[start..]));
        }
        out.push(lower(run));
    }
    out.retain(|word| !STOP_WORDS.contains(&word.as_str()));
    out
}

/// Writes a name as the words that it is made of. `getUser_id` gives `get User id`.
pub fn split_name(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    let mut words: Vec<String> = Vec::new();
    for run in chars.split(|c| !c.is_alphanumeric()) {
        for (index, &c) in run.iter().enumerate() {
            match words.last_mut() {
                Some(word) if index > 0 && !starts_camel_case_word(run, index) => word.push(c),
                _ => words.push(c.into()),
            }
        }
    }
    words.join(" ")
}

pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

pub fn terms(text: &str) -> impl Iterator<Item = String> {
    words(text).into_iter().map(|word| stem(&word))
}

fn starts_camel_case_word(run: &[char], index: usize) -> bool {
    // `HTTPServer` splits before the `S`, but `URLs` is one word.
    let ends_an_acronym =
        run.get(index + 1).is_some_and(|next| next.is_lowercase()) && run[index + 1..] != ['s'];
    run[index].is_uppercase() && (!run[index - 1].is_uppercase() || ends_an_acronym)
}

/// Whether the character is Han, kana, Hangul or Thai, in which spaces do not separate words.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0x0E00..=0x0E7F | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x2FA1F)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_into_words() {
        assert_eq!(split_name("_getHTTPServer-by_id"), "get HTTP Server by id");
        assert_eq!(words("read_the-file"), ["read", "file"]);
        assert_eq!(words("HTTPServer URLs"), ["http", "server", "httpserver", "urls"]);
        assert_eq!(words("查天气API"), ["查", "天", "气", "查天", "天气", "api"]);
    }
}

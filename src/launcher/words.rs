//! Checks and splits names that come from a registry or a URL.

/// Whether `text` is not empty, and has only ASCII letters, digits and the characters in `punctuation`.
pub fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Splits `text` into its runs of ASCII letters and digits.
pub fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect()
}

//! Repairs the JSON that other programs send.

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

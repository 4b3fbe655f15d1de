//! Repairs the JSON that other programs send.

/// Replaces invalid UTF-8 and unpaired `\u` surrogates with U+FFFD, so that every JSON parser accepts the text.
pub fn repair_json(bytes: Vec<u8>) -> String {
    let mut text = String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let escaped_code_unit = |text: &str, offset: usize| {
        u16::from_str_radix(text.get(offset..offset + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut offset = 0;
    while let Some(found) = text.as_bytes().get(offset..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        offset += found;
        match escaped_code_unit(&text, offset) {
            Some(0xD800..=0xDBFF)
                if matches!(escaped_code_unit(&text, offset + 6), Some(0xDC00..=0xDFFF)) =>
            {
                offset += 6
            }
            Some(0xD800..=0xDFFF) => text.replace_range(offset..offset + 6, "\\ufffd"),
            _ => {}
        }
        offset += 2;
    }
    text
}

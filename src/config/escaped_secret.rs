//! Finds a secret in text that has escaped it: as JSON or another quoted string, as a part of a URL, or both.
//!
//! There are too many ways to escape a text to list them. So both the text and the secret are reduced to a
//! plain form, in which all those ways look the same.

use std::ops::Range;

/// A shorter plain form would match ordinary text.
const MIN_LENGTH: usize = 4;

/// Whether the plain form of this text can differ from the text.
pub fn may_have_escapes(text: &str) -> bool {
    text.contains(['\\', '%', '+', '\t'])
}

/// The places in `text` that hold one of the secrets, in order. They may overlap.
pub fn find<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> Vec<Range<usize>> {
    let plain_text = Plain::of(text);
    let mut places = Vec::new();
    for secret in secrets.map(|secret| Plain::of(secret).bytes).filter(|secret| secret.len() >= MIN_LENGTH) {
        for start in memchr::memmem::find_iter(&plain_text.bytes, &secret) {
            let first = text.floor_char_boundary(plain_text.positions[start] as usize);
            let end = plain_text.positions.get(start + secret.len()).map_or(text.len(), |end| *end as usize);
            places.push(first..text.ceil_char_boundary(end));
        }
    }
    places.sort_by_key(|place| place.start);
    places
}

#[derive(Default)]
struct Plain {
    bytes: Vec<u8>,
    /// For each byte, where it began in the original text.
    positions: Vec<u32>,
}

impl Plain {
    fn of(text: &str) -> Self {
        let mut plain = Self::default();
        let mut position = 0;
        let mut first_backslash = None;
        while position < text.len() {
            let (byte, length) = percent_decoded(&text.as_bytes()[position..]);
            let start = first_backslash.take().unwrap_or(position);
            let is_escaped = start < position;
            position += length;
            match byte {
                // Backslashes are dropped, however many layers of quoting have added them.
                b'\\' => first_backslash = Some(start),
                b'u' if is_escaped
                    && let Some((character, length)) = text.get(position..).and_then(unicode_escape) =>
                {
                    position += length;
                    for byte in character.encode_utf8(&mut [0; 4]).bytes().filter(|byte| *byte != b'\\') {
                        plain.push(byte, start);
                    }
                }
                byte => plain.push(byte, start),
            }
        }
        plain
    }

    fn push(&mut self, byte: u8, position: usize) {
        self.bytes.push(match byte {
            // A form writes a space as a plus.
            b'+' => b' ',
            // These become what is left of `\t` and the like without the backslash.
            b'\t' => b't',
            b'\n' => b'n',
            b'\r' => b'r',
            other => other,
        });
        self.positions.push(position as u32);
    }
}

/// The first byte that `text` stands for, and the length of its spelling. `%2541` is `%41` encoded again.
fn percent_decoded(text: &[u8]) -> (u8, usize) {
    let mut byte = text[0];
    let mut length = 1;
    while byte == b'%'
        && let Some(decoded) = text.get(length..length + 2).and_then(hexadecimal)
    {
        byte = decoded as u8;
        length += 2;
    }
    (byte, length)
}

/// The character whose digits follow a `\u`, and their length. It may take a second escape.
fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let first = hexadecimal(text.as_bytes().get(..4)?)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, 4));
    }
    let rest = text[4..].trim_start_matches('\\').strip_prefix('u')?;
    let second = hexadecimal(rest.as_bytes().get(..4)?)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, text.len() - rest.len() + 4))
}

fn hexadecimal(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |number, digit| Some(number * 16 + char::from(*digit).to_digit(16)? as u16))
}

//! Finds JSON-RPC messages in what servers really send.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// How many false starts one line gets, so that a long one is not scanned over and over.
const FALSE_STARTS: usize = 16;

/// One message, split into its members and not parsed further.
#[derive(Deserialize)]
pub struct Frame<'a> {
    #[serde(skip)]
    pub text: &'a str,
    jsonrpc: Option<IgnoredAny>,
    pub method: Option<IgnoredAny>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
}

/// The messages in the text, and the pieces of it that are none.
pub fn split(text: &str) -> (Vec<Frame<'_>>, Vec<&str>) {
    let mut frames = Vec::new();
    let mut noise = Vec::new();
    let mut done = 0;
    let mut at = 0;
    let mut false_starts = 0;
    while let Some(start) =
        text[at..].find('{').map(|found| at + found).filter(|_| false_starts < FALSE_STARTS)
    {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Frame>();
        let parsed = values.next().and_then(Result::ok);
        let end = start + values.byte_offset();
        match parsed {
            // A reply that forgets `jsonrpc` still counts, if it has the line to itself.
            Some(frame)
                if frame.jsonrpc.is_some()
                    || (start == 0 && frame.id.is_some() && frame.result.or(frame.error).is_some()) =>
            {
                noise.push(&text[done..start]);
                frames.push(Frame { text: &text[start..end], ..frame });
                (done, at) = (end, end);
            }
            Some(_) => at = end,
            None => (at, false_starts) = (start + 1, false_starts + 1),
        }
    }
    noise.push(&text[done..]);
    // The brackets and commas are those of a batch.
    noise.retain(|piece| !piece.chars().all(|c| c.is_whitespace() || "[],\u{feff}".contains(c)));
    (frames, noise)
}

/// Picks a reply's id out of a message that is too large or too broken to parse, a piece at a time.
#[derive(Default)]
pub struct IdScanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The start of the current top-level member, without quotes or spaces.
    member: Vec<u8>,
    id: Option<i64>,
    is_reply: bool,
}

impl IdScanner {
    /// The id, once it is known and the message is known to be a reply.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<i64> {
        for &byte in bytes {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' if self.depth > 0 => self.in_string = !self.in_string,
                b',' | b'}' if !self.in_string && self.depth == 1 => {
                    let digits =
                        self.member.strip_prefix(b"id:").and_then(|digits| str::from_utf8(digits).ok());
                    self.id = digits.and_then(|digits| digits.parse().ok()).or(self.id);
                    self.member.clear();
                }
                b'{' if !self.in_string => self.depth += 1,
                b'[' if !self.in_string && self.depth > 0 => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ if self.depth == 1 && self.member.len() < 32 && !byte.is_ascii_whitespace() => {
                    self.member.push(byte);
                    self.is_reply |= self.member == b"result:" || self.member == b"error:";
                }
                _ => {}
            }
        }
        self.id.filter(|_| self.is_reply)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::api::repair_json;

    #[test]
    fn lone_surrogates_are_replaced_and_nothing_else_is() {
        let repaired = repair_json(br#""\ud83d\ude00 \ud83d x \uDE00 \\ud83d \u00e9""#.to_vec());
        assert_eq!(serde_json::from_str::<String>(&repaired).unwrap(), "😀 \u{fffd} x \u{fffd} \\ud83d é");
    }

    #[test]
    fn messages_are_found_among_other_text() {
        let reply = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
        for (line, count, noise) in [
            (format!("loading {{x}}...{reply}done"), 1, vec!["loading {x}...", "done"]),
            (format!("[{reply}, {reply}]"), 2, vec![]),
            (r#"{"id":1,"result":{}}"#.into(), 1, vec![]),
            (r#"{"level":"info","id":1}"#.into(), 0, vec![r#"{"level":"info","id":1}"#]),
        ] {
            let (frames, found) = split(&line);
            assert_eq!((frames.len(), found), (count, noise), "{line}");
        }
    }

    #[test]
    fn the_id_is_the_top_level_one_of_a_reply() {
        let id = |text: &str| IdScanner::default().feed(text.as_bytes());
        assert_eq!(id(r#"{"result": {"id": 1, "s": "\"},\"id\":2", "n": [NaN]}, "id": "3"}"#), Some(3));
        assert_eq!(id(r#"{"id":4,"result":{"text":"never ends"#), Some(4));
        assert_eq!(id(r#"{"id":4,"method":"ping"}"#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_reply_survives_any_banner(banner in r#"(\\|\\ud8|[a-z0é{}\[\] :]){0,12}"#) {
            let reply = r#"{"jsonrpc":"2.0","id":1,"result":"ok"}"#;
            let line = repair_json(format!("{banner}{reply}{banner}").into_bytes());
            prop_assert_eq!(split(&line).0.iter().map(|frame| frame.text).collect::<Vec<_>>(), [reply]);
        }
    }
}

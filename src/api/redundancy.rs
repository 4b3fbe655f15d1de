//! Decides whether a result's text only repeats its structured part.
//!
//! Servers format the two differently, so they are compared by their words.

use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::json_size;

/// Whether `text` has a word that the JSON `structured` lacks.
pub fn says_more(text: &str, structured: &str) -> bool {
    if text.is_empty() || text == structured {
        return false;
    }
    let Some(structured) = json_size::parse::<Value>(structured) else { return false };
    if structured.as_object().is_some_and(|members| members.values().any(|member| member == text)) {
        return false;
    }
    let mut known = FxHashSet::default();
    has_word(&structured, &mut |word| {
        known.insert(word.to_owned());
        false
    });
    text_has_word(text, &mut |word| !known.contains(word))
}

/// Whether `accepts` returns true for any word in the value's keys and scalars.
fn has_word(value: &Value, accepts: &mut dyn FnMut(&str) -> bool) -> bool {
    match value {
        Value::String(text) => text_has_word(text, accepts),
        Value::Array(items) => items.iter().any(|item| has_word(item, accepts)),
        Value::Object(members) => {
            members.iter().any(|(key, member)| text_has_word(key, accepts) || has_word(member, accepts))
        }
        scalar => text_has_word(&scalar.to_string(), accepts),
    }
}

/// JSON is parsed first, because its escapes would run into its words.
fn text_has_word(text: &str, accepts: &mut dyn FnMut(&str) -> bool) -> bool {
    if text.trim_start().starts_with(['{', '['])
        && let Some(value) = json_size::parse(text)
    {
        return has_word(&value, accepts);
    }
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).any(accepts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_words_say_more() {
        for (text, structured, expected) in [
            ("a\nb", r#"{"content": "a\nb"}"#, false),
            ("[\n  {\"name\": \"\\u00e9\\nx\"}\n]", r#"{"entities": [{"name": "é\nx"}]}"#, false),
            ("3", r#"{"result": 3}"#, false),
            ("# Title\nThe body.", r#"{"title": "Title"}"#, true),
            (r#"{"id": 1, "body": "x"}"#, r#"{"id": 1}"#, true),
        ] {
            assert_eq!(says_more(text, structured), expected, "{text}");
        }
    }
}

//! Parses YAML into JSON values. Keys become strings, and numbers keep every digit.

use std::cell::Cell;
use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value};

use crate::display::clip;

const MAX_DEPTH: usize = 128;
/// The most memory that anchors and aliases may add.
const MAX_COPIED: usize = 128 << 20;
/// The approximate memory of one value, without its text.
const VALUE_SIZE: usize = 96;

#[derive(Clone)]
struct Tree {
    value: Value,
    size: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Tree>,
    copied: &'a Cell<usize>,
}

/// `copied` counts the memory that aliases add. Several files can share one counter, and so one limit.
pub fn parse(text: &str, copied: &Cell<usize>) -> Result<Value, String> {
    let mut reader = Reader { parser: Parser::new_from_str(text), line: 1, anchors: HashMap::new(), copied };
    reader.document().map_err(|cause| format!("line {}: {cause}", reader.line))
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, String> {
        let Some(step) = self.parser.next() else { return Ok(Event::StreamEnd) };
        self.line = step.as_ref().map_or_else(|error| error.marker().line(), |(_, span)| span.start.line());
        step.map(|(event, _)| event).map_err(|error| error.info().to_owned())
    }

    fn document(&mut self) -> Result<Value, String> {
        let mut found = Value::Null;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(found),
                Event::DocumentStart(_) => match self.tree(0)?.map(|tree| tree.value).unwrap_or_default() {
                    Value::Null => {}
                    value if found.is_null() => found = value,
                    _ => return Err("a second document ends here, and a spec is one".into()),
                },
                _ => {}
            }
        }
    }

    /// Reads the next value. Returns `None` at the end of a list or a map.
    fn tree(&mut self, depth: usize) -> Result<Option<Tree>, String> {
        let too_deep = || Err(format!("it is nested deeper than the limit of {MAX_DEPTH} levels"));
        let mut size = VALUE_SIZE;
        let mut height = 0;
        let mut child = |reader: &mut Self| -> Result<_, String> {
            let Some(tree) = reader.tree(depth + 1)? else { return Ok(None) };
            size += tree.size;
            height = height.max(tree.height + 1);
            Ok(Some(tree.value))
        };
        let (value, anchor) = match self.next()? {
            _ if depth > MAX_DEPTH => return too_deep(),
            Event::Alias(anchor) => {
                let tree = self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?.clone();
                return if depth + tree.height > MAX_DEPTH { too_deep() } else { self.copy(tree).map(Some) };
            }
            Event::Scalar(text, style, anchor, tag) => {
                size += text.len();
                let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| tag.suffix == "str");
                (if is_text { text.into() } else { scalar(&text) }, anchor)
            }
            Event::SequenceStart(anchor, _) => {
                (std::iter::from_fn(|| child(self).transpose()).collect::<Result<_, _>>()?, anchor)
            }
            Event::MappingStart(anchor, _) => {
                let mut members = Map::new();
                while let Some(key) = child(self)? {
                    match (key, child(self)?.unwrap_or_default()) {
                        (key, merged) if key == "<<" => merge(&mut members, merged),
                        (Value::String(key), value) => {
                            members.insert(key, value);
                        }
                        // Clip the key. If maps are nested as keys, each level doubles the escapes of the
                        // next.
                        (key, value) => {
                            members.insert(clip(&key.to_string(), 200), value);
                        }
                    }
                }
                (members.into(), anchor)
            }
            _ => return Ok(None),
        };
        let tree = Tree { value, size, height };
        if anchor > 0 {
            let kept = self.copy(tree.clone())?;
            self.anchors.insert(anchor, kept);
        }
        Ok(Some(tree))
    }

    fn copy(&mut self, tree: Tree) -> Result<Tree, String> {
        self.copied.update(|copied| copied + tree.size);
        if self.copied.get() > MAX_COPIED {
            Err(format!("its aliases expand to more than the limit of {} MiB", MAX_COPIED >> 20))
        } else {
            Ok(tree)
        }
    }
}

/// Applies a `<<` merge key. The map's own keys win, and then those of the earlier merged maps.
fn merge(members: &mut Map<String, Value>, merged: Value) {
    match merged {
        Value::Array(maps) => maps.into_iter().for_each(|map| merge(members, map)),
        Value::Object(map) => {
            for (key, value) in map {
                members.entry(key).or_insert(value);
            }
        }
        _ => {}
    }
}

fn scalar(text: &str) -> Value {
    let in_radix =
        |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok().map(Value::from);
    let decimal = || {
        let (sign, digits) =
            text.strip_prefix('-').map_or(("", text.trim_start_matches('+')), |rest| ("-", rest));
        let zero = if digits.starts_with('.') { "0" } else { "" };
        format!("{sign}{zero}{digits}").parse().ok().map(Value::Number)
    };
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => in_radix("0x", 16).or_else(|| in_radix("0o", 8)).or_else(decimal).unwrap_or_else(|| text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Value, String> {
        super::parse(text, &0.into())
    }

    #[test]
    fn yaml_becomes_the_json_that_was_meant() {
        for (yaml, json) in [
            ("200: ok\nno: on\n'1': \"2\"", r#"{"200":"ok","no":"on","1":"2"}"#),
            (
                "[123456789012345678901234567890, 1.10, -.5, 0x1f]",
                "[123456789012345678901234567890,1.10,-0.5,31]",
            ),
            ("[007, 1.2.3, 2024-01-02, !!str 1, ~]", r#"["007","1.2.3","2024-01-02","1",null]"#),
            ("a: &a {x: 1, y: 1}\nb: {y: 2, <<: [*a, {x: 3}]}", r#"{"a":{"x":1,"y":1},"b":{"y":2,"x":1}}"#),
            ("---\na: 1\n---\n", r#"{"a":1}"#),
        ] {
            assert_eq!(parse(yaml).unwrap().to_string(), json);
        }
    }

    #[test]
    fn what_would_not_end_is_refused() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let bomb = format!("a0: &a0 {}\n{}", "x".repeat(1000), (1..30).map(level).collect::<String>());
        assert!(parse(&bomb).unwrap_err().contains("aliases expand"));
        assert!(parse("a: &a [*a]").is_err());
        assert!(parse(&"? ".repeat(100)).unwrap().to_string().len() < 1000);
        assert!(parse(&"- ".repeat(200)).unwrap_err().contains("nested deeper"));
    }
}

//! One `// @param name:type[?] [= default]  description` line, and the values that it takes.

use serde::Serialize;
use serde_json::Value;

const TYPES: &str =
    "string, number, integer, boolean, json, a list such as string[], or a choice such as open|closed";

const MAX_LISTS: usize = 32;

#[derive(Clone, Serialize)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    pub default: Option<Value>,
    pub description: String,
}

impl Parameter {
    /// From what follows `@param`. `None` if that is no `name:type`, and so just a comment.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let (name, rest) = text.split_once(':')?;
        let (name, is_marked) =
            name.trim().strip_suffix('?').map_or((name.trim(), false), |name| (name, true));
        let is_name = name.starts_with(|c: char| !c.is_numeric())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        is_name.then(|| {
            Self::new(name, is_marked, &rest.trim().replace(" | ", "|"))
                .map_err(|cause| format!("{name}: {cause}"))
        })
    }

    fn new(name: &str, is_marked: bool, text: &str) -> Result<Self, String> {
        let (kind, rest) =
            text.split_at(text.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(text.len()));
        let (kind, is_optional) = kind.strip_suffix('?').map_or((kind, is_marked), |kind| (kind, true));
        if kind.matches("[]").count() > MAX_LISTS {
            return Err(format!("its type has more than the limit of {MAX_LISTS} lists; use json"));
        }
        if !is_type(kind) {
            return Err(format!("{kind:?} is no type; use {TYPES}"));
        }
        let (default, description) = match rest.trim_start().strip_prefix('=').map(str::trim_start) {
            None => (None, rest),
            Some(rest) => {
                let (written, description) = split_default(rest);
                (Some(typed(kind, &written).map_err(|cause| format!("its default {cause}"))?), description)
            }
        };
        let required = !is_optional && default.is_none();
        let description = description.trim().trim_start_matches("- ").to_owned();
        Ok(Self { name: name.to_owned(), kind: kind.to_owned(), required, default, description })
    }

    /// The value that a word means. The complaint does not quote it: it may be a secret.
    pub fn read(&self, text: &str) -> Result<Value, String> {
        typed(&self.kind, text).map_err(|cause| format!("{} {cause}", self.name))
    }

    /// The TypeScript type of its values.
    pub fn typescript(&self) -> String {
        let is_optional = !self.required && self.default.is_none();
        typescript(&self.kind) + if is_optional { " | undefined" } else { "" }
    }

    /// As in `limit:number=10`.
    pub fn signature(&self) -> String {
        let suffix = self
            .default
            .as_ref()
            .map_or(if self.required { "" } else { "?" }.to_owned(), |value| format!("={value}"));
        format!("{}:{}{suffix}", self.name, self.kind)
    }
}

fn is_type(kind: &str) -> bool {
    let words = ["string", "number", "integer", "int", "boolean", "bool", "json", "any", "object", "array"];
    kind.strip_suffix("[]").map_or(words.contains(&kind) || kind.contains('|'), is_type)
}

fn typescript(kind: &str) -> String {
    if let Some(item) = kind.strip_suffix("[]") {
        return format!("({})[]", typescript(item));
    }
    let choice = |choice: &str| match serde_json::from_str::<Value>(choice) {
        Ok(literal) => literal.to_string(),
        Err(_) if is_type(choice) => typescript(choice),
        Err(_) => Value::from(choice.trim_matches('\'')).to_string(),
    };
    match kind {
        _ if kind.contains('|') => kind.split('|').map(choice).collect::<Vec<_>>().join(" | "),
        "string" => "string".into(),
        "number" | "integer" | "int" => "number".into(),
        "boolean" | "bool" => "boolean".into(),
        "array" => "any[]".into(),
        _ => "any".into(),
    }
}

/// A default is quoted, or JSON, or one word. The description follows it.
fn split_default(text: &str) -> (String, &str) {
    if let Some((inner, rest)) = text.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) {
        return (inner.to_owned(), rest);
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    match values.next().filter(|_| text.starts_with(['"', '[', '{'])) {
        Some(Ok(Value::String(inner))) => (inner, &text[values.byte_offset()..]),
        Some(Ok(value)) => (value.to_string(), &text[values.byte_offset()..]),
        _ => text
            .split_once(char::is_whitespace)
            .map_or((text.to_owned(), ""), |(word, rest)| (word.to_owned(), rest)),
    }
}

fn typed(kind: &str, text: &str) -> Result<Value, String> {
    let parsed = serde_json::from_str::<Value>(text).ok();
    let candidates = match kind.strip_suffix("[]") {
        Some(item) if !text.trim_start().starts_with('[') => {
            return text
                .split(',')
                .filter(|word| !word.is_empty())
                .map(|word| typed(item, word.trim()))
                .collect();
        }
        None if kind == "string" || kind == "any" && parsed.is_none() => vec![text.into()],
        _ if kind.contains('|') => parsed.into_iter().chain([text.into()]).collect(),
        _ => parsed.into_iter().collect::<Vec<Value>>(),
    };
    candidates.into_iter().find(|value| fits(kind, value)).ok_or_else(|| format!("must be of type {kind}"))
}

fn fits(kind: &str, value: &Value) -> bool {
    if let Some(item) = kind.strip_suffix("[]") {
        return value.as_array().is_some_and(|items| items.iter().all(|value| fits(item, value)));
    }
    match kind {
        _ if kind.contains('|') => {
            kind.split('|').any(|choice| match serde_json::from_str::<Value>(choice) {
                Ok(literal) => literal == *value,
                Err(_) if is_type(choice) => fits(choice, value),
                Err(_) => value == choice.trim_matches('\''),
            })
        }
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" | "int" => value.is_number() && !value.to_string().contains(['.', 'e', 'E']),
        "boolean" | "bool" => value.is_boolean(),
        "object" => value.is_object(),
        "array" => value.is_array(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reads_as_people_write_it() {
        for (line, signature, description) in [
            ("repo:string  Where: a path", "repo:string", "Where: a path"),
            ("limit:number = 10  How many", "limit:number=10", "How many"),
            ("limit: integer=10", "limit:integer=10", ""),
            ("note:string?\tAny = sign", "note:string?", "Any = sign"),
            ("note?: string - Words", "note:string?", "Words"),
            (r#"who:string = "two  words" Name"#, r#"who:string="two  words""#, "Name"),
            ("who:string = 'a b' Name", r#"who:string="a b""#, "Name"),
            ("version:string = 1.10", r#"version:string="1.10""#, ""),
            (r#"tags:string[] = ["a", "b"] Tags"#, r#"tags:string[]=["a","b"]"#, "Tags"),
            (r#"state:"open" | "closed" = open"#, r#"state:"open"|"closed"="open""#, ""),
        ] {
            let parameter = Parameter::parse(line).unwrap().unwrap();
            assert_eq!(
                (parameter.signature().as_str(), parameter.description.as_str()),
                (signature, description)
            );
        }
        assert!(Parameter::parse("{string} name - as in JSDoc: a name").is_none());
        assert!(Parameter::parse("n:nubmer").unwrap().is_err_and(|cause| cause.contains("no type")));
        assert!(
            Parameter::parse("n:number = ten")
                .unwrap()
                .is_err_and(|cause| cause.contains("its default must be"))
        );
    }

    #[test]
    fn a_word_takes_its_parameter_s_type() {
        let read = |kind, text| typed(kind, text).ok().map(|value| value.to_string());
        assert_eq!(read("string", "007").unwrap(), r#""007""#);
        assert_eq!(read("integer[]", "1, 2").unwrap(), "[1,2]");
        assert_eq!(read("1|2|all", "2").unwrap(), "2");
        for (kind, text) in
            [("integer", "1.5"), ("boolean", "yes"), ("a|b", "c"), ("string[]", "[1]"), ("json", "{")]
        {
            assert_eq!(read(kind, text), None, "{kind}");
        }
    }
}

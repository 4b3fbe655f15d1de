//! Arguments as they are written in a script, where some parts are known only once it runs.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::arguments::{Checker, Fault};

/// Keywords under which a schema applies only if some other value is so.
const CONDITIONAL: [&str; 2] = ["then", "else"];

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Literal {
    /// With `null` for each part that is unknown.
    pub value: Value,
    /// JSON pointers to those parts.
    pub unknown: Vec<String>,
    /// JSON pointers to the objects that may have further keys.
    pub open: Vec<String>,
}

/// No arguments.
impl Default for Literal {
    fn default() -> Self {
        Self { value: Map::new().into(), unknown: Vec::new(), open: Vec::new() }
    }
}

impl Literal {
    /// One of its members or items. A member that is not there reads as no arguments.
    pub fn part(&self, key: &str) -> Self {
        let pointer = format!("/{key}");
        let below = |pointers: &[String]| {
            let inner = pointers.iter().filter(|inner| is_within(inner, &pointer));
            inner.map(|inner| inner[pointer.len()..].to_owned()).collect()
        };
        match self.value.pointer(&pointer) {
            Some(value) => {
                Self { value: value.clone(), unknown: below(&self.unknown), open: below(&self.open) }
            }
            None => Self {
                unknown: self.open.iter().filter(|open| open.is_empty()).cloned().collect(),
                ..Self::default()
            },
        }
    }

    /// The faults that it has whatever its unknown parts turn out to be.
    pub fn faults(&self, checker: &Checker) -> Vec<Fault> {
        let mut faults = checker.faults_where(&self.value, |error| self.is_certain(error));
        // What is spread in may be the very key that seems to be misspelt.
        faults
            .retain(|fault| !self.open.iter().any(String::is_empty) || !fault.text.contains("did you mean"));
        faults
    }

    fn is_certain(&self, error: &ValidationError) -> bool {
        let place = error.instance_path().as_str();
        let mut vague = self.unknown.iter().chain(&self.open).peekable();
        if vague.peek().is_none() {
            return true;
        }
        let is_conditional =
            error.evaluation_path().as_str().split('/').any(|step| CONDITIONAL.contains(&step));
        if is_conditional || self.unknown.iter().any(|unknown| is_within(place, unknown)) {
            return false;
        }
        match error.kind() {
            ValidationErrorKind::Required { .. } => self.open.iter().all(|open| open != place),
            ValidationErrorKind::Type { .. } | ValidationErrorKind::AdditionalProperties { .. } => true,
            _ => !vague.any(|part| is_within(part, place)),
        }
    }
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_no_unknown_part_could_mend_is_a_fault() {
        let checker = Checker::new(json!({
            "properties": {
                "id": {"type": "string"},
                "n": {"type": "integer"},
                "or": {"anyOf": [{"properties": {"a": {"type": "string"}}}, {"type": "string"}]},
            },
            "required": ["id"],
            "if": {"properties": {"n": {"type": "null"}}, "required": ["n"]},
            "then": {"required": ["why"]},
        }));
        for (literal, faulted) in [
            (json!({"value": {}}), vec!["id"]),
            (json!({"value": null, "unknown": [""]}), vec![]),
            (json!({"value": {"id": null, "n": "1"}, "unknown": ["/id"]}), vec!["n"]),
            (json!({"value": {"n": null}, "unknown": ["/n"]}), vec!["id"]),
            (json!({"value": {"n": 1.5}, "open": [""]}), vec!["n"]),
            (json!({"value": {"id": "", "or": {"a": null}}, "unknown": ["/or/a"]}), vec![]),
            (json!({"value": {"id": null, "or": {"a": 1}}, "unknown": ["/id"]}), vec!["or"]),
        ] {
            let faults = serde_json::from_value::<Literal>(literal.clone()).unwrap().faults(&checker);
            assert_eq!(faults.iter().map(|fault| &fault.subject).collect::<Vec<_>>(), faulted, "{literal}");
        }
    }
}

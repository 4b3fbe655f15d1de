//! Arguments as they are written in a script. Some parts of them are unknown until the script runs.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::arguments::{Checker, Fault};

/// Keywords whose schema applies only under a condition.
const CONDITIONAL: [&str; 2] = ["then", "else"];

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Literal {
    /// The value, with `null` for each unknown part.
    pub value: Value,
    /// JSON pointers to the unknown parts.
    pub unknown: Vec<String>,
    /// JSON pointers to the objects that may have further keys.
    pub open: Vec<String>,
}

/// The default is an empty object, as for a call with no arguments.
impl Default for Literal {
    fn default() -> Self {
        Self { value: Map::new().into(), unknown: Vec::new(), open: Vec::new() }
    }
}

impl Literal {
    /// Returns one member or item. A missing member is an empty object, which is unknown if a spread could
    /// supply it.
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

    /// Lists the faults that remain whatever values the unknown parts have.
    pub fn faults(&self, checker: &Checker) -> Vec<Fault> {
        let mut faults = checker.faults_where(&self.value, |error| self.is_certain(error));
        // A spread may supply the correctly spelled key.
        let has_spread = self.open.iter().any(String::is_empty);
        if has_spread {
            faults.retain(|fault| !fault.is_misspelling);
        }
        faults
    }

    fn is_certain(&self, error: &ValidationError) -> bool {
        let path = error.instance_path().as_str();
        let mut uncertain_paths = self.unknown.iter().chain(&self.open).peekable();
        if uncertain_paths.peek().is_none() {
            return true;
        }
        let is_conditional =
            error.evaluation_path().as_str().split('/').any(|step| CONDITIONAL.contains(&step));
        if is_conditional || self.unknown.iter().any(|unknown| is_within(path, unknown)) {
            return false;
        }
        match error.kind() {
            ValidationErrorKind::Required { .. } => self.open.iter().all(|open| open != path),
            ValidationErrorKind::Type { .. } | ValidationErrorKind::AdditionalProperties { .. } => true,
            _ => !uncertain_paths.any(|part| is_within(part, path)),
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
    fn a_fault_is_reported_only_if_no_unknown_part_could_fix_it() {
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

    #[test]
    fn a_misspelled_key_is_no_fault_beside_a_spread() {
        let checker = Checker::new(json!({"properties": {"dryRun": {}}}));
        let mut literal = Literal { value: json!({"dry_run": true}), ..Literal::default() };
        assert_eq!(literal.faults(&checker).len(), 1);
        literal.open.push(String::new());
        assert!(literal.faults(&checker).is_empty());
    }

    #[test]
    fn the_words_in_a_schema_do_not_hide_a_fault() {
        let checker = Checker::new(json!({"properties": {"reply": {"enum": ["did you mean"]}}}));
        let literal =
            Literal { value: json!({"reply": "no"}), unknown: Vec::new(), open: vec![String::new()] };
        assert_eq!(literal.faults(&checker).len(), 1);
    }
}

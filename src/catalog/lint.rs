//! Finds what MCP hosts will stumble on in a server's tools.

use std::collections::HashSet;

use serde_json::Value;
use serde_json::value::RawValue;

use super::Tool;
use super::arguments::Checker;
use super::validation_cost::is_affordable_to_compile;
use crate::display::clip;
use crate::json_size;

/// The longest name that the APIs of the common models all accept. A host adds its prefix first.
const MAX_NAME_LENGTH: usize = 64;
const MAX_CAUSE_LENGTH: usize = 200;

pub struct Lint {
    /// `tool-name` or `tool-schema`.
    pub check: &'static str,
    pub message: String,
    pub fix: String,
}

/// Checks the tools as the server listed them. `server` is its name in a host's config.
pub fn lint(server: &str, tools: &[Value]) -> Vec<Lint> {
    let mut lints = Vec::new();
    let mut seen = HashSet::new();
    for (index, tool) in tools.iter().enumerate() {
        let Some(name) = tool["name"].as_str() else {
            let message = format!("tool {} of the list has no name", index + 1);
            lints.push(Lint { check: "tool-name", message, fix: "give it one".into() });
            continue;
        };
        let mut add = |check, (cause, fix): (String, String)| {
            lints.push(Lint { check, message: format!("{}: {cause}", clip(name, MAX_CAUSE_LENGTH)), fix });
        };
        if !seen.insert(name) {
            add("tool-name", ("it is listed twice".into(), "rename or remove one of them".into()));
        }
        if let Some(fault) = name_fault(server, name) {
            add("tool-name", fault);
        }
        for member in ["inputSchema", "outputSchema"] {
            if (member == "inputSchema" || !tool[member].is_null())
                && let Some((cause, fix)) = schema_fault(&tool[member])
            {
                add("tool-schema", (format!("its {member} {}", clip(&cause, MAX_CAUSE_LENGTH)), fix.into()));
            }
        }
    }
    lints
}

fn name_fault(server: &str, name: &str) -> Option<(String, String)> {
    let prefix = format!("mcp__{server}__");
    let length = prefix.len() + name.len();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        Some((
            "its name has characters that models' APIs refuse".into(),
            "use only a-z, A-Z, 0-9, _ and -".into(),
        ))
    } else if length > MAX_NAME_LENGTH {
        let cause = format!(
            "its name has {length} characters after a host's prefix {prefix}, and hosts allow {MAX_NAME_LENGTH}"
        );
        Some((cause, format!("shorten it to {} characters", MAX_NAME_LENGTH.saturating_sub(prefix.len()))))
    } else {
        None
    }
}

fn schema_fault(schema: &Value) -> Option<(String, &'static str)> {
    if schema["type"] != "object" {
        let cause = if schema.is_null() { "is missing" } else { "does not have the type object" };
        return Some((cause.into(), r#"MCP requires {"type": "object", …}"#));
    }
    // Compiling checks the schema against its metaschema, and resolves each `$ref`.
    if is_affordable_to_compile(schema)
        && let Err(error) = jsonschema::options().should_validate_formats(false).build(schema)
    {
        return Some((
            format!("is invalid at #{}: {error}", error.instance_path()),
            "make it valid JSON Schema",
        ));
    }
    if let Some(keyword) =
        ["anyOf", "oneOf", "allOf"].into_iter().find(|keyword| schema.get(keyword).is_some())
    {
        return Some((
            format!("has {keyword} at its top, which models' APIs refuse"),
            "move it into a property",
        ));
    }
    let path = array_without_items(schema)?;
    Some((
        format!("has an array without items at #{path}, which models' APIs refuse"),
        r#"add "items" to it"#,
    ))
}

/// The path of the first such subschema.
fn array_without_items(schema: &Value) -> Option<String> {
    if schema["type"] == "array" && schema.get("items").or(schema.get("prefixItems")).is_none() {
        return Some(String::new());
    }
    let within = |(key, part): (String, &Value)| Some(format!("/{key}{}", array_without_items(part)?));
    match schema {
        Value::Object(members) => {
            let is_data = |key: &str| ["const", "default", "enum", "examples"].contains(&key);
            members
                .iter()
                .filter(|(key, _)| !is_data(key))
                .map(|(key, part)| (key.clone(), part))
                .find_map(within)
        }
        Value::Array(parts) => {
            parts.iter().enumerate().map(|(index, part)| (index.to_string(), part)).find_map(within)
        }
        _ => None,
    }
}

impl Tool {
    /// How a successful result breaks the tool's output schema, if it does. It quotes no value.
    pub fn output_fault(&self, result: &RawValue) -> Option<String> {
        let result: Value = json_size::parse(result.get())?;
        let Some(structured) = result.get("structuredContent") else {
            return Some("it has no structuredContent".into());
        };
        let faults = Checker::new(self.output_schema()).faults(structured);
        // A member that the schema allows is no fault, even if its name looks like a misspelling.
        let texts: Vec<_> =
            faults.iter().filter(|fault| !fault.is_misspelling).map(|fault| fault.text.as_str()).collect();
        (!texts.is_empty()).then(|| texts.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        let object = |properties: Value| json!({"type": "object", "properties": properties});
        for (name, schema, cause) in [
            ("x".repeat(57), object(json!({})), "65 characters"),
            ("a.b".into(), object(json!({})), "characters that"),
            ("a".into(), Value::Null, "is missing"),
            ("a".into(), json!({"type": "string"}), "type object"),
            ("a".into(), object(json!({"n": {"type": "int"}})), "invalid at #/properties/n/type"),
            ("a".into(), object(json!({"n": {"$ref": "#/$defs/gone"}})), "is invalid"),
            ("a".into(), object(json!({"n": {"type": "array"}})), "without items at #/properties/n"),
            ("a".into(), json!({"type": "object", "oneOf": [{}]}), "oneOf at its top"),
        ] {
            let lints = lint("s", &[json!({"name": name, "inputSchema": schema})]);
            assert!(matches!(&lints[..], [lint] if lint.message.contains(cause)), "{cause}");
        }
        let sound = json!({"name": "x".repeat(56), "inputSchema": object(json!({"n": {"default": {"type": "array"}}}))});
        assert!(lint("s", std::slice::from_ref(&sound)).is_empty());
        assert!(lint("s", &[sound.clone(), sound])[0].message.ends_with("listed twice"));
    }
}

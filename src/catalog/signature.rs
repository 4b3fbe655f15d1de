//! Writes a tool's signature on one short line. That is enough for most calls; `mcpx types` shows the
//! details.

use serde_json::Value;

use super::schema_type::{Field, Type, follow};
use super::{Tool, marks};

/// The longest text for the type of one parameter.
const MAX_TYPE_LENGTH: usize = 48;
/// The longest text for all optional parameters together.
const MAX_OPTIONAL_LENGTH: usize = 100;
const MAX_UNION_BRANCHES: usize = 12;
const MAX_DEPTH: usize = 3;

impl Tool {
    /// For example, `read_file({path: string, head?: number})`.
    pub fn signature(&self) -> String {
        format!("{}({})", self.label, self.parameters.get_or_init(|| parameters(&self.input_schema())))
    }

    /// For example, `read_file({path: string}) [read-only]`.
    pub fn marked_signature(&self) -> String {
        self.signature() + &marks::suffix(&self.marks.words())
    }
}

fn parameters(root: &Value) -> String {
    let mut input = Type::of(root, root);
    if let Type::Reference(reference) = input {
        input = Type::of(root, follow(root, reference).unwrap_or(&Value::Null));
    }
    let Type::Object(fields, rest) = &input else {
        return if input.is("unknown") { String::new() } else { "{…}".into() };
    };
    let render = |field: &Field| format!("{}: {}", field.key(), short_field_type(root, field));
    let (required, optional): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.required);
    let mut shown: Vec<String> = required.into_iter().map(render).collect();
    let mut space_left = MAX_OPTIONAL_LENGTH;
    for (index, field) in optional.iter().enumerate() {
        let text = render(field);
        let Some(left) = space_left.checked_sub(text.len()) else {
            shown.push(format!("…{} more", optional.len() - index));
            break;
        };
        space_left = left;
        shown.push(text);
    }
    if let Some(rest) = rest
        && !rest.is("unknown")
    {
        shown.push(format!("[key]: {}", short_type(root, rest, 1)));
    }
    if shown.is_empty() { String::new() } else { format!("{{{}}}", shown.join(", ")) }
}

fn short_field_type(root: &Value, field: &Field) -> String {
    match &field.kind {
        // To save space, do not show that an optional parameter may also be null.
        Type::Union(branches) if !field.required => {
            let kept: Vec<_> = branches.iter().filter(|branch| !branch.is("null")).cloned().collect();
            short_type(root, &Type::Union(kept), 0)
        }
        kind => short_type(root, kind, 0),
    }
}

fn short_type(root: &Value, kind: &Type, depth: usize) -> String {
    match kind {
        Type::Word(word) if word.len() > MAX_TYPE_LENGTH => "string".into(),
        Type::Word(word) => word.clone(),
        _ if depth > MAX_DEPTH => "…".into(),
        Type::Reference(reference) => {
            short_type(root, &Type::of(root, follow(root, reference).unwrap_or(&Value::Null)), depth + 1)
        }
        Type::Array(item) => match short_type(root, item, depth + 1) {
            item if item.contains(" | ") => format!("({item})[]"),
            item => format!("{item}[]"),
        },
        Type::Tuple(..) => "[…]".into(),
        Type::Object(fields, _) => {
            let keys = fields.iter().map(Field::key).collect::<Vec<_>>().join(", ");
            if keys.is_empty() || keys.len() > MAX_TYPE_LENGTH {
                "object".into()
            } else {
                format!("{{{keys}}}")
            }
        }
        Type::Intersection(parts) => {
            parts.first().map(|part| short_type(root, part, depth + 1)).unwrap_or_default()
        }
        Type::Union(branches) => {
            let mut shown: Vec<String> = Vec::new();
            for branch in branches.iter().take(MAX_UNION_BRANCHES) {
                let text = short_type(root, branch, depth + 1);
                let used: usize = shown.iter().map(|text| text.len() + " | ".len()).sum();
                if !shown.is_empty() && used + text.len() > MAX_TYPE_LENGTH {
                    return shown.join(" | ") + " | …";
                }
                if !shown.contains(&text) {
                    shown.push(text);
                }
            }
            shown.join(" | ") + if branches.len() > MAX_UNION_BRANCHES { " | …" } else { "" }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_signature_is_short_and_puts_what_is_required_first() {
        let schema = json!({
            "properties": {
                "mode": {"anyOf": [{"enum": ["a", "b"]}, {"type": "null"}]},
                "edits": {"type": "array", "items": {"$ref": "#/$defs/Edit"}},
                "zone": {"enum": ["Africa/Abidjan", "Africa/Accra", "Africa/Addis_Ababa", "Africa/Algiers"]},
                "loop": {"$ref": "#/properties/loop"},
            },
            "required": ["edits"],
            "$defs": {"Edit": {"properties": {"old": {}, "new": {}}, "required": ["old"]}},
        });
        assert_eq!(
            parameters(&schema),
            r#"{edits: {old, new?}[], mode?: "a" | "b", zone?: "Africa/Abidjan" | "Africa/Accra" | …, loop?: …}"#
        );
        assert_eq!(parameters(&json!({"type": "object"})), "");
    }
}

//! A tool's call on one short line: enough to make most calls, with `types` for the rest.

use serde_json::Value;

use super::Tool;
use super::schema_type::{Field, Type, follow};

/// The most characters spent on one parameter's type, and on the optional parameters together.
const TYPE_ROOM: usize = 48;
const OPTIONAL_ROOM: usize = 100;
const MAX_DEPTH: usize = 3;

impl Tool {
    /// As in `read_file({path: string, head?: number})`.
    pub fn signature(&self) -> String {
        format!("{}({})", self.function, self.parameters.get_or_init(|| parameters(&self.input_schema())))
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
    let spell = |field: &Field| format!("{}: {}", field.key(), brief_field(root, field));
    let (required, optional): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.required);
    let mut shown: Vec<String> = required.into_iter().map(spell).collect();
    let mut room = OPTIONAL_ROOM;
    for (at, field) in optional.iter().enumerate() {
        let text = spell(field);
        let Some(left) = room.checked_sub(text.len()) else {
            shown.push(format!("…{} more", optional.len() - at));
            break;
        };
        room = left;
        shown.push(text);
    }
    shown.extend(
        rest.iter().filter(|rest| !rest.is("unknown")).map(|rest| format!("[key]: {}", brief(root, rest, 1))),
    );
    if shown.is_empty() { String::new() } else { format!("{{{}}}", shown.join(", ")) }
}

fn brief_field(root: &Value, field: &Field) -> String {
    match &field.kind {
        // That an optional parameter may also be null is not worth the room.
        Type::Union(branches) if !field.required => {
            let kept: Vec<_> = branches.iter().filter(|branch| !branch.is("null")).cloned().collect();
            brief(root, &Type::Union(kept), 0)
        }
        kind => brief(root, kind, 0),
    }
}

fn brief(root: &Value, kind: &Type, depth: usize) -> String {
    match kind {
        Type::Word(word) if word.len() > TYPE_ROOM => "string".into(),
        Type::Word(word) => word.clone(),
        _ if depth > MAX_DEPTH => "…".into(),
        Type::Reference(to) => {
            brief(root, &Type::of(root, follow(root, to).unwrap_or(&Value::Null)), depth + 1)
        }
        Type::Array(item) => match brief(root, item, depth + 1) {
            item if item.contains(" | ") => format!("({item})[]"),
            item => format!("{item}[]"),
        },
        Type::Tuple(..) => "[…]".into(),
        Type::Object(fields, _) => {
            let keys = fields.iter().map(Field::key).collect::<Vec<_>>().join(", ");
            if keys.is_empty() || keys.len() > TYPE_ROOM { "object".into() } else { format!("{{{keys}}}") }
        }
        Type::Intersection(parts) => {
            parts.first().map(|part| brief(root, part, depth + 1)).unwrap_or_default()
        }
        Type::Union(branches) => {
            let mut shown: Vec<String> = Vec::new();
            for text in branches.iter().take(12).map(|branch| brief(root, branch, depth + 1)) {
                if !shown.is_empty()
                    && shown.iter().map(|text| text.len() + 3).sum::<usize>() + text.len() > TYPE_ROOM
                {
                    return shown.join(" | ") + " | …";
                }
                if !shown.contains(&text) {
                    shown.push(text);
                }
            }
            shown.join(" | ") + if branches.len() > 12 { " | …" } else { "" }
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

//! Writes tools as a class for a Python stub file.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::Value;

use super::schema_type::{Field, Type, follow, notes};
use super::tool::Observed;
use super::{Tool, View};
use crate::display::one_line;

/// A large API can have chains of references that would overflow the stack.
const MAX_DEPTH: usize = 128;
/// The longest text of a referenced type, in bytes. The text is repeated at each use, so each level of
/// references can double it.
const MAX_REFERENCED_BYTES: usize = 8 << 10;
const KEYWORDS: &[&str] = &[
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def",
    "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is",
    "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
];

/// Adds an underscore to a name that is a Python keyword. The `tools` object in mcpx.py removes it again.
pub fn name(name: &str) -> String {
    if KEYWORDS.contains(&name) { format!("{name}_") } else { name.to_owned() }
}

pub fn class_name(namespace: &str) -> String {
    format!("_{namespace}_tools")
}

pub fn class(view: View, tools: &[&Tool], observed: &Observed) -> String {
    let mut out = String::new();
    let mut typed_dicts = TypedDicts { prefix: view.namespace, declared: IndexSet::new() };
    let _ =
        writeln!(out, "class {}:\n    {}", class_name(view.namespace), docstring(&view.introduction(), 1));
    let shared = view.catalog.shared_root(tools);
    let mut followed = HashMap::new();
    for tool in tools {
        let (input, output) = tool.schemas(observed);
        let mut parameters = Vec::new();
        let mut doc_text = tool.about().to_owned();
        let mut inputs = Renderer::new(shared.as_ref(), &input, &mut typed_dicts, &mut followed);
        let mut kind = Type::of(inputs.root, &input);
        if let Type::Reference(reference) = kind {
            kind = Type::of(inputs.root, follow(inputs.root, reference).unwrap_or(&Value::Null));
        }
        let (fields, mut has_extra_keys) = match &kind {
            Type::Object(fields, rest) => (fields.as_slice(), rest.is_some()),
            _ => (&[][..], true),
        };
        for field in fields {
            let is_identifier = field.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if is_identifier {
                let default = if field.required { "" } else { " = ..." };
                parameters.push(format!("{}: {}{default}", name(field.name), inputs.field(field)));
            } else {
                has_extra_keys = true;
            }
            let notes = one_line(&notes(field.schema));
            if !notes.is_empty() {
                doc_text += &format!("\n{}: {notes}", field.name);
            }
        }
        if !parameters.is_empty() {
            parameters.insert(0, "*".to_owned());
        }
        if has_extra_keys {
            parameters.push("**_more: Any".to_owned());
        }
        let mut outputs = Renderer::new(shared.as_ref(), &output, &mut typed_dicts, &mut followed);
        let result = outputs.render(&Type::of(outputs.root, &output));
        let _ = writeln!(
            out,
            "    def {}(_self, /{}) -> {result}:{}\n        {}",
            name(&tool.function),
            parameters.iter().map(|parameter| format!(", {parameter}")).collect::<String>(),
            if tool.is_observed(observed) { "  # observed" } else { "" },
            docstring(&doc_text, 2),
        );
    }
    let declared = typed_dicts.declared.iter().enumerate().map(|(index, members)| {
        format!("{0} = TypedDict(\"{0}\", {{{members}}})\n", typed_dicts.name(index))
    });
    declared.collect::<String>() + &out
}

/// The `TypedDict`s of one namespace, each declared once.
struct TypedDicts<'a> {
    prefix: &'a str,
    declared: IndexSet<String>,
}

impl TypedDicts<'_> {
    fn name(&self, index: usize) -> String {
        format!("_{}_{}", self.prefix, index + 1)
    }

    fn declare(&mut self, members: String) -> String {
        let (index, _) = self.declared.insert_full(members);
        self.name(index)
    }
}

/// Writes the types of one schema as Python annotations.
struct Renderer<'a, 'r> {
    root: &'a Value,
    typed_dicts: &'a mut TypedDicts<'r>,
    /// The annotation for each reference that has been followed.
    followed: &'a mut HashMap<String, String>,
    depth: usize,
}

impl<'a, 'r> Renderer<'a, 'r> {
    /// Clears `followed` unless the schemas are shared. A local reference has a different meaning in each
    /// schema.
    fn new(
        shared: Option<&'a Value>,
        own: &'a Value,
        typed_dicts: &'a mut TypedDicts<'r>,
        followed: &'a mut HashMap<String, String>,
    ) -> Self {
        if shared.is_none() {
            followed.clear();
        }
        Self { root: shared.unwrap_or(own), typed_dicts, followed, depth: 0 }
    }

    fn field(&mut self, field: &Field) -> String {
        if field.schema["type"] == "integer" && field.kind.is("number") {
            "int".into()
        } else {
            self.render(&field.kind)
        }
    }

    fn render(&mut self, kind: &Type) -> String {
        self.depth += 1;
        let rendered = if self.depth > MAX_DEPTH { "Any".into() } else { self.render_unchecked(kind) };
        self.depth -= 1;
        rendered
    }

    fn render_unchecked(&mut self, kind: &Type) -> String {
        match kind {
            Type::Word(word) => match word.as_str() {
                "string" => "str".into(),
                "number" => "float".into(),
                "boolean" | "true" | "false" => "bool".into(),
                "null" => "None".into(),
                _ if word.starts_with('"') || word.parse::<i64>().is_ok() => format!("Literal[{word}]"),
                _ => "Any".into(),
            },
            Type::Array(item) => format!("list[{}]", self.render(item)),
            Type::Tuple(..) => "list[Any]".into(),
            Type::Union(branches) => {
                let branches: IndexSet<_> = branches.iter().map(|branch| self.render(branch)).collect();
                branches.into_iter().collect::<Vec<_>>().join(" | ")
            }
            Type::Intersection(_) => "Any".into(),
            Type::Object(fields, Some(rest)) if fields.is_empty() => {
                format!("dict[str, {}]", self.render(rest))
            }
            Type::Object(_, Some(_)) => "dict[str, Any]".into(),
            Type::Object(fields, None) => {
                let mut member = |field: &Field| match (Value::from(field.name), self.field(field)) {
                    (key, kind) if field.required => format!("{key}: {kind}"),
                    (key, kind) => format!("{key}: NotRequired[{kind}]"),
                };
                let members = fields.iter().map(&mut member).collect::<Vec<_>>().join(", ");
                self.typed_dicts.declare(members)
            }
            Type::Reference(reference) => {
                if !self.followed.contains_key(*reference) {
                    // A recursive type becomes `Any` at the point where it refers to itself.
                    self.followed.insert((*reference).to_owned(), "Any".into());
                    let rendered = self
                        .render(&Type::of(self.root, follow(self.root, reference).unwrap_or(&Value::Null)));
                    if rendered.len() <= MAX_REFERENCED_BYTES {
                        self.followed.insert((*reference).to_owned(), rendered);
                    }
                }
                self.followed[*reference].clone()
            }
        }
    }
}

fn docstring(text: &str, depth: usize) -> String {
    let escaped = |line: &str| one_line(line).replace('\\', "\\\\").replace('"', "\\\"");
    let lines: Vec<_> = text.lines().map(escaped).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        "...".into()
    } else {
        format!("\"\"\"{}\"\"\"", lines.join(&format!("\n{}", "    ".repeat(depth))))
    }
}

//! Writes tools as a class for a Python stub file.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::Value;

use super::declarations::{Observed, notes};
use super::schema_type::{Field, Type, follow};
use super::{Tool, View};
use crate::display::one_line;

/// A large API has chains of references that would use up the stack.
const MAX_DEPTH: usize = 128;
/// A referenced type is written out at each use, so each level of references may double it.
const MAX_REFERENCED: usize = 8 << 10;
const KEYWORDS: &[&str] = &[
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def",
    "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is",
    "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
];

/// The name as Python lets it be written. A script's `tools` takes the added underscore off again.
pub fn name(name: &str) -> String {
    if KEYWORDS.contains(&name) { format!("{name}_") } else { name.to_owned() }
}

pub fn class_name(namespace: &str) -> String {
    format!("_{namespace}_tools")
}

pub fn class(view: View, tools: &[&Tool], observed: &Observed) -> String {
    let mut out = String::new();
    let mut records = Records { prefix: view.namespace, declared: IndexSet::new() };
    let _ =
        writeln!(out, "class {}:\n    {}", class_name(view.namespace), docstring(&view.introduction(), 1));
    let shared = view.catalog.shared_root(tools);
    let mut followed = HashMap::new();
    for tool in tools {
        let (input, output) = tool.schemas(observed);
        let mut parameters = Vec::new();
        let mut about = tool.about().to_owned();
        let mut inputs = Speller::new(shared.as_ref(), &input, &mut records, &mut followed);
        let mut kind = Type::of(inputs.root, &input);
        if let Type::Reference(to) = kind {
            kind = Type::of(inputs.root, follow(inputs.root, to).unwrap_or(&Value::Null));
        }
        let (fields, mut is_open) = match &kind {
            Type::Object(fields, rest) => (fields.as_slice(), rest.is_some()),
            _ => (&[][..], true),
        };
        for field in fields {
            let is_word = field.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_open |= !is_word;
            let default = if field.required { "" } else { " = ..." };
            parameters
                .extend(is_word.then(|| format!("{}: {}{default}", name(field.name), inputs.field(field))));
            about.extend(
                Some(one_line(&notes(field.schema)))
                    .filter(|notes| !notes.is_empty())
                    .map(|notes| format!("\n{}: {notes}", field.name)),
            );
        }
        let star = (!parameters.is_empty()).then(|| "*".to_owned());
        let parameters = star.into_iter().chain(parameters).chain(is_open.then(|| "**_more: Any".to_owned()));
        let mut outputs = Speller::new(shared.as_ref(), &output, &mut records, &mut followed);
        let result = outputs.spell(&Type::of(outputs.root, &output));
        let _ = writeln!(
            out,
            "    def {}(_self, /{}) -> {result}:{}\n        {}",
            name(&tool.function),
            parameters.map(|parameter| format!(", {parameter}")).collect::<String>(),
            if tool.is_observed(observed) { "  # observed" } else { "" },
            docstring(&about, 2),
        );
    }
    let declared = records
        .declared
        .iter()
        .enumerate()
        .map(|(at, members)| format!("{0} = TypedDict(\"{0}\", {{{members}}})\n", records.name(at)));
    declared.collect::<String>() + &out
}

/// The `TypedDict`s of one namespace, each declared once.
struct Records<'a> {
    prefix: &'a str,
    declared: IndexSet<String>,
}

impl Records<'_> {
    fn name(&self, at: usize) -> String {
        format!("_{}_{}", self.prefix, at + 1)
    }

    fn declare(&mut self, members: String) -> String {
        let (at, _) = self.declared.insert_full(members);
        self.name(at)
    }
}

struct Speller<'a, 'r> {
    root: &'a Value,
    records: &'a mut Records<'r>,
    followed: &'a mut HashMap<String, String>,
    depth: usize,
}

impl<'a, 'r> Speller<'a, 'r> {
    /// Only a reference to a shared schema means the same from one schema to the next.
    fn new(
        shared: Option<&'a Value>,
        own: &'a Value,
        records: &'a mut Records<'r>,
        followed: &'a mut HashMap<String, String>,
    ) -> Self {
        if shared.is_none() {
            followed.clear();
        }
        Self { root: shared.unwrap_or(own), records, followed, depth: 0 }
    }

    fn field(&mut self, field: &Field) -> String {
        if field.schema["type"] == "integer" && field.kind.is("number") {
            "int".into()
        } else {
            self.spell(&field.kind)
        }
    }

    fn spell(&mut self, kind: &Type) -> String {
        self.depth += 1;
        let spelt = if self.depth > MAX_DEPTH { "Any".into() } else { self.spell_parts(kind) };
        self.depth -= 1;
        spelt
    }

    fn spell_parts(&mut self, kind: &Type) -> String {
        match kind {
            Type::Word(word) => match word.as_str() {
                "string" => "str".into(),
                "number" => "float".into(),
                "boolean" | "true" | "false" => "bool".into(),
                "null" => "None".into(),
                _ if word.starts_with('"') || word.parse::<i64>().is_ok() => format!("Literal[{word}]"),
                _ => "Any".into(),
            },
            Type::Array(item) => format!("list[{}]", self.spell(item)),
            Type::Tuple(..) => "list[Any]".into(),
            Type::Union(branches) => {
                let branches: IndexSet<_> = branches.iter().map(|branch| self.spell(branch)).collect();
                branches.into_iter().collect::<Vec<_>>().join(" | ")
            }
            Type::Intersection(_) => "Any".into(),
            Type::Object(fields, Some(rest)) if fields.is_empty() => {
                format!("dict[str, {}]", self.spell(rest))
            }
            Type::Object(_, Some(_)) => "dict[str, Any]".into(),
            Type::Object(fields, None) => {
                let mut member = |field: &Field| match (Value::from(field.name), self.field(field)) {
                    (key, kind) if field.required => format!("{key}: {kind}"),
                    (key, kind) => format!("{key}: NotRequired[{kind}]"),
                };
                let members = fields.iter().map(&mut member).collect::<Vec<_>>().join(", ");
                self.records.declare(members)
            }
            Type::Reference(to) => {
                if !self.followed.contains_key(*to) {
                    // A type that mentions itself is `Any` at that point.
                    self.followed.insert((*to).to_owned(), "Any".into());
                    let spelt =
                        self.spell(&Type::of(self.root, follow(self.root, to).unwrap_or(&Value::Null)));
                    if spelt.len() <= MAX_REFERENCED {
                        self.followed.insert((*to).to_owned(), spelt);
                    }
                }
                self.followed[*to].clone()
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

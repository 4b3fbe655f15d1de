//! Writes tools as a TypeScript `declare namespace` block that `tsc --strict` accepts.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema_type::{Field, Type, follow, notes};
use super::shared::PREFIX;
pub use super::tool::Observed;
use super::{Tool, View, marks, names, python};
use crate::digest::sha256;

/// Global names that scripts or TypeScript's default libraries already use. A namespace with one of these
/// names is declared under `tools`, where a script can always reach it.
const TAKEN_GLOBALS: &[&str] = &[
    "tools", "console", "log", "emit", "session", "process", "call", "batch", "search", "describe",
    "readResource", "artifact", "globalThis", "undefined", "global", "blur", "caches", "closed",
    "cookieStore", "crypto", "customElements", "document", "event", "external", "frames", "history",
    "indexedDB", "length", "localStorage", "location", "locationbar", "menubar", "name", "navigation",
    "navigator", "opener", "orientation", "origin", "parent", "performance", "personalbar", "scheduler",
    "screen", "scrollbars", "self", "sessionStorage", "status", "statusbar", "toolbar", "top", "window",
    "Animation", "Array", "Audio", "Blob", "Boolean", "Cache", "Clipboard", "Comment", "Crypto", "Date",
    "Document", "Element", "Error", "Event", "File", "FileSystem", "Function", "Geolocation", "Headers",
    "History", "Image", "JSON", "Keyboard", "Location", "Lock", "Map", "Math", "Navigator", "Node",
    "Notification", "Number", "Object", "Option", "Performance", "Permissions", "Plugin", "Promise", "Proxy",
    "Range", "Report", "Request", "Response", "Scheduler", "Screen", "Selection", "Set", "Storage", "String",
    "Symbol", "Text", "ToolError", "URL", "WebSocket", "Window", "Worker",
];

pub fn is_taken(namespace: &str) -> bool {
    TAKEN_GLOBALS.contains(&namespace)
}

/// Comparing definitions one by one is slow. A schema with more definitions than this shares them only with a
/// schema whose definitions are all identical.
const MAX_COMPARED: usize = 128;
/// The longest chain of aliases with no object or array between them.
const MAX_CHAIN: usize = 128;

/// The language and the audience of the declarations.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// TypeScript for a person or a model to read.
    #[default]
    TypeScript,
    /// TypeScript for the compiler, inside a client file. A result of unknown type is `any`.
    Client,
    Python,
}

pub fn write(form: Form, view: View, tools: &[&Tool], observed: &Observed) -> String {
    if form == Form::Python {
        return python::class(view, tools, observed);
    }
    let mut out = String::new();
    comment(&mut out, &view.introduction(), 0);
    let opening = match form {
        Form::Client => "namespace ",
        _ if is_taken(view.namespace) => "declare namespace tools.",
        _ => "declare namespace ",
    };
    let is_client = form == Form::Client;
    let _ = writeln!(out, "{opening}{} {{", if is_client { view.namespace } else { view.label });
    let mut aliases = Aliases::default();
    let shared = view.catalog.shared_root(tools);
    let mut references = Vec::new();
    if let Some(root) = &shared
        && let Some(definitions) = root["$defs"].as_object()
    {
        references.extend(definitions.keys().map(|name| format!("{PREFIX}{name}")));
    }
    let all = Type::Union(references.iter().map(|reference| Type::Reference(reference)).collect());
    // A shared schema has the same meaning for every tool, so all shared schemas are declared at once.
    let shared_names = shared.as_ref().map(|root| aliases.declare(root, &all, "", true));
    let mut type_text = |root: &Value, kind: &Type, owner: &str| match &shared_names {
        Some(names) => render(kind, names, 1),
        None => render(kind, &aliases.declare(root, kind, owner, false), 1),
    };
    for tool in tools {
        let (input, output) = tool.schemas(observed);
        let kind = Type::of(shared.as_ref().unwrap_or(&input), &input);
        let parameter = if kind.is_empty() {
            String::new()
        } else {
            let name = if kind.is_optional() { "args?" } else { "args" };
            format!("{name}: {}", type_text(&input, &kind, &format!("{} args", tool.function)))
        };
        let result_type = Type::of(shared.as_ref().unwrap_or(&output), &output);
        let result = type_text(&output, &result_type, &format!("{} result", tool.function));
        let result = match result.as_str() {
            "unknown" if form == Form::Client => "any".into(),
            _ if tool.is_observed(observed) => format!("/* observed */ {result}"),
            _ => result,
        };
        comment(&mut out, &format!("{}{}", tool.about(), marks::suffix(&tool.marks.words())), 1);
        let _ = writeln!(out, "  function {}({parameter}): Promise<{result}>;", tool.label);
        if is_client && tool.label != tool.function {
            let _ = writeln!(out, "  const {}: typeof {};", tool.function, tool.label);
        }
    }
    out += &aliases.declared;
    out += "}\n";
    if is_client && view.label != view.namespace && view.tools().next().is_some() {
        let _ = writeln!(out, "const {}: typeof {};", view.label, view.namespace);
    }
    out
}

/// The type aliases of one namespace. Servers repeat their `$defs` in every tool, so identical definitions
/// are declared only once.
#[derive(Default)]
struct Aliases {
    by_digest: HashMap<String, String>,
    taken: HashSet<String>,
    numbering: names::Numbering,
    declared: String,
}

impl Aliases {
    /// Declares an alias for each reference that `kind` leads to, and returns the alias names by reference.
    ///
    /// `owner` is the name to use for a reference to the root schema.
    fn declare<'a>(
        &mut self,
        root: &'a Value,
        kind: &Type<'a>,
        owner: &str,
        is_shared: bool,
    ) -> HashMap<&'a str, String> {
        let targets = reachable(root, kind);
        let mut names = HashMap::new();
        let mut new_references = Vec::new();
        let common_prefix = if is_shared {
            Some(String::new())
        } else {
            (targets.len() > MAX_COMPARED).then(|| digest(root, targets.keys().copied()))
        };
        for &reference in targets.keys() {
            let digest = match &common_prefix {
                Some(all) => format!("{all}{reference}"),
                None => digest(root, reachable_from(&targets, reference)),
            };
            if !self.by_digest.contains_key(&digest) {
                let name = self.unused_name(reference.rsplit_once('/').map_or(owner, |(_, last)| last));
                self.by_digest.insert(digest.clone(), name);
                new_references.push(reference);
            }
            names.insert(reference, self.by_digest[&digest].clone());
        }
        for reference in new_references {
            let body = if is_circular(&targets, reference) {
                "unknown".into()
            } else {
                render(&targets[reference], &names, 1)
            };
            comment(&mut self.declared, &notes(follow(root, reference).unwrap_or(&Value::Null)), 1);
            let _ = writeln!(self.declared, "  type {} = {body};", names[reference]);
        }
        names
    }

    fn unused_name(&mut self, hint: &str) -> String {
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        let words = hint.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let base = names::identifier(&words.map(capitalise).collect::<String>());
        self.numbering.name(&base, "", |name| name != "Promise" && self.taken.insert(name.to_owned()))
    }
}

type Targets<'a> = IndexMap<&'a str, Type<'a>>;

/// Finds each `$ref` that is reachable from `kind`, with the type that it points to.
fn reachable<'a>(root: &'a Value, kind: &Type<'a>) -> Targets<'a> {
    let mut targets = Targets::new();
    let mut waiting = references(kind, true);
    while let Some(reference) = waiting.pop() {
        targets.entry(reference).or_insert_with(|| {
            let target = Type::of(root, follow(root, reference).unwrap_or(&Value::Null));
            waiting.extend(references(&target, true));
            target
        });
    }
    targets
}

/// Lists the references in a type. References inside objects and arrays are included only if `nested` is
/// true.
fn references<'a>(kind: &Type<'a>, nested: bool) -> Vec<&'a str> {
    let inner: Vec<&Type> = match kind {
        Type::Reference(reference) => return vec![reference],
        Type::Union(parts) | Type::Intersection(parts) => parts.iter().collect(),
        Type::Array(item) if nested => vec![item],
        Type::Tuple(members, _, rest) if nested => members.iter().chain(rest.as_deref()).collect(),
        Type::Object(fields, rest) if nested => {
            fields.iter().map(|field| &field.kind).chain(rest.as_deref()).collect()
        }
        _ => Vec::new(),
    };
    inner.into_iter().rev().flat_map(|kind| references(kind, nested)).collect()
}

/// Returns `start` and every reference that is reachable from it.
fn reachable_from<'a>(targets: &Targets<'a>, start: &'a str) -> IndexSet<&'a str> {
    let mut seen = IndexSet::new();
    let mut waiting = vec![start];
    while let Some(reference) = waiting.pop() {
        if seen.insert(reference) {
            waiting.extend(references(&targets[reference], true));
        }
    }
    seen
}

/// Hashes the references together with the text of their schemas.
fn digest<'a>(root: &Value, references: impl IntoIterator<Item = &'a str>) -> String {
    let written = |reference| format!("{reference}={}", follow(root, reference).unwrap_or(&Value::Null));
    sha256(references.into_iter().map(written).collect::<String>().as_bytes())
}

/// Whether an alias refers to itself outside any object or array, which TypeScript forbids. A chain longer
/// than `MAX_CHAIN` also counts as circular.
fn is_circular(targets: &Targets, reference: &str) -> bool {
    let mut seen = HashSet::new();
    let mut level = vec![reference];
    for _ in 0..MAX_CHAIN {
        level = level
            .iter()
            .flat_map(|from| references(&targets[from], false))
            .filter(|to| seen.insert(*to))
            .collect();
        if level.is_empty() {
            return seen.contains(reference);
        }
    }
    true
}

fn render(kind: &Type, names: &HashMap<&str, String>, depth: usize) -> String {
    let parenthesized = |kind: &Type| kind.parenthesize(render(kind, names, depth));
    match kind {
        Type::Word(word) => word.clone(),
        Type::Reference(reference) => names[reference].clone(),
        Type::Array(item) => parenthesized(item) + "[]",
        Type::Tuple(members, required, rest) => {
            let members = members
                .iter()
                .enumerate()
                .map(|(index, member)| parenthesized(member) + if index < *required { "" } else { "?" });
            let rest = rest.iter().map(|rest| format!("...{}[]", parenthesized(rest)));
            format!("[{}]", members.chain(rest).collect::<Vec<_>>().join(", "))
        }
        Type::Union(branches) => branches.iter().map(parenthesized).collect::<Vec<_>>().join(" | "),
        Type::Intersection(parts) => parts.iter().map(parenthesized).collect::<Vec<_>>().join(" & "),
        Type::Object(fields, rest) => render_object(fields, rest.as_deref(), names, depth),
    }
}

fn render_object(
    fields: &[Field],
    rest: Option<&Type>,
    names: &HashMap<&str, String>,
    depth: usize,
) -> String {
    let named = fields.iter().map(|field| {
        (notes(field.schema), format!("{}: {}", field.key(), render(&field.kind, names, depth + 1)))
    });
    let index_signature =
        rest.map(|rest| (String::new(), format!("[key: string]: {}", render(rest, names, depth + 1))));
    let members: Vec<(String, String)> = named.chain(index_signature).collect();
    if members.is_empty() {
        return "{}".into();
    }
    if members.iter().all(|(notes, member)| notes.is_empty() && !member.contains('\n')) {
        let members: Vec<_> = members.into_iter().map(|(_, member)| member).collect();
        return format!("{{ {} }}", members.join("; "));
    }
    let mut out = String::from("{\n");
    for (notes, member) in members {
        comment(&mut out, &notes, depth + 1);
        let _ = writeln!(out, "{}{member};", "  ".repeat(depth + 1));
    }
    out + &"  ".repeat(depth) + "}"
}

fn comment(out: &mut String, text: &str, depth: usize) {
    // A server's text must not end the comment, or contain compiler directives or terminal escape codes.
    let text = text
        .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
        .replace("*/", "*\\/")
        .replace("@ts-", "ts-");
    let indent = "  ".repeat(depth);
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if !lines.is_empty() {
        let _ = writeln!(out, "{indent}/** {} */", lines.join(&format!("\n{indent} * ")));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;

    #[test]
    fn shared_definitions_are_declared_once_and_different_ones_apart() {
        let tool = |name: &str, leaf: &str| {
            let node =
                json!({"properties": {"next": {"$ref": "#/$defs/node"}, "leaf": {"$ref": "#/$defs/leaf"}}});
            let defs = json!({"node": node, "leaf": {"type": leaf}});
            let schema =
                json!({"properties": {"n": {"$ref": "#/$defs/node"}}, "required": ["n"], "$defs": defs});
            json!({"name": name, "inputSchema": schema})
        };
        let sample = Sample::new(
            "ns",
            json!([tool("a", "string"), tool("b", "string"), tool("c", "integer"), {"name": "hidden"}]),
        );
        let tools: Vec<_> = sample.view().tools().collect();
        insta::assert_snapshot!(write(Form::TypeScript, sample.view(), &tools, &Observed::new()), @r"
        declare namespace ns {
          function a(args: { n: Node }): Promise<unknown>;
          function b(args: { n: Node }): Promise<unknown>;
          function c(args: { n: Node2 }): Promise<unknown>;
          type Node = { next?: Node; leaf?: Leaf };
          type Leaf = string;
          type Node2 = { next?: Node2; leaf?: Leaf2 };
          type Leaf2 = number;
        }
        ");
    }
}

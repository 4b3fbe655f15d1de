//! Writes tools as a TypeScript `declare namespace` block that `tsc --strict` accepts.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema_type::{Field, Type, follow};
use super::shared::PREFIX;
use super::{Tool, View, names, python};
use crate::digest::sha256;

/// Globals of scripts, and those of TypeScript's default libraries that a server may be named
/// after. A namespace of such a name is declared under `tools`, where it can always be reached.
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

/// Keywords that a type cannot say, and that a caller needs to know.
const LIMITS: [&str; 6] = ["default", "format", "minimum", "maximum", "maxLength", "maxItems"];

/// With more definitions than this, a schema shares them only with one that has all the same.
const MAX_COMPARED: usize = 128;
/// Of names that stand for another with no object or array between them.
const MAX_CHAIN: usize = 128;

/// Whom the declarations are for.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// A reader.
    #[default]
    TypeScript,
    /// The compiler, inside a client file. A result of no known type may be used freely.
    Client,
    Python,
}

/// By tool, the schema of the results that it has been seen to give.
pub type Observed = HashMap<String, Value>;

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
    let _ = writeln!(out, "{opening}{} {{", view.namespace);
    let mut aliases = Aliases::default();
    let shared = view.catalog.shared_root(tools);
    let references = shared.iter().flat_map(|root| root["$defs"].as_object()).flatten();
    let references: Vec<_> = references.map(|(name, _)| format!("{PREFIX}{name}")).collect();
    let all = Type::Union(references.iter().map(|reference| Type::Reference(reference)).collect());
    // A shared schema means the same to every tool, so all are declared at once.
    let shared_names = shared.as_ref().map(|root| aliases.declare(root, &all, "", true));
    let mut spelt = |root: &Value, kind: &Type, owner: &str| match &shared_names {
        Some(names) => spell(kind, names, 1),
        None => spell(kind, &aliases.declare(root, kind, owner, false), 1),
    };
    for tool in tools {
        let (input, output) = tool.schemas(observed);
        let kind = Type::of(shared.as_ref().unwrap_or(&input), &input);
        let parameter = if kind.is_empty() {
            String::new()
        } else {
            let name = if kind.is_optional() { "args?" } else { "args" };
            format!("{name}: {}", spelt(&input, &kind, &format!("{} args", tool.function)))
        };
        let result = spelt(
            &output,
            &Type::of(shared.as_ref().unwrap_or(&output), &output),
            &format!("{} result", tool.function),
        );
        let result = match result.as_str() {
            "unknown" if form == Form::Client => "any".into(),
            _ if tool.is_observed(observed) => format!("/* observed */ {result}"),
            _ => result,
        };
        comment(&mut out, tool.about(), 1);
        let _ = writeln!(out, "  function {}({parameter}): Promise<{result}>;", tool.function);
    }
    out + &aliases.declared + "}\n"
}

/// The named types of one namespace. Servers repeat their `$defs` in every tool, so those that
/// mean the same are declared once.
#[derive(Default)]
struct Aliases {
    by_meaning: HashMap<String, String>,
    taken: HashSet<String>,
    numbering: names::Numbering,
    declared: String,
}

impl Aliases {
    /// Declares what `kind` refers to, and gives the names. `owner` names the root, if that is referred to.
    fn declare<'a>(
        &mut self,
        root: &'a Value,
        kind: &Type<'a>,
        owner: &str,
        is_shared: bool,
    ) -> HashMap<&'a str, String> {
        let targets = reachable(root, kind);
        let mut names = HashMap::new();
        let mut fresh = Vec::new();
        let of_all = if is_shared {
            Some(String::new())
        } else {
            (targets.len() > MAX_COMPARED).then(|| meaning(root, targets.keys().copied()))
        };
        for &reference in targets.keys() {
            let meaning = match &of_all {
                Some(all) => format!("{all}{reference}"),
                None => meaning(root, closure(&targets, reference)),
            };
            if !self.by_meaning.contains_key(&meaning) {
                let name = self.free_name(reference.rsplit_once('/').map_or(owner, |(_, last)| last));
                self.by_meaning.insert(meaning.clone(), name);
                fresh.push(reference);
            }
            names.insert(reference, self.by_meaning[&meaning].clone());
        }
        for reference in fresh {
            let body = if is_circular(&targets, reference) {
                "unknown".into()
            } else {
                spell(&targets[reference], &names, 1)
            };
            comment(&mut self.declared, &notes(follow(root, reference).unwrap_or(&Value::Null)), 1);
            let _ = writeln!(self.declared, "  type {} = {body};", names[reference]);
        }
        names
    }

    fn free_name(&mut self, hint: &str) -> String {
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        let words = hint.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let base = names::identifier(&words.map(capitalise).collect::<String>());
        self.numbering.name(&base, "", |name| name != "Promise" && self.taken.insert(name.to_owned()))
    }
}

type Targets<'a> = IndexMap<&'a str, Type<'a>>;

/// Each `$ref` that `kind` leads to, with the type there.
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

/// The references in a type; those inside objects and arrays only if `nested`.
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

/// A reference, and all that it leads to.
fn closure<'a>(targets: &Targets<'a>, start: &'a str) -> IndexSet<&'a str> {
    let mut seen = IndexSet::new();
    let mut waiting = vec![start];
    while let Some(reference) = waiting.pop() {
        if seen.insert(reference) {
            waiting.extend(references(&targets[reference], true));
        }
    }
    seen
}

/// A digest that is the same for references whose schemas are written alike.
fn meaning<'a>(root: &Value, references: impl IntoIterator<Item = &'a str>) -> String {
    let written = |reference| format!("{reference}={}", follow(root, reference).unwrap_or(&Value::Null));
    sha256(references.into_iter().map(written).collect::<String>().as_bytes())
}

/// TypeScript allows a type to mention itself only inside an object or an array. Too long a chain counts as a circle.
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

fn spell(kind: &Type, names: &HashMap<&str, String>, depth: usize) -> String {
    let enclosed = |kind: &Type| kind.enclose(spell(kind, names, depth));
    match kind {
        Type::Word(word) => word.clone(),
        Type::Reference(reference) => names[reference].clone(),
        Type::Array(item) => enclosed(item) + "[]",
        Type::Tuple(members, required, rest) => {
            let members = members
                .iter()
                .enumerate()
                .map(|(at, member)| enclosed(member) + if at < *required { "" } else { "?" });
            let rest = rest.iter().map(|rest| format!("...{}[]", enclosed(rest)));
            format!("[{}]", members.chain(rest).collect::<Vec<_>>().join(", "))
        }
        Type::Union(branches) => branches.iter().map(enclosed).collect::<Vec<_>>().join(" | "),
        Type::Intersection(parts) => parts.iter().map(enclosed).collect::<Vec<_>>().join(" & "),
        Type::Object(fields, rest) => spell_object(fields, rest.as_deref(), names, depth),
    }
}

fn spell_object(
    fields: &[Field],
    rest: Option<&Type>,
    names: &HashMap<&str, String>,
    depth: usize,
) -> String {
    let named = fields.iter().map(|field| {
        (notes(field.schema), format!("{}: {}", field.key(), spell(&field.kind, names, depth + 1)))
    });
    let further =
        rest.map(|rest| (String::new(), format!("[key: string]: {}", spell(rest, names, depth + 1))));
    let members: Vec<(String, String)> = named.chain(further).collect();
    if members.is_empty() {
        return "{}".into();
    }
    if members.iter().all(|(notes, member)| notes.is_empty() && !member.contains('\n')) {
        return format!(
            "{{ {} }}",
            members.into_iter().map(|(_, member)| member).collect::<Vec<_>>().join("; ")
        );
    }
    let mut out = String::from("{\n");
    for (notes, member) in members {
        comment(&mut out, &notes, depth + 1);
        let _ = writeln!(out, "{}{member};", "  ".repeat(depth + 1));
    }
    out + &"  ".repeat(depth) + "}"
}

pub(super) fn notes(schema: &Value) -> String {
    let mut notes = schema["description"].as_str().unwrap_or_default().trim().to_owned();
    for (keyword, value) in LIMITS.map(|keyword| (keyword, &schema[keyword])) {
        // Schema generators give every integer the limits of a double.
        let says_nothing = value.is_null() || value.as_f64().is_some_and(|number| number.abs() > 9e15);
        if !says_nothing {
            let _ = write!(notes, " @{keyword} {value}");
        }
    }
    notes
}

fn comment(out: &mut String, text: &str, depth: usize) {
    // A server's words may neither end the comment nor direct the compiler or the terminal.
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

//! Generates the files that declare a script's globals for an editor or a type checker.

use std::fmt::Write;

use super::built_in::{self, API};
use crate::api::operations::Declarations;
use crate::catalog::{declarations, python};

/// Builds the TypeScript client file from declarations in `Form::Client`.
pub fn typescript(blocks: &[Declarations]) -> String {
    let mut out = include_str!("client.ts").to_owned();
    for Declarations { namespace, label, types } in blocks {
        let _ = writeln!(out, "declare namespace $catalog {{\n{types}}}");
        let has_tools = types.contains("\n  function ");
        let can_be_global = !declarations::is_taken(namespace)
            && built_in::can_be_global(namespace)
            && !API.contains(&namespace.as_str());
        if let Some(label) = label.as_ref().filter(|_| has_tools) {
            let _ = writeln!(out, "declare global {{ var {label}: Tools[\"{namespace}\"]; }}");
        }
        if !has_tools || !can_be_global {
            continue;
        }
        let binding = format!("{namespace}: Tools[\"{namespace}\"];");
        let _ = writeln!(out, "export declare const {binding}");
        // The DOM's types already declare functions such as `fetch`, and a global `var` would conflict with
        // them.
        if !built_in::is_built_in(namespace) {
            let _ = writeln!(out, "declare global {{ var {binding} }}");
        }
    }
    out
}

/// Changes each observed result type in a client file to `any`, because the next result may have another
/// shape.
pub fn without_observed_types(client: &str) -> String {
    client.replace("Promise</* observed */ ", "Promise<any | ")
}

/// Builds the Python stub file from declarations in `Form::Python`.
pub fn python(blocks: &[Declarations]) -> String {
    let classes: String = blocks.iter().map(|block| format!("\n{}", block.types)).collect();
    let member = |Declarations { namespace, .. }: &Declarations| {
        format!("    {}: {}\n", python::name(namespace), python::class_name(namespace))
    };
    let members: String = blocks.iter().map(member).collect();
    let by_name = "    def __getitem__(self, namespace: str) -> Any: ...\n";
    format!(
        "{}{classes}\nclass _Tools:\n{members}{by_name}\ntools: _Tools\n",
        include_str!("outside/stub.pyi")
    )
}

/// Whether mcpx generated this file, and so may overwrite it.
pub fn is_generated(text: &str) -> bool {
    text.lines().next().is_some_and(|first| first.contains("Written by `mcpx types "))
}

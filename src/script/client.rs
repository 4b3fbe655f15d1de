//! The files that tell an editor or a type checker what a script has.

use std::fmt::Write;

use super::program::API;
use crate::api::operations::Declarations;
use crate::catalog::{declarations, python};

/// From blocks in the client form.
pub fn typescript(blocks: &[Declarations]) -> String {
    let mut out = include_str!("client.ts").to_owned();
    for Declarations { namespace, types } in blocks {
        let _ = writeln!(out, "declare namespace $catalog {{\n{types}}}");
        let has_tools = types.contains("\n  function ");
        let kind = format!("{namespace}: Tools[\"{namespace}\"];");
        if has_tools
            && !declarations::is_taken(namespace)
            && super::built_in::can_be_global(namespace)
            && !API.contains(&namespace.as_str())
        {
            // `fetch` is the DOM's as well, and only a namespace can be declared beside a function.
            let _ = if super::built_in::is_built_in(namespace) {
                writeln!(out, "export declare const {kind}")
            } else {
                writeln!(out, "export declare const {kind}\ndeclare global {{ var {kind} }}")
            };
        }
    }
    out
}

/// The client file with `any` for each observed result, since the next may have another shape.
pub fn without_guesses(client: &str) -> String {
    client.replace("Promise</* observed */ ", "Promise<any | ")
}

/// From blocks in the Python form.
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

/// Whether a file is one of these, and so may be written over.
pub fn is_generated(text: &str) -> bool {
    text.lines().next().is_some_and(|first| first.contains("Written by `mcpx types "))
}

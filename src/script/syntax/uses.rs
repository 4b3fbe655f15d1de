//! Finds each use of a global, or of an import from a built-in module or the client file.

use oxc::ast::AstKind;
use oxc::ast::ast::{Expression, UnaryOperator};
use oxc::semantic::{NodeId, Semantic};
use oxc::span::GetSpan;
use serde::Deserialize;

use super::doubt::DoubtAnalysis;
use super::literal;
use super::role::Role;
use crate::api::operations::Tolerance;
use crate::catalog::literal::Literal;
use crate::script::built_in::is_client;

/// A name with the members that are read from it, as in `tools.git.status`.
#[derive(Deserialize)]
pub struct Use {
    /// The name and its members. For the `fs` module, the path starts with `node:fs`.
    pub path: Vec<String>,
    /// The arguments, if this use is a call.
    pub args: Option<Vec<Literal>>,
    pub doubt: Tolerance,
    /// The byte offset in the source.
    pub offset: usize,
}

pub fn all(semantic: &Semantic, role: Role) -> Vec<Use> {
    let mut doubts = DoubtAnalysis::new(semantic, role);
    let mut uses = Vec::new();
    for node in semantic.nodes().iter() {
        let id = node.id();
        let offset = node.kind().span().start as usize;
        match node.kind() {
            AstKind::IdentifierReference(_) => {
                let Some((root, is_declared)) = root(semantic, id) else { continue };
                let mut found = follow_members(semantic, id, root, offset);
                if found.args.is_some() {
                    found.doubt = found.doubt.max(doubts.of(id));
                }
                if is_declared {
                    found.doubt = found.doubt.max(Tolerance::Probed);
                }
                uses.push(found);
            }
            // These methods give different results on an engine without `Intl`.
            AstKind::CallExpression(call) if let Some(name) = call.callee_name() => {
                let uses_locale =
                    name.starts_with("toLocale") && (name.ends_with("String") || !call.arguments.is_empty());
                if uses_locale || name == "localeCompare" {
                    uses.push(Use {
                        path: vec!["Intl".into()],
                        args: None,
                        doubt: Tolerance::Probed,
                        offset,
                    });
                }
            }
            _ => {}
        }
    }
    uses
}

/// Returns the path that an identifier refers to, and whether the script has a `declare` statement for it.
/// Returns `None` for the script's own variables.
fn root(semantic: &Semantic, id: NodeId) -> Option<(Vec<String>, bool)> {
    let nodes = semantic.nodes();
    let scoping = semantic.scoping();
    let AstKind::IdentifierReference(name) = nodes.kind(id) else { return None };
    let reference = scoping.get_reference(name.reference_id());
    if !reference.is_value() {
        return None;
    }
    let symbol = reference.symbol_id();
    let Some(symbol) = symbol.filter(|symbol| !scoping.symbol_flags(*symbol).is_ambient()) else {
        return Some((vec![name.name.to_string()], symbol.is_some()));
    };
    let declaration = scoping.symbol_declaration(symbol);
    let AstKind::ImportDeclaration(import) = nodes.parent_kind(declaration) else { return None };
    let (member, is_default) = match nodes.kind(declaration) {
        AstKind::ImportSpecifier(named) if named.imported.name() != "default" => {
            (Some(named.imported.name().to_string()), false)
        }
        kind => (None, !matches!(kind, AstKind::ImportNamespaceSpecifier(_))),
    };
    let module: &[&str] = match import.source.value.trim_start_matches("node:") {
        "fs" => &["node:fs"],
        "fs/promises" => &["node:fs", "promises"],
        "process" => &["process"],
        specifier if is_client(specifier) && is_default => &["tools"],
        specifier if is_client(specifier) => &["globalThis"],
        _ => return None,
    };
    Some((module.iter().map(|&word| word.to_owned()).chain(member).collect(), false))
}

/// Extends `path` with the members that are read from the identifier, up to the first call.
fn follow_members(semantic: &Semantic, id: NodeId, path: Vec<String>, offset: usize) -> Use {
    let mut found = Use { path, args: None, doubt: Tolerance::None, offset };
    let mut span = semantic.nodes().kind(id).span();
    for parent in semantic.nodes().ancestor_kinds(id) {
        let is_optional = match parent {
            AstKind::StaticMemberExpression(member) => {
                found.path.push(member.property.name.to_string());
                member.optional
            }
            AstKind::ComputedMemberExpression(member)
                if member.object.span() == span
                    && let Expression::StringLiteral(key) = &member.expression =>
            {
                found.path.push(key.value.to_string());
                member.optional
            }
            AstKind::CallExpression(call) if call.callee.span() == span => {
                found.args = Some(
                    call.arguments.iter().map(|argument| literal::of(argument.as_expression())).collect(),
                );
                call.optional
            }
            AstKind::UnaryExpression(unary) if unary.operator == UnaryOperator::Typeof => true,
            AstKind::ParenthesizedExpression(_)
            | AstKind::TSNonNullExpression(_)
            | AstKind::TSAsExpression(_) => false,
            _ => break,
        };
        if is_optional {
            found.doubt = Tolerance::Probed;
        }
        span = parent.span();
        if found.args.is_some() {
            break;
        }
    }
    if found.path.len() > 1 && found.path[0] == "globalThis" {
        found.path.remove(0);
    }
    found
}

//! Finds code that may be skipped because of an earlier `return`, `throw`, `break`, `continue` or exit.

use std::collections::HashMap;

use oxc::ast::AstKind;
use oxc::semantic::{NodeId, Semantic};
use oxc::span::GetSpan;

use super::catching::exits;

/// For each function, loop or file that can be left early, the offset just after its first early exit.
pub struct EarlyExits(HashMap<NodeId, u32>);

impl EarlyExits {
    pub fn new(semantic: &Semantic) -> Self {
        let nodes = semantic.nodes();
        let mut first_exits = HashMap::new();
        let mut record_exit = |id: NodeId, is_exited_scope: fn(AstKind) -> bool| {
            let scope = nodes.ancestor_ids(id).find(|id| is_exited_scope(nodes.kind(*id)))?;
            let end = nodes.kind(id).span().end;
            first_exits.entry(scope).and_modify(|from| *from = end.min(*from)).or_insert(end);
            Some(scope)
        };
        for node in nodes.iter() {
            let id = node.id();
            match node.kind() {
                AstKind::BreakStatement(jump) if jump.label.is_none() => {
                    record_exit(id, |kind| {
                        kind.is_iteration_statement() || matches!(kind, AstKind::SwitchStatement(_))
                    });
                }
                AstKind::ContinueStatement(jump) if jump.label.is_none() => {
                    record_exit(id, |kind| kind.is_iteration_statement());
                }
                AstKind::ReturnStatement(_)
                | AstKind::ThrowStatement(_)
                | AstKind::BreakStatement(_)
                | AstKind::ContinueStatement(_) => _ = record_exit(id, is_body),
                // A call to a function that exits is also an exit.
                AstKind::CallExpression(call) if exits(call) => {
                    let Some(body) = record_exit(id, is_body) else { continue };
                    let name = match (nodes.kind(body), nodes.parent_kind(body)) {
                        (_, AstKind::VariableDeclarator(variable)) => variable.id.get_binding_identifier(),
                        (AstKind::Function(function), _) => function.id.as_ref(),
                        _ => None,
                    };
                    let Some(name) = name else { continue };
                    for reference in semantic.scoping().get_resolved_references(name.symbol_id()) {
                        record_exit(reference.node_id(), is_body);
                    }
                }
                _ => {}
            }
        }
        Self(first_exits)
    }

    pub fn may_skip(&self, semantic: &Semantic, id: NodeId) -> bool {
        let start = semantic.nodes().kind(id).span().start;
        semantic.nodes().ancestor_ids(id).any(|scope| self.0.get(&scope).is_some_and(|from| *from <= start))
    }
}

/// Whether the file has a `return` with a value outside all functions.
pub fn returns_a_value(semantic: &Semantic) -> bool {
    let nodes = semantic.nodes();
    nodes.iter().any(|node| {
        matches!(node.kind(), AstKind::ReturnStatement(statement) if statement.argument.is_some())
            && matches!(
                nodes.ancestor_kinds(node.id()).find(|kind| is_body(*kind)),
                Some(AstKind::Program(_))
            )
    })
}

pub fn is_body(kind: AstKind) -> bool {
    matches!(kind, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) | AstKind::Program(_))
}

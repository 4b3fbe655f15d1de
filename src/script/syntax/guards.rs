//! Finds the code that an earlier `return`, `throw`, `break`, `continue` or exit may keep from running.

use std::collections::HashMap;

use oxc::ast::AstKind;
use oxc::semantic::{NodeId, Semantic};
use oxc::span::GetSpan;

use super::catching::exits;

/// For each function, loop or file that can be left early, the offset from which that may have happened.
pub struct Guards(HashMap<NodeId, u32>);

impl Guards {
    pub fn new(semantic: &Semantic) -> Self {
        let nodes = semantic.nodes();
        let mut guards = HashMap::new();
        let mut leave = |id: NodeId, is_left: fn(AstKind) -> bool| {
            let scope = nodes.ancestor_ids(id).find(|id| is_left(nodes.kind(*id)))?;
            let end = nodes.kind(id).span().end;
            guards.entry(scope).and_modify(|from| *from = end.min(*from)).or_insert(end);
            Some(scope)
        };
        for node in nodes.iter() {
            let id = node.id();
            match node.kind() {
                AstKind::BreakStatement(jump) if jump.label.is_none() => {
                    leave(id, |kind| {
                        kind.is_iteration_statement() || matches!(kind, AstKind::SwitchStatement(_))
                    });
                }
                AstKind::ContinueStatement(jump) if jump.label.is_none() => {
                    leave(id, |kind| kind.is_iteration_statement());
                }
                AstKind::ReturnStatement(_)
                | AstKind::ThrowStatement(_)
                | AstKind::BreakStatement(_)
                | AstKind::ContinueStatement(_) => _ = leave(id, is_body),
                // To call a function that exits is to exit.
                AstKind::CallExpression(call) if exits(call) => {
                    let name = leave(id, is_body).and_then(|body| {
                        match (nodes.kind(body), nodes.parent_kind(body)) {
                            (_, AstKind::VariableDeclarator(variable)) => {
                                variable.id.get_binding_identifier()
                            }
                            (AstKind::Function(function), _) => function.id.as_ref(),
                            _ => None,
                        }
                    });
                    let uses = name
                        .iter()
                        .flat_map(|name| semantic.scoping().get_resolved_references(name.symbol_id()));
                    uses.for_each(|reference| _ = leave(reference.node_id(), is_body));
                }
                _ => {}
            }
        }
        Self(guards)
    }

    pub fn may_skip(&self, semantic: &Semantic, id: NodeId) -> bool {
        let start = semantic.nodes().kind(id).span().start;
        semantic.nodes().ancestor_ids(id).any(|scope| self.0.get(&scope).is_some_and(|from| *from <= start))
    }
}

fn is_body(kind: AstKind) -> bool {
    matches!(kind, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) | AstKind::Program(_))
}

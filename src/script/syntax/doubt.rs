//! Judges whether a script could be right although one of its calls fails. In doubt, it could.

use std::collections::HashMap;

use oxc::ast::AstKind;
use oxc::ast::ast::{BindingIdentifier, CallExpression};
use oxc::semantic::{NodeId, Semantic, SymbolId};
use oxc::span::GetSpan;

use super::Role;
use super::catching::{catches, could_catch, recovers};
use super::guards::Guards;
use crate::api::operations::Doubt;

pub struct Doubts<'s, 'a> {
    semantic: &'s Semantic<'a>,
    role: Role<'s>,
    /// Whether anything in the file could take a failure. If not, each one ends the script.
    can_catch: bool,
    guards: Guards,
    functions: HashMap<SymbolId, Doubt>,
}

impl<'s, 'a> Doubts<'s, 'a> {
    pub fn new(semantic: &'s Semantic<'a>, role: Role<'s>) -> Self {
        let nodes = semantic.nodes();
        let can_catch = nodes.iter().any(|node| could_catch(node.kind(), nodes.program()));
        Self { semantic, role, can_catch, guards: Guards::new(semantic), functions: HashMap::new() }
    }

    /// For the call that starts at this node.
    pub fn of(&mut self, id: NodeId) -> Doubt {
        let Role::Entry(export) = self.role else { return Doubt::Harmless };
        let nodes = self.semantic.nodes();
        let mut doubt =
            if self.guards.may_skip(self.semantic, id) { Doubt::Conditional } else { Doubt::None };
        let mut child = nodes.kind(id);
        // Until it is awaited, the failure is in a promise or a function, which may be handed to anything.
        let mut is_thrown = false;
        for parent in nodes.ancestor_kinds(id) {
            let span = child.span();
            let may_be_taken = self.can_catch && !is_thrown;
            let is_function = matches!(child, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_));
            let here = match parent {
                AstKind::TryStatement(attempt) if attempt.block.span == span && recovers(attempt) => {
                    Doubt::Harmless
                }
                AstKind::IfStatement(branch) if branch.test.span() != span => Doubt::Conditional,
                AstKind::ConditionalExpression(branch) if branch.test.span() != span => Doubt::Conditional,
                AstKind::LogicalExpression(either) if either.left.span() != span => Doubt::Conditional,
                AstKind::SwitchCase(_) | AstKind::CatchClause(_) => Doubt::Conditional,
                AstKind::ExportDefaultDeclaration(_)
                    if is_function && export.is_some_and(|name| name != "default") =>
                {
                    Doubt::Harmless
                }
                AstKind::Function(function)
                    if function.is_declaration()
                        && !matches!(
                            nodes.parent_kind(function.node_id()),
                            AstKind::ExportDefaultDeclaration(_)
                        )
                        && let Some(name) = &function.id =>
                {
                    return doubt.max(self.of_function(name));
                }
                AstKind::VariableDeclarator(variable)
                    if is_function && let Some(name) = variable.id.get_binding_identifier() =>
                {
                    return doubt.max(self.of_function(name));
                }
                AstKind::MethodDefinition(_)
                | AstKind::PropertyDefinition(_)
                | AstKind::ObjectProperty(_)
                    if is_function =>
                {
                    Doubt::Harmless
                }
                AstKind::CallExpression(call)
                    if may_be_taken
                        && (catches(call, nodes.program())
                            || (call.callee.span() != span && !passes_on(call))) =>
                {
                    Doubt::Harmless
                }
                AstKind::VariableDeclarator(_)
                | AstKind::AssignmentExpression(_)
                | AstKind::NewExpression(_)
                    if may_be_taken =>
                {
                    Doubt::Harmless
                }
                _ => Doubt::None,
            };
            is_thrown = match parent {
                AstKind::AwaitExpression(_) => true,
                AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) => false,
                _ => is_thrown,
            };
            (doubt, child) = (doubt.max(here), parent);
        }
        doubt
    }

    /// For a failure that leaves this function: the least doubt among its uses.
    fn of_function(&mut self, name: &BindingIdentifier) -> Doubt {
        let symbol = name.symbol_id();
        if matches!(self.role, Role::Entry(Some(export)) if name.name == export) {
            return Doubt::None;
        }
        if let Some(known) = self.functions.get(&symbol) {
            return *known;
        }
        // What a function's calls to itself come to.
        self.functions.insert(symbol, Doubt::Harmless);
        let semantic = self.semantic;
        let uses = semantic.scoping().get_resolved_references(symbol).map(|reference| reference.node_id());
        let of_use = |id| match semantic.nodes().parent_kind(id) {
            AstKind::ExportSpecifier(_) => Doubt::Harmless,
            _ => self.of(id),
        };
        let doubt = uses.map(of_use).min().unwrap_or(Doubt::Harmless);
        *self.functions.entry(symbol).insert_entry(doubt).get()
    }
}

/// Whether a failure among its arguments comes out of it again.
fn passes_on(call: &CallExpression) -> bool {
    matches!(call.callee_name(), Some("all" | "map" | "flatMap" | "forEach" | "then"))
}

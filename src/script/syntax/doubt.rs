//! Decides whether a script could still be correct if one of its calls fails.
//!
//! When the analysis is unsure, it assumes that the script could be correct.

use std::collections::HashMap;

use oxc::ast::AstKind;
use oxc::ast::ast::{BindingIdentifier, CallExpression};
use oxc::semantic::{NodeId, Semantic, SymbolId};
use oxc::span::GetSpan;

use super::catching::{catches, could_catch, recovers};
use super::early_exits::EarlyExits;
use super::role::Role;
use crate::api::operations::Tolerance;

pub struct DoubtAnalysis<'s, 'a> {
    semantic: &'s Semantic<'a>,
    role: Role<'s>,
    /// Whether anything in the file could catch an error. If not, every error ends the script.
    can_catch: bool,
    early_exits: EarlyExits,
    functions: HashMap<SymbolId, Tolerance>,
}

impl<'s, 'a> DoubtAnalysis<'s, 'a> {
    pub fn new(semantic: &'s Semantic<'a>, role: Role<'s>) -> Self {
        let nodes = semantic.nodes();
        let can_catch = nodes.iter().any(|node| could_catch(node.kind(), nodes.program()));
        Self { semantic, role, can_catch, early_exits: EarlyExits::new(semantic), functions: HashMap::new() }
    }

    /// Analyzes the call that starts at this node.
    pub fn of(&mut self, id: NodeId) -> Tolerance {
        let Role::Entry(export) = self.role else { return Tolerance::Harmless };
        let nodes = self.semantic.nodes();
        let mut doubt = if self.early_exits.may_skip(self.semantic, id) {
            Tolerance::Conditional
        } else {
            Tolerance::None
        };
        let mut child = nodes.kind(id);
        // Until the call is awaited, its error is inside a promise or a function, which may be passed to any
        // code.
        let mut is_thrown = false;
        for parent in nodes.ancestor_kinds(id) {
            let span = child.span();
            let may_be_caught = self.can_catch && !is_thrown;
            let is_function = matches!(child, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_));
            let here = match parent {
                AstKind::TryStatement(statement) if statement.block.span == span && recovers(statement) => {
                    Tolerance::Harmless
                }
                AstKind::IfStatement(branch) if branch.test.span() != span => Tolerance::Conditional,
                AstKind::ConditionalExpression(branch) if branch.test.span() != span => {
                    Tolerance::Conditional
                }
                AstKind::LogicalExpression(either) if either.left.span() != span => Tolerance::Conditional,
                AstKind::SwitchCase(_) | AstKind::CatchClause(_) => Tolerance::Conditional,
                AstKind::ExportDefaultDeclaration(_)
                    if is_function && export.is_some_and(|name| name != "default") =>
                {
                    Tolerance::Harmless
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
                    Tolerance::Harmless
                }
                AstKind::CallExpression(call)
                    if may_be_caught
                        && (catches(call, nodes.program())
                            || (call.callee.span() != span && !propagates_errors(call))) =>
                {
                    Tolerance::Harmless
                }
                AstKind::VariableDeclarator(_)
                | AstKind::AssignmentExpression(_)
                | AstKind::NewExpression(_)
                    if may_be_caught =>
                {
                    Tolerance::Harmless
                }
                _ => Tolerance::None,
            };
            is_thrown = match parent {
                AstKind::AwaitExpression(_) => true,
                AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) => false,
                _ => is_thrown,
            };
            doubt = doubt.max(here);
            child = parent;
        }
        doubt
    }

    /// Analyzes an error that propagates out of this function. The result is the lowest doubt among the
    /// function's uses.
    fn of_function(&mut self, name: &BindingIdentifier) -> Tolerance {
        let symbol = name.symbol_id();
        if matches!(self.role, Role::Entry(Some(export)) if name.name == export) {
            return Tolerance::None;
        }
        if let Some(known) = self.functions.get(&symbol) {
            return *known;
        }
        // Store a value first, so that recursive calls find it and the analysis ends.
        self.functions.insert(symbol, Tolerance::Harmless);
        let semantic = self.semantic;
        let uses = semantic.scoping().get_resolved_references(symbol).map(|reference| reference.node_id());
        let of_use = |id| match semantic.nodes().parent_kind(id) {
            AstKind::ExportSpecifier(_) => Tolerance::Harmless,
            _ => self.of(id),
        };
        let doubt = uses.map(of_use).min().unwrap_or(Tolerance::Harmless);
        self.functions.insert(symbol, doubt);
        doubt
    }
}

/// Whether the call propagates an error from one of its arguments.
fn propagates_errors(call: &CallExpression) -> bool {
    matches!(call.callee_name(), Some("all" | "map" | "flatMap" | "forEach" | "then"))
}

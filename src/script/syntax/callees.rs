//! Finds what a script tried to call, since QuickJS says only "not a function".

use oxc::allocator::Allocator;
use oxc::ast::AstKind;
use oxc::ast::ast::Expression;
use oxc::semantic::SemanticBuilder;
use oxc::span::{GetSpan, Span};

use super::early_exits::is_body;
use super::parser::{parse, with_enough_stack};
use crate::display::{ending, one_line};
use crate::script::built_in::is_built_in;
use crate::script::source::Place;

const MAX_LENGTH: usize = 60;

/// The engine's position is that of the last name that it read, which may be in the failed call's arguments.
/// So in `a(b())`, either call may have failed, and both are returned.
pub fn callees_at(place: Place) -> Vec<String> {
    let source = place.source;
    let offset = place.offset() as u32;
    let contains = |span: Span| (span.start..span.end).contains(&offset);
    let find = || {
        let allocator = Allocator::default();
        let program = parse(&allocator, source, &source.text, true)?;
        let semantic = SemanticBuilder::new_compiler().with_build_nodes(true).build(&program).semantic;
        let mut callees = Vec::new();
        // Outer nodes come first.
        for kind in semantic.nodes().iter().map(|node| node.kind()).filter(|kind| contains(kind.span())) {
            match kind {
                // A call outside the function that was running is another frame's.
                _ if is_body(kind) => callees.clear(),
                AstKind::CallExpression(call) => match &call.callee {
                    Expression::StaticMemberExpression(member) if contains(member.object.span()) => {}
                    callee => callees.push(one_line(callee.span().source_text(&source.text))),
                },
                _ => {}
            }
        }
        Ok(callees)
    };
    let callees = with_enough_stack(source, find).unwrap_or_default();
    let is_own = |callee: &&String| !is_built_in(callee.split('.').next().unwrap_or_default());
    let own: Vec<_> = callees.iter().filter(is_own).collect();
    let likely = if own.is_empty() { callees.iter().collect() } else { own };
    let shortened = |callee: &String| match ending(callee, MAX_LENGTH) {
        end if end.len() < callee.len() => format!("…{end}"),
        whole => whole.to_owned(),
    };
    likely.into_iter().rev().map(shortened).collect()
}

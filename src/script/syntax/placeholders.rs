//! Finds each `@name` in a recipe's code, and none in its strings, comments or regular expressions.

use std::collections::HashSet;

use oxc::allocator::Allocator;
use oxc::ast::AstKind;
use oxc::semantic::SemanticBuilder;

use super::{parse, with_room_for};
use crate::error::Result;
use crate::script::source::Source;

pub struct Placeholder {
    pub name: String,
    /// Of its `@`.
    pub offset: usize,
    /// An escape makes it longer than its name.
    pub end: usize,
    /// As in `{ @name }`.
    pub is_shorthand: bool,
    pub starts_a_statement: bool,
    /// Whether an operator binds to it, so that a sign or a brace would be misread.
    pub is_operand: bool,
}

/// In order. With `$` for `@`, the parser takes exactly those in code for variables.
pub fn placeholders(source: &Source) -> Result<Vec<Placeholder>> {
    with_room_for(source, || {
        let allocator = Allocator::default();
        let text = source.text.replace('@', "$");
        let program = parse(&allocator, source, &text, true)?;
        let semantic = SemanticBuilder::new().with_build_nodes(true).build(&program).semantic;
        let nodes = semantic.nodes();
        let statements = nodes.iter().filter_map(|node| node.kind().as_expression_statement());
        let starts: HashSet<_> = statements.map(|statement| statement.span.start).collect();
        let mut found: Vec<_> = (nodes.iter())
            .filter_map(|node| Some((node.kind().as_identifier_reference()?, nodes.parent_kind(node.id()))))
            .filter(|(name, _)| source.text[name.span.start as usize..].starts_with('@'))
            .map(|(name, parent)| Placeholder {
                name: name.name[1..].to_owned(),
                offset: name.span.start as usize,
                end: name.span.end as usize,
                is_shorthand: matches!(parent, AstKind::ObjectProperty(property) if property.shorthand),
                starts_a_statement: starts.contains(&name.span.start),
                is_operand: !matches!(
                    parent,
                    AstKind::ObjectProperty(_)
                        | AstKind::ArrayExpression(_)
                        | AstKind::CallExpression(_)
                        | AstKind::VariableDeclarator(_)
                        | AstKind::ReturnStatement(_)
                        | AstKind::TemplateLiteral(_)
                ),
            })
            .collect();
        found.sort_by_key(|placeholder| placeholder.offset);
        found.dedup_by_key(|placeholder| placeholder.offset);
        Ok(found)
    })
}

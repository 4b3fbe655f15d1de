//! Finds each `@name` in a recipe's code. Strings, comments and regular expressions are skipped.

use std::collections::HashSet;

use oxc::allocator::Allocator;
use oxc::ast::AstKind;
use oxc::semantic::SemanticBuilder;

use super::parser::{parse, with_enough_stack};
use crate::error::Result;
use crate::script::source::Source;

pub struct Placeholder {
    pub name: String,
    /// The byte offset of the `@`.
    pub offset: usize,
    /// The byte offset of its end. With an escape sequence, the text is longer than the name.
    pub end: usize,
    /// Whether it is a shorthand property, as in `{ @name }`.
    pub is_shorthand: bool,
    pub starts_a_statement: bool,
    /// Whether it may be the operand of an operator. A number or an object then needs parentheses.
    pub is_operand: bool,
}

/// Lists the placeholders in order. Each `@` is replaced by `$`, so that the parser reads placeholders as
/// variables.
pub fn placeholders(source: &Source) -> Result<Vec<Placeholder>> {
    with_enough_stack(source, || {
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

//! Reads the parts of an argument's value that are written as literals.

use oxc::ast::ast::{
    ArrayExpressionElement, Expression, ObjectExpression, ObjectPropertyKind, PropertyKind, UnaryOperator,
};
use serde_json::{Map, Value};

use crate::catalog::literal::Literal;

/// A value counts as unknown if it is nested more deeply than this, or if its JSON pointer is longer.
const MAX_DEPTH: usize = 32;
const MAX_POINTER: usize = 1024;

/// Reads one argument. `expression` is `None` for a spread argument.
pub fn of(expression: Option<&Expression>) -> Literal {
    let mut literal = Literal::default();
    if !expression.is_some_and(|expression| is_undefined(expression) || expression.is_null()) {
        literal.value = read(expression, "", &mut literal);
    }
    literal
}

fn is_undefined(expression: &Expression) -> bool {
    expression.get_inner_expression().is_undefined() || expression.is_void()
}

fn read(expression: Option<&Expression>, pointer: &str, literal: &mut Literal) -> Value {
    let number = |text: String| serde_json::from_str(&text).ok();
    let expression = expression
        .map(Expression::get_inner_expression)
        .filter(|_| pointer.len() < MAX_POINTER && pointer.matches('/').count() < MAX_DEPTH);
    let known = expression.and_then(|expression| match expression {
        Expression::NullLiteral(_) => Some(Value::Null),
        Expression::BooleanLiteral(boolean) => Some(boolean.value.into()),
        Expression::StringLiteral(text) if !text.lone_surrogates => Some(text.value.as_str().into()),
        Expression::TemplateLiteral(template) => template.single_quasi().map(|text| text.as_str().into()),
        Expression::NumericLiteral(numeric) => number(numeric.value.to_string()),
        Expression::BigIntLiteral(numeric) => number(numeric.value.to_string()),
        Expression::UnaryExpression(unary)
            if unary.operator == UnaryOperator::UnaryNegation
                && let Expression::NumericLiteral(numeric) = &unary.argument =>
        {
            number(format!("-{}", numeric.value))
        }
        Expression::ArrayExpression(array) if array.elements.iter().all(|item| item.is_expression()) => {
            let read_item = |(index, item): (usize, &ArrayExpressionElement)| {
                read(item.as_expression(), &format!("{pointer}/{index}"), literal)
            };
            Some(array.elements.iter().enumerate().map(read_item).collect())
        }
        Expression::ObjectExpression(object) => members(object, pointer, literal).map(Value::Object),
        _ => None,
    });
    known.unwrap_or_else(|| {
        literal.unknown.push(pointer.to_owned());
        Value::Null
    })
}

fn members(object: &ObjectExpression, pointer: &str, literal: &mut Literal) -> Option<Map<String, Value>> {
    let pointer_to = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    let mut members = Map::new();
    let mut known_keys = Vec::new();
    for property in &object.properties {
        let named = match property {
            ObjectPropertyKind::ObjectProperty(property) => {
                property.key.static_name().map(|key| (key, property))
            }
            ObjectPropertyKind::SpreadProperty(_) => None,
        };
        match named {
            Some((key, _)) if key == "toJSON" => return None,
            Some((key, property)) if is_undefined(&property.value) => {
                members.shift_remove(&*key);
            }
            Some((key, property)) => {
                let value = Some(&property.value).filter(|_| property.kind == PropertyKind::Init);
                members.insert(key.to_string(), read(value, &pointer_to(&key), literal));
                known_keys.push(key);
            }
            // A spread or a computed key may add any key, and may replace any earlier one.
            None => {
                literal.open.push(pointer.to_owned());
                literal.unknown.extend(
                    known_keys
                        .drain(..)
                        .filter(|key| members.contains_key(&**key))
                        .map(|key| pointer_to(&key)),
                );
            }
        }
    }
    Some(members)
}

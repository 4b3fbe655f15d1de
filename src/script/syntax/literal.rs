//! Reads as much of an argument's value as is written out.

use oxc::ast::ast::{Expression, ObjectExpression, ObjectPropertyKind, PropertyKind, UnaryOperator};
use serde_json::{Map, Value};

use crate::catalog::literal::Literal;

/// What is deeper, or under longer keys, counts as unknown.
const MAX_DEPTH: usize = 32;
const MAX_POINTER: usize = 1024;

/// `None` stands for a spread.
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
        Expression::BooleanLiteral(truth) => Some(truth.value.into()),
        Expression::StringLiteral(text) if !text.lone_surrogates => Some(text.value.as_str().into()),
        Expression::TemplateLiteral(template) => template.single_quasi().map(|text| text.as_str().into()),
        Expression::NumericLiteral(written) => number(written.value.to_string()),
        Expression::BigIntLiteral(written) => number(written.value.to_string()),
        Expression::UnaryExpression(unary)
            if unary.operator == UnaryOperator::UnaryNegation
                && let Expression::NumericLiteral(written) = &unary.argument =>
        {
            number(format!("-{}", written.value))
        }
        Expression::ArrayExpression(array) if array.elements.iter().all(|item| item.is_expression()) => {
            let items = array.elements.iter().enumerate();
            Some(
                items
                    .map(|(at, item)| read(item.as_expression(), &format!("{pointer}/{at}"), literal))
                    .collect(),
            )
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
    let inside = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    let mut members = Map::new();
    let mut sure = Vec::new();
    for property in &object.properties {
        let named = match property {
            ObjectPropertyKind::ObjectProperty(property) => {
                property.key.static_name().map(|key| (key, property))
            }
            ObjectPropertyKind::SpreadProperty(_) => None,
        };
        match named {
            Some((key, _)) if key == "toJSON" => return None,
            Some((key, property)) if is_undefined(&property.value) => drop(members.shift_remove(&*key)),
            Some((key, property)) => {
                let value = Some(&property.value).filter(|_| property.kind == PropertyKind::Init);
                members.insert(key.to_string(), read(value, &inside(&key), literal));
                sure.push(key);
            }
            // It may add any key, and replace any before it.
            None => {
                literal.open.push(pointer.to_owned());
                literal.unknown.extend(
                    sure.drain(..).filter(|key| members.contains_key(&**key)).map(|key| inside(&key)),
                );
            }
        }
    }
    Some(members)
}

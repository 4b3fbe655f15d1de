//! Recognizes code that catches an error and lets the script continue.

use oxc::ast::AstKind;
use oxc::ast::ast::{CallExpression, Expression, Program, Statement, TryStatement};
use oxc::span::GetSpan;

use crate::script::built_in::is_client;

/// Built-in modules that never catch the error of a callback or a promise that is passed to them.
const NON_CATCHING_MODULES: &str =
    "buffer child_process crypto fs os path process querystring readline timers url zlib";

/// Whether this node could catch an error from anywhere in the file.
pub fn could_catch(kind: AstKind, program: &Program) -> bool {
    match kind {
        AstKind::ImportDeclaration(import) => {
            import.import_kind.is_value() && !never_catches(&import.source.value)
        }
        AstKind::ImportExpression(import) => {
            !matches!(&import.source, Expression::StringLiteral(specifier) if never_catches(&specifier.value))
        }
        AstKind::TryStatement(statement) => recovers(statement),
        AstKind::CallExpression(call) => catches(call, program),
        _ => false,
    }
}

fn never_catches(specifier: &str) -> bool {
    let module = specifier.trim_start_matches("node:").split('/').next();
    is_client(specifier)
        || specifier.ends_with(".json")
        || NON_CATCHING_MODULES.split(' ').any(|name| Some(name) == module)
}

/// Whether the script may continue after an error in the `try` block.
pub fn recovers(statement: &TryStatement) -> bool {
    statement.handler.as_ref().is_some_and(|handler| !always_fails(&handler.body.body))
        || statement.finalizer.as_ref().is_some_and(|block| !block.body.iter().all(has_no_control_flow))
}

/// Whether the script may continue after a promise that this call receives is rejected, as with `.catch(…)`.
pub fn catches(call: &CallExpression, program: &Program) -> bool {
    let handler = match call.callee_name() {
        Some("then") if call.arguments.len() > 1 => call.arguments.get(1),
        Some("catch") => call.arguments.first(),
        name => return matches!(name, Some("allSettled" | "any" | "race")),
    };
    let Some(handler) = handler.and_then(|handler| handler.as_expression()) else { return true };
    let is_final = ends_the_script(call, program);
    let body = match handler {
        Expression::ArrowFunctionExpression(arrow) => match arrow.get_expression() {
            Some(only) => return !(exits_with_failure(only) || is_final && reports_error(only)),
            None => arrow.get_function_body(),
        },
        Expression::FunctionExpression(function) => function.body.as_deref(),
        other => return !(is_final && other.is_specific_member_access("console", "error")),
    };
    let reports = |statement: &Statement| expression(statement).is_some_and(reports_error);
    let Some(body) = body else { return true };
    let statements = &body.statements;
    let only_reports = !statements.is_empty() && statements.iter().all(reports);
    let ends_in_failure = always_fails(statements) || (is_final && only_reports);
    !ends_in_failure
}

/// Whether the call is a `main().catch(…)` that is the script's last statement.
fn ends_the_script(call: &CallExpression, program: &Program) -> bool {
    let subject = call.callee.as_member_expression().map(|member| member.object());
    let is_main = matches!(subject, Some(Expression::CallExpression(main)) if main.callee.is_specific_id("main")
        || main.callee.without_parentheses().is_function());
    is_main && program.body.last().and_then(expression).is_some_and(|last| last.span().end == call.span.end)
}

fn expression<'s, 'a>(statement: &'s Statement<'a>) -> Option<&'s Expression<'a>> {
    if let Statement::ExpressionStatement(inner) = statement { Some(&inner.expression) } else { None }
}

fn has_no_control_flow(statement: &Statement) -> bool {
    matches!(statement, Statement::ExpressionStatement(_) | Statement::VariableDeclaration(_))
}

/// Whether a handler always throws, or always exits with a nonzero code.
fn always_fails(body: &[Statement]) -> bool {
    let is_fatal = |statement: &Statement| {
        matches!(statement, Statement::ThrowStatement(_))
            || expression(statement).is_some_and(exits_with_failure)
    };
    body.iter().find(|statement| is_fatal(statement) || !has_no_control_flow(statement)).is_some_and(is_fatal)
}

fn exits_with_failure(expression: &Expression) -> bool {
    let Expression::CallExpression(call) = expression else { return false };
    let code = call.arguments.first().and_then(|code| code.as_expression());
    exits(call) && matches!(code, Some(Expression::NumericLiteral(code)) if code.value != 0.0)
}

pub fn exits(call: &CallExpression) -> bool {
    call.callee.is_specific_id("exit")
        || ["process", "Deno"].iter().any(|object| call.callee.is_specific_member_access(object, "exit"))
}

fn reports_error(expression: &Expression) -> bool {
    match expression.without_parentheses() {
        Expression::CallExpression(call) => call.callee.is_specific_member_access("console", "error"),
        Expression::AssignmentExpression(assignment) => {
            let member = assignment.left.as_member_expression();
            member.is_some_and(|member| member.is_specific_member_access("process", "exitCode"))
        }
        _ => false,
    }
}

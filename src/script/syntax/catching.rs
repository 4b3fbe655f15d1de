//! Sees where a script may carry on after a failure.

use oxc::ast::AstKind;
use oxc::ast::ast::{CallExpression, Expression, Program, Statement, TryStatement};
use oxc::span::GetSpan;

use crate::script::program::is_client;

/// Built-in modules with nothing in them that would take a function's or a promise's failure.
const PLAIN_MODULES: &str =
    "buffer child_process crypto fs os path process querystring readline timers url zlib";

/// Whether this could take a failure from anywhere in the file.
pub fn could_catch(kind: AstKind, program: &Program) -> bool {
    match kind {
        AstKind::ImportDeclaration(import) => {
            import.import_kind.is_value() && !is_plain(&import.source.value)
        }
        AstKind::ImportExpression(import) => {
            !matches!(&import.source, Expression::StringLiteral(specifier) if is_plain(&specifier.value))
        }
        AstKind::TryStatement(attempt) => recovers(attempt),
        AstKind::CallExpression(call) => catches(call, program),
        _ => false,
    }
}

fn is_plain(specifier: &str) -> bool {
    let module = specifier.trim_start_matches("node:").split('/').next();
    is_client(specifier)
        || specifier.ends_with(".json")
        || PLAIN_MODULES.split(' ').any(|plain| Some(plain) == module)
}

/// Whether the script may go on after a failure in its block.
pub fn recovers(attempt: &TryStatement) -> bool {
    attempt.handler.as_ref().is_some_and(|handler| !gives_up(&handler.body.body))
        || attempt.finalizer.as_ref().is_some_and(|block| !block.body.iter().all(is_straight))
}

/// The same, for a failure of what it is called on or with.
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
            Some(only) => return !(fails(only) || is_final && is_report(only)),
            None => arrow.get_function_body(),
        },
        Expression::FunctionExpression(function) => function.body.as_deref(),
        other => return !(is_final && other.is_specific_member_access("console", "error")),
    };
    let reports = |statement: &Statement| expression(statement).is_some_and(is_report);
    body.map(|body| &body.statements[..])
        .is_none_or(|body| !(gives_up(body) || is_final && !body.is_empty() && body.iter().all(reports)))
}

/// Whether it is the `main().catch(…)` with which a script ends.
fn ends_the_script(call: &CallExpression, program: &Program) -> bool {
    let subject = call.callee.as_member_expression().map(|member| member.object());
    let is_main = matches!(subject, Some(Expression::CallExpression(main)) if main.callee.is_specific_id("main")
        || main.callee.without_parentheses().is_function());
    is_main && program.body.last().and_then(expression).is_some_and(|last| last.span().end == call.span.end)
}

fn expression<'s, 'a>(statement: &'s Statement<'a>) -> Option<&'s Expression<'a>> {
    if let Statement::ExpressionStatement(inner) = statement { Some(&inner.expression) } else { None }
}

fn is_straight(statement: &Statement) -> bool {
    matches!(statement, Statement::ExpressionStatement(_) | Statement::VariableDeclaration(_))
}

/// Whether a handler is sure to throw, or to make the script exit with a failure.
fn gives_up(body: &[Statement]) -> bool {
    let is_fatal = |statement: &Statement| {
        matches!(statement, Statement::ThrowStatement(_)) || expression(statement).is_some_and(fails)
    };
    body.iter().find(|statement| is_fatal(statement) || !is_straight(statement)).is_some_and(is_fatal)
}

fn fails(expression: &Expression) -> bool {
    let Expression::CallExpression(call) = expression else { return false };
    let code = call.arguments.first().and_then(|code| code.as_expression());
    exits(call) && matches!(code, Some(Expression::NumericLiteral(code)) if code.value != 0.0)
}

pub fn exits(call: &CallExpression) -> bool {
    call.callee.is_specific_id("exit")
        || ["process", "Deno"].iter().any(|object| call.callee.is_specific_member_access(object, "exit"))
}

fn is_report(expression: &Expression) -> bool {
    match expression.without_parentheses() {
        Expression::CallExpression(call) => call.callee.is_specific_member_access("console", "error"),
        Expression::AssignmentExpression(assignment) => {
            let member = assignment.left.as_member_expression();
            member.is_some_and(|member| member.is_specific_member_access("process", "exitCode"))
        }
        _ => false,
    }
}

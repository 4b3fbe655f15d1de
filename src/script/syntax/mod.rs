//! Reads TypeScript with oxc. Nothing here runs a script or opens a file.

mod catching;
mod compile;
mod doubt;
mod guards;
mod literal;
mod placeholders;
mod uses;

use oxc::allocator::Allocator;
use oxc::ast::ast::Program;
use oxc::diagnostics::Diagnostics;
use oxc::parser::{ParseOptions, Parser};
use oxc::span::SourceType;

pub use self::compile::{Compiled, Link, Role, compile};
pub use self::placeholders::{Placeholder, placeholders};
pub use self::uses::Use;
use super::source::Source;
use crate::error::{Error, Result};

/// The compiler recurses, at worst once for each byte of a script, and this is its frame's size.
const STACK_PER_BYTE: usize = 4 << 10;
/// A script this short fits on the main thread's stack.
const SHORT: usize = 1 << 10;

fn with_room_for<T: Send>(source: &Source, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if source.text.len() <= SHORT {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(source.text.len() * STACK_PER_BYTE)
            .spawn_scoped(scope, work);
        let outcome = thread.ok().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| {
            Err(Error::failed("there is too little memory to compile a script this large")
                .hint("split it into files, or raise the limit that `ulimit -d` or `ulimit -v` shows"))
        })
    })
}

/// `text` is the source's own, or one with the same offsets.
fn parse<'a>(
    allocator: &'a Allocator,
    source: &Source,
    text: &'a str,
    may_return: bool,
) -> Result<Program<'a>> {
    let options = ParseOptions { allow_return_outside_function: may_return, ..ParseOptions::default() };
    let parsed =
        Parser::new(allocator, text, SourceType::ts().with_module(true)).with_options(options).parse();
    check(source, &parsed.diagnostics).map(|()| parsed.program)
}

fn check(source: &Source, diagnostics: &Diagnostics) -> Result<()> {
    let Some(first) = diagnostics.errors().next() else { return Ok(()) };
    let labels = || first.labels.iter();
    let label = labels().find(|label| label.primary()).or(labels().max_by_key(|label| label.offset()));
    Err(source
        .at(label.map_or(0, |label| label.offset() as usize))
        .error(format!("SyntaxError: {}", first.message)))
}

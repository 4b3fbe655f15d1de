//! Runs oxc's parser, and reports its errors.

use oxc::allocator::Allocator;
use oxc::ast::ast::Program;
use oxc::diagnostics::Diagnostics;
use oxc::parser::{ParseOptions, Parser};
use oxc::span::SourceType;

use crate::error::{Error, Result};
use crate::script::source::Source;

/// The compiler recurses, in the worst case once for each byte of a script. This is the stack that one level
/// needs.
const STACK_PER_BYTE: usize = 4 << 10;
/// A script of up to this many bytes can be compiled on the main thread's stack.
const MAX_BYTES_ON_MAIN_STACK: usize = 1 << 10;

/// Runs `work` on a stack that is large enough to compile `source`.
pub fn with_enough_stack<T: Send>(source: &Source, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if source.text.len() <= MAX_BYTES_ON_MAIN_STACK {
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

/// Parses `text`, which must be the source's text or have the same byte offsets.
pub fn parse<'a>(
    allocator: &'a Allocator,
    source: &Source,
    text: &'a str,
    may_return: bool,
) -> Result<Program<'a>> {
    let options = ParseOptions { allow_return_outside_function: may_return, ..ParseOptions::default() };
    let parsed =
        Parser::new(allocator, text, SourceType::ts().with_module(true)).with_options(options).parse();
    check_diagnostics(source, &parsed.diagnostics).map(|()| parsed.program)
}

/// Turns the first error among the diagnostics into a syntax error.
pub fn check_diagnostics(source: &Source, diagnostics: &Diagnostics) -> Result<()> {
    let Some(first) = diagnostics.errors().next() else { return Ok(()) };
    let labels = || first.labels.iter();
    let label = labels().find(|label| label.primary()).or(labels().max_by_key(|label| label.offset()));
    let offset = label.map_or(0, |label| label.offset() as usize);
    Err(source.at(offset).error(format!("SyntaxError: {}", first.message)))
}

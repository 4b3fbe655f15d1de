//! Strips a script's types, and keeps the way back from the engine's positions to the user's.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::Diagnostics;
use oxc::parser::{ParseOptions, Parser};
use oxc::semantic::SemanticBuilder;
use oxc::span::{GetSpan, SourceType};
use oxc::transformer::{TransformOptions, Transformer};

use crate::catalog::text::clip;
use crate::error::{Error, Kind, Result};

/// The script's name in stacks and messages.
pub const NAME: &str = "script";
/// The compiler recurses, at worst once for each byte of a script, and this is its frame's size.
const STACK_PER_BYTE: usize = 4 << 10;
/// A script this short fits on the main thread's stack.
const SHORT: usize = 1 << 10;
const LONGEST: usize = 1 << 20;

/// A line and a column, both from 1.
type Position = (usize, usize);

pub struct Script<'a> {
    source: &'a str,
    /// An expression for an async function whose body is the script.
    pub code: String,
    /// Positions in `code` with their places in `source`, in order.
    origins: Vec<(Position, Position)>,
}

impl<'a> Script<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        if source.len() > LONGEST {
            return Err(Error::usage("the script is larger than the limit of 1 MiB")
                .hint("have a tool read the data from a file"));
        }
        if source.len() <= SHORT {
            return Self::compile(source);
        }
        std::thread::scope(|scope| {
            let compiler = std::thread::Builder::new()
                .stack_size(source.len() * STACK_PER_BYTE)
                .spawn_scoped(scope, || Self::compile(source));
            compiler
                .ok()
                .and_then(|compiler| compiler.join().ok())
                .unwrap_or_else(|| Err(Error::failed("cannot compile a script this large here")))
        })
    }

    fn compile(source: &'a str) -> Result<Self> {
        let mut script = Self { source, code: String::new(), origins: Vec::new() };
        let allocator = Allocator::default();
        let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
        let parsed =
            Parser::new(&allocator, source, SourceType::ts().with_module(true)).with_options(options).parse();
        script.check(&parsed.diagnostics)?;
        let mut program = parsed.program;
        program.hashbang = None;
        if let Some(statement) = program.body.iter().find(|statement| statement.is_module_declaration()) {
            let error =
                script.syntax_error("a script cannot import or export", statement.span().start as usize);
            return Err(error.hint("`tools` and each namespace are globals, and `return` gives the result"));
        }
        let semantic = SemanticBuilder::new_compiler()
            .with_enum_eval(true)
            .with_check_syntax_error(true)
            .build(&program);
        script.check(&semantic.diagnostics)?;
        let scoping = semantic.semantic.into_scoping();
        let transformed = Transformer::new(&allocator, Path::new("script.ts"), &TransformOptions::default())
            .build_with_scoping(scoping, &mut program);
        script.check(&transformed.diagnostics)?;
        let options = CodegenOptions { source_map_path: Some(NAME.into()), ..CodegenOptions::default() };
        let generated = Codegen::new().with_options(options).build(&program);
        let position = |line: u32, column: u32| (line as usize + 1, column as usize + 1);
        // The body starts on the second line.
        script.code = format!("(async function () {{\n{}\n}})", generated.code);
        script.origins = (generated.map.iter().flat_map(|map| map.get_tokens()))
            .map(|token| {
                (
                    position(token.get_dst_line() + 1, token.get_dst_col()),
                    position(token.get_src_line(), token.get_src_col()),
                )
            })
            .collect();
        Ok(script)
    }

    fn check(&self, diagnostics: &Diagnostics) -> Result<()> {
        let Some(first) = diagnostics.errors().next() else { return Ok(()) };
        let label = first
            .labels
            .iter()
            .find(|label| label.primary())
            .or(first.labels.iter().max_by_key(|label| label.offset()));
        Err(self.syntax_error(&first.message, label.map_or(0, |label| label.offset() as usize)))
    }

    fn syntax_error(&self, message: &str, offset: usize) -> Error {
        let before = &self.source[..self.source.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
        let place = self.show((before.matches('\n').count() + 1, column + 1));
        Error::new(Kind::Script, format!("SyntaxError: {message}{place}"))
    }

    /// The user's own frames of an engine's stack, each on a new line with its source.
    pub fn trace(&self, stack: &str) -> String {
        let mut frames: Vec<Position> = stack.lines().filter_map(|frame| self.origin(frame)).collect();
        frames.dedup_by_key(|(line, _)| *line);
        frames.into_iter().take(4).map(|position| self.show(position)).collect()
    }

    fn origin(&self, frame: &str) -> Option<Position> {
        let (rest, column) = frame.trim_end_matches(')').rsplit_once(':')?;
        let (_, line) = rest.rsplit_once(':').filter(|(file, _)| file.ends_with(NAME))?;
        let place: Position = (line.parse().ok()?, column.parse().ok()?);
        let after = self.origins.partition_point(|(generated, _)| *generated <= place);
        // A position in a line's indentation belongs to that line's first token.
        let nearby = self.origins[after.saturating_sub(1)..].iter().take(2);
        nearby
            .clone()
            .find(|(generated, _)| generated.0 == place.0)
            .or(nearby.into_iter().next())
            .map(|(_, original)| *original)
    }

    fn show(&self, (line, column): Position) -> String {
        let text = self.source.lines().nth(line - 1).unwrap_or_default();
        // A script from a command line may be one long line.
        let skipped = if text.len() > 120 { column.saturating_sub(40) } else { 0 };
        let excerpt: String = text.chars().skip(skipped).take(200).collect();
        format!(
            "\n  at {NAME}:{line}:{column}: {}{}",
            if skipped > 0 { "…" } else { "" },
            clip(excerpt.trim(), 120)
        )
    }
}

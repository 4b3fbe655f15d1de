//! Compiles one file to a JavaScript module, with a map from the generated positions to the original ones.

use std::ops::Range;
use std::path::Path;

use oxc::allocator::{Allocator, Vec as ArenaVec};
use oxc::ast::ast::*;
use oxc::ast::builder::AstBuilder;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::parser::Parser;
use oxc::semantic::SemanticBuilder;
use oxc::span::{GetSpan, SourceType};
use oxc::transformer::{TransformOptions, Transformer};
use serde_json::json;

use super::early_exits::returns_a_value;
use super::parser::{check_diagnostics, parse, with_enough_stack};
use super::role::Role;
use super::uses::{self, Use};
use crate::error::{Error, Result};
use crate::script::source::{Position, Source};

/// The variable that replaces `import.meta`, which must describe the user's file and not the compiled one.
const META: &str = "__mcpxMeta";

/// One import in a file.
pub struct Link {
    /// The specifier, or an empty string if it is computed at run time.
    pub specifier: String,
    pub span: Range<usize>,
    /// The name of the compiled file that it imports, or `None` if the runtime resolves it.
    pub target: Option<String>,
}

#[derive(Default)]
pub struct Compiled {
    pub code: String,
    pub links: Vec<Link>,
    pub uses: Vec<Use>,
    /// A script without exports is wrapped in a function. These are the byte ranges of the imports, which
    /// stay outside that function. It is `None` if the file is not wrapped.
    pub hoisted: Option<Vec<Range<usize>>>,
    /// Whether the file has a `return` with a value outside all functions.
    pub returns_a_value: bool,
    /// Pairs of a position in `code` and the original position, sorted.
    origins: Vec<(Position, Position)>,
}

type Resolve<'a> = dyn FnMut(&str) -> Result<Option<String>> + Send + 'a;

/// Compiles one file. With `keeps_types`, type-only imports are kept and resolved too.
pub fn compile(source: &Source, role: Role, keeps_types: bool, resolve: &mut Resolve) -> Result<Compiled> {
    with_enough_stack(source, || {
        let allocator = Allocator::default();
        let mut program = parse(&allocator, source, &source.text, matches!(role, Role::Entry(_)))?;
        let is_wrapped = matches!(role, Role::Entry(_)) && !program.body.iter().any(exports_a_value);
        if !is_wrapped {
            parse(&allocator, source, &source.text, false).map_err(|error| {
                error.hint("in a file with exports, the default export returns the result")
            })?;
        }
        program.hashbang = None;
        let is_hoisted = |statement: &Statement| statement.is_module_declaration();
        let hoisted = program
            .body
            .iter()
            .filter(|statement| is_hoisted(statement))
            .map(|statement| range(statement.span()));
        let hoisted = is_wrapped.then(|| hoisted.collect());
        let analysed = SemanticBuilder::new_compiler()
            .with_build_nodes(true)
            .with_enum_eval(true)
            .with_check_syntax_error(true)
            .build(&program);
        check_diagnostics(source, &analysed.diagnostics)?;
        let uses = uses::all(&analysed.semantic, role);
        let returns_a_value = returns_a_value(&analysed.semantic);
        let scoping = analysed.semantic.into_scoping();
        if !keeps_types {
            let transformer =
                Transformer::new(&allocator, Path::new("script.ts"), &TransformOptions::default());
            check_diagnostics(source, &transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
        }
        let mut linker = Linker {
            allocator: &allocator,
            source,
            resolve,
            links: Vec::new(),
            error: None,
            uses_meta: false,
        };
        linker.visit_program(&mut program);
        if let Some(error) = linker.error {
            return Err(error);
        }

        let mut head = if linker.uses_meta { meta(source, role) } else { String::new() };
        if is_wrapped {
            let (imports, body): (Vec<_>, Vec<_>) = program.body.drain(..).partition(is_hoisted);
            program.body = ArenaVec::from_iter_in(imports, &&allocator);
            head += &Codegen::new().build(&program).code;
            head += "export async function __body() {\n";
            program.body = ArenaVec::from_iter_in(body, &&allocator);
        }
        let options = CodegenOptions { source_map_path: Some("script".into()), ..CodegenOptions::default() };
        let generated = Codegen::new().with_options(options).build(&program);
        let head_lines = head.lines().count();
        let position = |line: u32, column: u32| (line as usize + 1, column as usize + 1);
        let mut origins = Vec::new();
        if let Some(map) = &generated.map {
            for token in map.get_tokens() {
                let in_output = position(token.get_dst_line() + head_lines as u32, token.get_dst_col());
                let in_source = position(token.get_src_line(), token.get_src_col());
                origins.push((in_output, in_source));
            }
        }
        let code = format!("{head}{}{}", generated.code, if is_wrapped { "}\n" } else { "" });
        Ok(Compiled { code, links: linker.links, uses, hoisted, returns_a_value, origins })
    })
}

fn range(span: Span) -> Range<usize> {
    span.start as usize..span.end as usize
}

fn exports_a_value(statement: &Statement) -> bool {
    match statement.as_module_declaration() {
        None | Some(ModuleDeclaration::ImportDeclaration(_)) => false,
        Some(ModuleDeclaration::ExportNamedDeclaration(names)) if names.specifiers.is_empty() => false,
        Some(declaration) => !declaration.is_typescript_syntax(),
    }
}

/// Generates the statement that defines `META`.
fn meta(source: &Source, role: Role) -> String {
    let file = source.path.clone().unwrap_or_else(|| source.dir.join(&source.name));
    let url = url::Url::from_file_path(&file).map(String::from).ok();
    let info = json!({"url": url, "filename": file.to_str(), "dirname": source.dir.to_str(), "main": matches!(role, Role::Entry(_))});
    let locate = "locate: (name) => /^\\.{0,2}\\//.test(name) ? new URL(name, facts.url).href : name";
    format!("const {META} = ((facts) => ({{ ...import.meta, ...facts, {locate} }}))({info});\n")
}

impl Compiled {
    /// Wraps code that is already JavaScript.
    pub fn plain(code: String) -> Self {
        Self { code, ..Self::default() }
    }

    /// Maps a position in `code` to the position in the original file.
    pub fn origin(&self, place: Position) -> Option<Position> {
        let after = self.origins.partition_point(|(generated, _)| *generated <= place);
        // A position in a line's indentation belongs to that line's first token.
        let mut nearby = self.origins[after.saturating_sub(1)..].iter().take(2);
        nearby.find(|(generated, _)| generated.0 == place.0).map(|(_, original)| *original)
    }
}

/// Points each import at its compiled file.
struct Linker<'a, 'r, 'f> {
    allocator: &'a Allocator,
    source: &'r Source,
    resolve: &'r mut Resolve<'f>,
    links: Vec<Link>,
    error: Option<Error>,
    uses_meta: bool,
}

impl<'a> Linker<'a, '_, '_> {
    /// Resolves and records an import. Returns whether it names one of the script's own files.
    fn link(&mut self, literal: &mut StringLiteral<'a>) -> bool {
        let specifier = literal.value.to_string();
        let span = range(literal.span);
        let target = (self.resolve)(&specifier).unwrap_or_else(|error| {
            let message = error.message + &self.source.at(span.start).excerpt();
            self.error.get_or_insert(Error { message, ..error });
            None
        });
        if let Some(target) = &target {
            literal.value = self.allocator.alloc_str(&format!("./{target}")).into();
            literal.raw = None;
        }
        self.links.push_mut(Link { specifier, span, target }).target.is_some()
    }
}

impl<'a> VisitMut<'a> for Linker<'a, '_, '_> {
    // A JSON file is compiled to an ordinary module, so its `with { type: "json" }` is removed.
    fn visit_import_declaration(&mut self, import: &mut ImportDeclaration<'a>) {
        if self.link(&mut import.source) {
            import.with_clause = None;
        }
    }

    fn visit_export_from_declaration(&mut self, export: &mut ExportFromDeclaration<'a>) {
        if self.link(&mut export.source) {
            export.with_clause = None;
        }
    }

    fn visit_export_all_declaration(&mut self, export: &mut ExportAllDeclaration<'a>) {
        self.link(&mut export.source);
    }

    fn visit_import_expression(&mut self, import: &mut ImportExpression<'a>) {
        walk_mut::walk_import_expression(self, import);
        if let Expression::StringLiteral(literal) = &mut import.source {
            if self.link(literal) {
                import.options = None;
            }
            return;
        }
        self.links.push(Link { specifier: String::new(), span: range(import.span), target: None });
        let template = Parser::new(
            self.allocator,
            self.allocator.alloc_str(&format!("{META}.locate()")),
            SourceType::mjs(),
        );
        if let Ok(Expression::CallExpression(mut locate)) = template.parse_expression() {
            SetSpan(import.source.span()).visit_call_expression(&mut locate);
            let computed = std::mem::replace(
                &mut import.source,
                Expression::new_null_literal(import.span, &AstBuilder::new(self.allocator)),
            );
            locate.arguments.push(computed.into());
            import.source = Expression::CallExpression(locate);
            self.uses_meta = true;
        }
    }

    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        if let Expression::ImportMeta(meta) = expression {
            *expression = Expression::new_identifier(meta.span, META, &AstBuilder::new(self.allocator));
            self.uses_meta = true;
        }
        if let Expression::BinaryExpression(test) = expression
            && test.operator.is_equality()
            && [(&test.left, &test.right), (&test.right, &test.left)].iter().any(|(main, own)| {
                main.is_specific_member_access("require", "main") && own.is_specific_id("module")
            })
        {
            // `require.main === module` is the CommonJS form of `import.meta.main`.
            let code = self.allocator.alloc_str(&format!("{META}.main {} true", test.operator.as_str()));
            if let Ok(mut replacement) =
                Parser::new(self.allocator, code, SourceType::mjs()).parse_expression()
            {
                SetSpan(test.span).visit_expression(&mut replacement);
                *expression = replacement;
                self.uses_meta = true;
            }
        }
        walk_mut::walk_expression(self, expression);
    }
}

/// Gives generated code a position in the user's file.
struct SetSpan(Span);

impl VisitMut<'_> for SetSpan {
    fn visit_span(&mut self, span: &mut Span) {
        *span = self.0;
    }
}

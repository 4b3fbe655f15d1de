//! Makes a plain JavaScript module of one file, and keeps the way back to its positions.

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

use super::{Use, check, parse, uses, with_room_for};
use crate::error::{Error, Result};
use crate::script::source::{Position, Source};

/// Stands for `import.meta`, which has to tell of the user's file and not of the compiled one.
const META: &str = "__mcpxMeta";

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The file that is run, with the export that is to be called.
    Entry(Option<&'a str>),
    Imported,
}

/// An import, and the file of the script's own that it leads to, if any.
pub struct Link {
    /// Empty if it is computed.
    pub specifier: String,
    pub span: Range<usize>,
    pub target: Option<String>,
}

#[derive(Default)]
pub struct Compiled {
    pub code: String,
    pub links: Vec<Link>,
    pub uses: Vec<Use>,
    /// If the file has no exports, its body is a function, and these statements stay outside that.
    pub hoisted: Option<Vec<Range<usize>>>,
    /// Positions in `code` with their places in the source, in order.
    origins: Vec<(Position, Position)>,
}

type Resolve<'a> = dyn FnMut(&str) -> Result<Option<String>> + Send + 'a;

/// With `keeps_types`, the imports that bring only types are followed too.
pub fn compile(source: &Source, role: Role, keeps_types: bool, resolve: &mut Resolve) -> Result<Compiled> {
    with_room_for(source, || {
        let allocator = Allocator::default();
        let mut program = parse(&allocator, source, &source.text, matches!(role, Role::Entry(_)))?;
        let is_body = matches!(role, Role::Entry(_)) && !program.body.iter().any(exports_a_value);
        if !is_body {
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
        let hoisted = is_body.then(|| hoisted.collect());
        let analysed = SemanticBuilder::new_compiler()
            .with_build_nodes(true)
            .with_enum_eval(true)
            .with_check_syntax_error(true)
            .build(&program);
        check(source, &analysed.diagnostics)?;
        let uses = uses::all(&analysed.semantic, role);
        let scoping = analysed.semantic.into_scoping();
        if !keeps_types {
            let transformer =
                Transformer::new(&allocator, Path::new("script.ts"), &TransformOptions::default());
            check(source, &transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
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
        linker.error.map_or(Ok(()), Err)?;

        let mut head = if linker.uses_meta { meta(source, role) } else { String::new() };
        if is_body {
            let (imports, body): (Vec<_>, Vec<_>) = program.body.drain(..).partition(is_hoisted);
            program.body = ArenaVec::from_iter_in(imports, &&allocator);
            head += &Codegen::new().build(&program).code;
            head += "export async function __body() {\n";
            program.body = ArenaVec::from_iter_in(body, &&allocator);
        }
        let options = CodegenOptions { source_map_path: Some("script".into()), ..CodegenOptions::default() };
        let generated = Codegen::new().with_options(options).build(&program);
        let shift = head.lines().count();
        let position = |line: u32, column: u32| (line as usize + 1, column as usize + 1);
        let origins = (generated.map.iter().flat_map(|map| map.get_tokens())).map(|token| {
            (
                position(token.get_dst_line() + shift as u32, token.get_dst_col()),
                position(token.get_src_line(), token.get_src_col()),
            )
        });
        let code = format!("{head}{}{}", generated.code, if is_body { "}\n" } else { "" });
        Ok(Compiled { code, links: linker.links, uses, hoisted, origins: origins.collect() })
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

fn meta(source: &Source, role: Role) -> String {
    let file = source.path.clone().unwrap_or_else(|| source.dir.join(&source.name));
    let url = url::Url::from_file_path(&file).map(String::from).ok();
    let facts = json!({"url": url, "filename": file.to_str(), "dirname": source.dir.to_str(), "main": matches!(role, Role::Entry(_))});
    let locate = "locate: (name) => /^\\.{0,2}\\//.test(name) ? new URL(name, facts.url).href : name";
    format!("const {META} = ((facts) => ({{ ...import.meta, ...facts, {locate} }}))({facts});\n")
}

impl Compiled {
    /// A module that needs no compiling.
    pub fn plain(code: String) -> Self {
        Self { code, ..Self::default() }
    }

    /// Where a position in `code` came from.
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
    /// Says whether the specifier leads to a file of the script's own.
    fn link(&mut self, literal: &mut StringLiteral<'a>) -> bool {
        let specifier = literal.value.to_string();
        let span = range(literal.span);
        let target = (self.resolve)(&specifier).unwrap_or_else(|error| {
            let message = error.message + &self.source.at(span.start).excerpt();
            self.error.get_or_insert(Error { message, ..error });
            None
        });
        if let Some(target) = &target {
            (literal.value, literal.raw) = (self.allocator.alloc_str(&format!("./{target}")).into(), None);
        }
        self.links.push_mut(Link { specifier, span, target }).target.is_some()
    }
}

impl<'a> VisitMut<'a> for Linker<'a, '_, '_> {
    // A JSON file becomes a module like any other, so its `with { type: "json" }` goes.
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
            Respan(import.source.span()).visit_call_expression(&mut locate);
            let computed = std::mem::replace(
                &mut import.source,
                Expression::new_null_literal(import.span, &AstBuilder::new(self.allocator)),
            );
            locate.arguments.push(computed.into());
            (import.source, self.uses_meta) = (Expression::CallExpression(locate), true);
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
            // CommonJS's way to ask for `import.meta.main`.
            let code = self.allocator.alloc_str(&format!("{META}.main {} true", test.operator.as_str()));
            if let Ok(mut asking) = Parser::new(self.allocator, code, SourceType::mjs()).parse_expression() {
                Respan(test.span).visit_expression(&mut asking);
                (*expression, self.uses_meta) = (asking, true);
            }
        }
        walk_mut::walk_expression(self, expression);
    }
}

/// Gives code from a template a place in the user's file.
struct Respan(Span);

impl VisitMut<'_> for Respan {
    fn visit_span(&mut self, span: &mut Span) {
        *span = self.0;
    }
}

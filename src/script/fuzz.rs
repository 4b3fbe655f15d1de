//! Fuzz targets: the compiler's output always parses, and a recipe's values cannot change which tools it
//! calls.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::parser::Parser;
use oxc::span::SourceType;

use super::diagnosis::Plan;
use super::recipe::Recipe;
use super::syntax::{self, Compiled, Role};
use super::{Language, Source};
use crate::fuzz::run;

fn source(text: &str) -> Source {
    Source::inline(text.to_owned(), Language::TypeScript, Path::new("/")).unwrap()
}

fn compile(source: &Source) -> Option<Compiled> {
    syntax::compile(source, Role::Entry(None), false, &mut |name| {
        Ok(name.starts_with('.').then(|| "own.js".into()))
    })
    .ok()
}

fn calls(source: &Source, compiled: &Compiled) -> Vec<String> {
    Plan::new(&[(source, &compiled.uses)], &["ns".into()], false).tools().map(str::to_owned).collect()
}

#[test]
fn scripts() {
    run("script", |text| {
        let source = source(text);
        let allocator = Allocator::default();
        let compiled = compile(&source)?;
        assert!(compiled.uses.iter().all(|used| text.is_char_boundary(used.offset)));
        assert!(compiled.links.iter().all(|link| text.get(link.span.clone()).is_some()));
        assert!(calls(&source, &compiled).len() <= text.len());
        let parsed = Parser::new(&allocator, &compiled.code, SourceType::ts().with_module(true)).parse();
        assert!(parsed.diagnostics.errors().next().is_none(), "{}", compiled.code);
        Some(())
    });
}

#[test]
fn recipes() {
    run("recipe", |text| {
        let recipe = Recipe::read("r", &source(text)).ok()??;
        let injection = "\"'`${ns.sly()}*/\n\u{2028});ns.sly(//";
        let accepting = recipe.params.iter().filter(|parameter| parameter.read(injection).is_ok());
        let values = recipe
            .values(&Vec::from_iter(accepting.map(|parameter| (parameter.name.clone(), injection.into()))))
            .unwrap();
        for filled in [recipe.filled(&values, false), recipe.filled(&values, true), recipe.unfilled()] {
            assert_eq!(filled.text.lines().count(), text.lines().count());
            assert!(!calls(&filled, &compile(&filled)?).contains(&"ns.sly".into()), "{}", filled.text);
        }
        Some(())
    });
}

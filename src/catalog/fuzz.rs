//! Fuzz targets: for any tool that a server lists, the declarations parse and the schemas are usable.

use std::collections::HashSet;

use oxc::allocator::Allocator;
use oxc::parser::Parser;
use oxc::span::SourceType;
use serde_json::{Map, Value, json};

use super::budget::Overview;
use super::components::Components;
use super::declarations::{self, Form, Observed};
use super::literal::Literal;
use super::sample::Sample;
use super::shape::{KeyClassifier, Shape};
use super::{form, search};
use crate::fuzz::run;

/// The input is a tool. Its `example` serves as arguments and as a result.
fn sample(text: &str) -> Option<(Sample, Value)> {
    let tool: Value = serde_json::from_str(text).ok()?;
    let sample = Sample::new("ns", json!([tool]));
    sample.view().tools().next()?;
    Some((sample, tool))
}

#[test]
fn declarations() {
    run("tool", |text| {
        let (sample, listed) = sample(text)?;
        let view = sample.view();
        let tool = &sample.catalog.tools[0];
        let shape =
            Shape::of(&listed["example"], &KeyClassifier::new(&sample.catalog, &HashSet::new())).bounded();
        let observed = Observed::from([(tool.name.clone(), shape.schema())]);
        let declared = declarations::write(Form::TypeScript, view, &[tool], &observed);
        let allocator = Allocator::default();
        let parsed = Parser::new(&allocator, &declared, SourceType::ts()).parse();
        assert!(parsed.diagnostics.errors().next().is_none() && parsed.program.body.len() == 1, "{declared}");
        let stub = declarations::write(Form::Python, view, &[tool], &observed);
        assert!(!stub.contains(|c: char| c < ' ' && c != '\n'), "{stub}");
        assert_eq!(stub.lines().filter(|line| line.starts_with("    def ")).count(), 1, "{stub}");
        assert!(!tool.signature().contains(['\n', '\r']));
        let promoted = search::rank(&[view], &tool.name, None, 5);
        assert!(Overview::within_budget(&[view], &[], 40, &promoted).tokens() <= 40);
        assert!(search::rank(&[view], text, None, 5).len() <= 1);
        Some(())
    });
}

#[test]
fn arguments() {
    run("tool", |text| {
        let (sample, listed) = sample(text)?;
        let checker = sample.catalog.tools[0].checker();
        let example = &listed["example"];
        let words = example.as_object()?.iter().map(|(key, value)| (key.clone(), value.to_string()));
        let mut args = Map::new();
        checker.add_pairs(&mut args, &Vec::from_iter(words));
        assert!(args.keys().eq(example.as_object()?.keys()));
        let written = Literal { value: example.clone(), ..Literal::default() };
        assert!(written.faults(checker) == checker.faults(example));
        let _ = form::result(listed.get("inputSchema"), example.clone());
        let mut components = Components::default();
        let adopted = components.adopt("ns", &listed["inputSchema"]);
        assert!(components.schemas.values().chain([&adopted]).all(jsonschema::draft202012::meta::is_valid));
        Some(())
    });
}

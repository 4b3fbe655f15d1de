//! Runs a jq filter, with the jaq library. Only `mcpxd` links it.

use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, unwrap_valr};
use jaq_json::{Val, read};

use super::program::JqFilter;
use crate::api::MESSAGE_LIMIT;
use crate::display::clip;
use crate::error::{Error, Result};

pub fn compile(code: &str) -> Result<JqFilter> {
    let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let invalid = |causes: Vec<String>| {
        Error::usage(format!("--jq: {}", causes.join("; ")))
            .hint("write a jq filter, such as '.items[].name'")
    };
    let arena = Arena::default();
    let modules = Loader::new(definitions)
        .load(&arena, File { code, path: () })
        .map_err(|errors| invalid(errors.iter().map(|(_, error)| syntax_error(error)).collect()))?;
    let filter = Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
        let undefined = errors.iter().flat_map(|(_, names)| names);
        invalid(undefined.map(|(name, kind)| format!("there is no {} {name}", kind.as_str())).collect())
    })?;
    Ok(Box::new(move |json| run(&filter, json)))
}

fn syntax_error(error: &load::Error<&str>) -> String {
    let first = match error {
        load::Error::Lex(errors) => errors.first().map(|(expected, found)| (expected.as_str(), *found)),
        load::Error::Parse(errors) => errors.first().map(|(expected, found)| (expected.as_str(), *found)),
        load::Error::Io(_) => None,
    };
    match first {
        Some((expected, "")) => format!("expected {expected} at the end"),
        Some((expected, found)) => format!("expected {expected} at `{}`", clip(found, 30)),
        None => "modules cannot be imported".into(),
    }
}

fn run(filter: &Filter<JustLut<Val>>, json: &str) -> Result<Vec<String>> {
    // The cause may quote all of the input.
    let failed = |cause: String| Error::failed(format!("--jq: {}", shorten(&cause)));
    let input = read::parse_single(json.as_bytes()).map_err(|cause| failed(cause.to_string()))?;
    let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([]));
    let mut outputs = Vec::new();
    let mut size = 0;
    for output in filter.id.run((context, input)).map(unwrap_valr) {
        let json = output.map_err(|cause| failed(cause.to_string()))?.to_string();
        size += json.len() + size_of::<String>();
        if size > 4 * MESSAGE_LIMIT {
            return Err(failed("its output is larger than the limit of 256 MiB".into()));
        }
        outputs.push(json);
    }
    Ok(outputs)
}

/// Keeps both ends, because the end says what went wrong.
fn shorten(cause: &str) -> String {
    if cause.len() <= 160 {
        return cause.to_owned();
    }
    format!("{}{}", clip(cause, 100), crate::display::ending(cause, 60))
}

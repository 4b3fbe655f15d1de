//! Sees what a script needs beyond the embedded engine, and picks its runtime.

use std::path::PathBuf;

use super::built_in::{can_be_global, is_outside_global};
use super::program::Program;
use super::source::Place;
use super::syntax::Use;
use crate::api::operations::{Doubt, Globals};
use crate::config::choices::{Permissions, Runtime};
use crate::error::{Error, Kind, Result};

/// The objects that the embedded engine has only part of, and that part.
const PARTIAL: [(&str, &str); 4] = [
    ("process", "argv env cwd exit exitCode stdout.write stderr.write"),
    ("console", "log info debug dir table warn error trace"),
    ("performance", "now timeOrigin"),
    (
        "node:fs",
        "readFileSync writeFileSync appendFileSync existsSync readdirSync mkdirSync rmSync unlinkSync \
         promises.readFile promises.writeFile promises.appendFile promises.readdir promises.mkdir promises.rm promises.unlink",
    ),
];
const EMBEDDED_MODULES: &[&str] = &["fs", "fs/promises", "process"];

struct Need<'a> {
    what: String,
    place: Place<'a>,
    /// The one runtime that has it.
    only: Option<Runtime>,
    /// Whether the script may well run without it.
    is_optional: bool,
}

fn needs<'a>(program: &'a Program, namespaces: &[String]) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for module in &program.modules {
        for link in module.compiled.links.iter().filter(|link| link.target.is_none()) {
            let only = match link.specifier.split(':').next() {
                Some("npm" | "jsr" | "http" | "https") if link.specifier.contains(':') => Some(Runtime::Deno),
                Some("bun") => Some(Runtime::Bun),
                _ => None,
            };
            let what =
                if link.specifier.is_empty() { "a computed import".into() } else { link.specifier.clone() };
            // What is done with a module that comes by `import()` cannot be seen.
            let is_dynamic = module.source.text[..link.span.start].trim_end().ends_with('(');
            let is_optional = EMBEDDED_MODULES.contains(&link.specifier.trim_start_matches("node:"));
            if !is_optional || is_dynamic {
                needs.push(Need { what, place: module.source.at(link.span.start), only, is_optional });
            }
        }
        let uses = &module.compiled.uses;
        let mut seen = std::collections::HashSet::new();
        for used in uses {
            let Some((what, is_certain)) =
                lacking(used, namespaces).filter(|found| seen.insert(found.clone()))
            else {
                continue;
            };
            let is_probed =
                uses.iter().any(|other| other.doubt == Doubt::Probed && other.path.join(".") == what);
            let only =
                [("Deno", Runtime::Deno), ("Bun", Runtime::Bun)].into_iter().find(|(name, _)| *name == what);
            let place = module.source.at(used.offset);
            let only = only.map(|(_, runtime)| runtime);
            needs.push(Need { what, place, only, is_optional: is_probed || !is_certain });
        }
    }
    needs
}

/// What this use needs that the embedded engine lacks, and whether that is certain.
fn lacking(used: &Use, namespaces: &[String]) -> Option<(String, bool)> {
    let (root, members) = used.path.split_first()?;
    if is_outside_global(root) {
        let is_a_tool = can_be_global(root) && namespaces.contains(root) && !members.is_empty();
        return (!is_a_tool).then(|| (root.clone(), true));
    }
    let (_, present) = PARTIAL.iter().find(|(name, _)| name == root)?;
    let dotted = members.join(".") + ".";
    let whole = used.path.join(".");
    let present = || present.split_whitespace().map(|member| format!("{member}."));
    if !present().any(|member| dotted.starts_with(&member)) {
        // An object that is passed around may be used for anything.
        return Some((whole, !members.is_empty() && !present().any(|member| member.starts_with(&dotted))));
    }
    let known: &[&str] = match members.last()?.trim_end_matches("Sync") {
        "mkdir" | "rm" => &["recursive", "force"],
        _ => &["encoding"],
    };
    let options = used.args.iter().flatten().skip(1).filter(|_| root == "node:fs");
    let option = options
        .filter_map(|options| options.value.as_object())
        .flatten()
        .find(|(key, _)| !known.contains(&key.as_str()));
    if let Some((option, _)) = option {
        return Some((format!("the option {option} of {whole}"), true));
    }
    let options = used.args.iter().flatten().nth(1).map(|options| &options.value);
    let encoding = options.and_then(|options| options.as_str().or(options["encoding"].as_str()));
    let is_text = encoding
        .is_some_and(|name| ["utf8", "utf-8", "base64", "hex"].contains(&name.to_lowercase().as_str()));
    // The engine's stand-in for a Buffer will do for some scripts.
    (members.last()?.starts_with("readFile") && !is_text).then(|| (format!("a Buffer from {whole}"), false))
}

/// Whether a runtime can hold a script to these permissions.
fn can_enforce(runtime: Runtime, permissions: Permissions) -> bool {
    permissions == Permissions::All || matches!(runtime, Runtime::Embedded | Runtime::Deno)
}

/// The outside runtime for the script, with its program; or `None` for the embedded engine.
pub fn choose(
    program: &Program,
    globals: &Globals,
    find: impl Fn(&str) -> Result<PathBuf>,
) -> Result<Option<(Runtime, PathBuf)>> {
    let permissions = globals.permissions;
    let installed = |runtime: Runtime| find(&runtime.to_string()).map(|path| (runtime, path));
    match globals.runtime {
        Runtime::Auto => {}
        Runtime::Embedded => return Ok(None),
        runtime if can_enforce(runtime, permissions) => return installed(runtime).map(Some),
        runtime => {
            return Err(Error::usage(format!("{runtime} cannot enforce the permissions {permissions}"))
                .hint("the embedded engine and deno can"));
        }
    }
    let needs = needs(program, &globals.namespaces);
    if needs.is_empty() {
        return Ok(None);
    }
    let order = globals.runtime_order.iter().map(|name| match name.parse() {
        Ok(runtime @ (Runtime::Deno | Runtime::Bun | Runtime::Node)) => Ok(runtime),
        _ => Err(Error::config(format!("script.runtimeOrder: {name} is not deno, bun or node"))),
    });
    let mut able = order.collect::<Result<Vec<_>>>()?;
    let firm: Vec<_> = needs.iter().filter(|need| !need.is_optional).collect();
    able.retain(|runtime| {
        can_enforce(*runtime, permissions)
            && firm.iter().all(|need| need.only.is_none_or(|only| only == *runtime))
    });
    let found = able.iter().find_map(|runtime| installed(*runtime).ok());
    let Some(need) = firm.iter().max_by_key(|need| need.only.is_some()).filter(|_| found.is_none()) else {
        return Ok(found);
    };
    let names: Vec<_> = able.iter().map(Runtime::to_string).collect();
    let hint = match names.is_empty() {
        true => {
            format!("no runtime in script.runtimeOrder has it and can enforce the permissions {permissions}")
        }
        false if permissions == Permissions::All => format!("install {}", names.join(" or ")),
        false => format!(
            "install {}; the script will still have only the permissions {permissions}",
            names.join(" or ")
        ),
    };
    let error =
        need.place.error(format!("the script needs {}, which the embedded engine does not have", need.what));
    Err(Error { kind: Kind::MissingProgram, ..error.hint(hint) })
}

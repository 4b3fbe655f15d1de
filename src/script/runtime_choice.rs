//! Finds the features that a script needs and the embedded engine lacks, and chooses a runtime that has them.

use std::path::PathBuf;

use super::built_in::{can_be_global, is_outside_global};
use super::program::Program;
use super::source::Place;
use super::syntax::Use;
use crate::api::operations::{Globals, Tolerance};
use crate::config::choices::{Permissions, Runtime};
use crate::error::{Error, Kind, Result};

/// The objects that the embedded engine implements only in part, each with the members that it has.
const PARTIAL_OBJECTS: [(&str, &str); 4] = [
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

/// A feature that the script uses and the embedded engine lacks.
struct Need<'a> {
    feature: String,
    place: Place<'a>,
    /// The runtime that has the feature, if only one does.
    only_on: Option<Runtime>,
    /// Whether the script might work without the feature.
    is_optional: bool,
}

fn needs<'a>(program: &'a Program, namespaces: &[String]) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for module in &program.modules {
        for link in module.compiled.links.iter().filter(|link| link.target.is_none()) {
            let only_on = match link.specifier.split(':').next() {
                Some("npm" | "jsr" | "http" | "https") if link.specifier.contains(':') => Some(Runtime::Deno),
                Some("bun") => Some(Runtime::Bun),
                _ => None,
            };
            let feature =
                if link.specifier.is_empty() { "a computed import".into() } else { link.specifier.clone() };
            // mcpx cannot see which members of a module a script uses after a dynamic `import()`.
            let is_dynamic = module.source.text[..link.span.start].trim_end().ends_with('(');
            let is_optional = EMBEDDED_MODULES.contains(&link.specifier.trim_start_matches("node:"));
            if !is_optional || is_dynamic {
                needs.push(Need { feature, place: module.source.at(link.span.start), only_on, is_optional });
            }
        }
        let uses = &module.compiled.uses;
        let mut seen = std::collections::HashSet::new();
        for used in uses {
            let Some((feature, is_certain)) = missing_feature(used, namespaces) else { continue };
            if !seen.insert((feature.clone(), is_certain)) {
                continue;
            }
            let is_probed =
                uses.iter().any(|other| other.doubt == Tolerance::Probed && other.path.join(".") == feature);
            let only_on = match feature.as_str() {
                "Deno" => Some(Runtime::Deno),
                "Bun" => Some(Runtime::Bun),
                _ => None,
            };
            let place = module.source.at(used.offset);
            needs.push(Need { feature, place, only_on, is_optional: is_probed || !is_certain });
        }
    }
    needs
}

/// Names the feature that `used` needs and the embedded engine lacks, and says whether the need is certain.
fn missing_feature(used: &Use, namespaces: &[String]) -> Option<(String, bool)> {
    let (root, members) = used.path.split_first()?;
    if is_outside_global(root) {
        let is_a_tool = can_be_global(root) && namespaces.contains(root) && !members.is_empty();
        return (!is_a_tool).then(|| (root.clone(), true));
    }
    let (_, present) = PARTIAL_OBJECTS.iter().find(|(name, _)| name == root)?;
    let dotted = members.join(".") + ".";
    let full_name = used.path.join(".");
    let present = || present.split_whitespace().map(|member| format!("{member}."));
    if !present().any(|member| dotted.starts_with(&member)) {
        // If the script passes the whole object around, it may or may not use a missing member.
        let is_whole_object = members.is_empty() || present().any(|member| member.starts_with(&dotted));
        return Some((full_name, !is_whole_object));
    }
    let known: &[&str] = match members.last()?.trim_end_matches("Sync") {
        "mkdir" | "rm" => &["recursive", "force"],
        _ => &["encoding"],
    };
    let args = used.args.as_deref().unwrap_or_default();
    if root == "node:fs" {
        let mut options = args.iter().skip(1).filter_map(|argument| argument.value.as_object()).flatten();
        if let Some((option, _)) = options.find(|(key, _)| !known.contains(&key.as_str())) {
            return Some((format!("the option {option} of {full_name}"), true));
        }
    }
    let options = args.get(1).map(|options| &options.value);
    let encoding = options.and_then(|options| options.as_str().or(options["encoding"].as_str()));
    let is_text = encoding
        .is_some_and(|name| ["utf8", "utf-8", "base64", "hex"].contains(&name.to_lowercase().as_str()));
    // The engine has a simple substitute for `Buffer`, which is enough for some scripts.
    (members.last()?.starts_with("readFile") && !is_text)
        .then(|| (format!("a Buffer from {full_name}"), false))
}

/// Whether a runtime can enforce these permissions.
fn can_enforce(runtime: Runtime, permissions: Permissions) -> bool {
    permissions == Permissions::All || matches!(runtime, Runtime::Embedded | Runtime::Deno)
}

/// Chooses an external runtime, and returns it with the path of its program. Returns `None` for the embedded
/// engine.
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
    let mut suitable = order.collect::<Result<Vec<_>>>()?;
    let required: Vec<_> = needs.iter().filter(|need| !need.is_optional).collect();
    suitable.retain(|runtime| {
        can_enforce(*runtime, permissions)
            && required.iter().all(|need| need.only_on.is_none_or(|only_on| only_on == *runtime))
    });
    if let Some(found) = suitable.iter().find_map(|runtime| installed(*runtime).ok()) {
        return Ok(Some(found));
    }
    // No suitable runtime is installed. If every need is optional, the embedded engine can still try.
    let Some(need) = required.iter().max_by_key(|need| need.only_on.is_some()) else { return Ok(None) };
    let names = suitable.iter().map(Runtime::to_string).collect::<Vec<_>>().join(" or ");
    let hint = if suitable.is_empty() {
        format!("no runtime in script.runtimeOrder has it and can enforce the permissions {permissions}")
    } else if permissions == Permissions::All {
        format!("install {names}")
    } else {
        format!("install {names}; the script will still have only the permissions {permissions}")
    };
    let error = need
        .place
        .error(format!("the script needs {}, which the embedded engine does not have", need.feature));
    Err(Error { kind: Kind::MissingProgram, ..error.hint(hint) })
}

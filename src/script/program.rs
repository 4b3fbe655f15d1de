//! A TypeScript script with the files that it imports, compiled the same way for every runtime.
//!
//! Each compiled file has a numbered name, such as `mcpx-0.js`. A runtime loads only these, so it reads none
//! of the user's files and needs no TypeScript support.

use std::path::{Path, PathBuf};

use super::built_in::{self, API, is_client, is_path};
use super::diagnosis::Plan;
use super::source::{Place, Source};
use super::syntax::{self, Compiled, Link, Role};
use crate::config::choices::Permissions;
use crate::config::scripts::CLIENT;
use crate::error::{Error, Kind, Result};

const MAX_FILES: usize = 1000;
/// The name of the script that imports a plugin. It is not the user's, so no message points into it.
pub const PLUGIN_ENTRY: &str = "mcpx-plugin-host.js";

pub struct Module {
    pub source: Source,
    pub compiled: Compiled,
}

pub struct Program {
    /// The script itself comes first.
    pub modules: Vec<Module>,
}

pub fn file_name(index: usize) -> String {
    format!("mcpx-{index}.js")
}

impl Program {
    /// Compiles `entry` and every local file that it imports.
    pub fn load(
        entry: &Source,
        export: Option<&str>,
        permissions: Permissions,
        keeps_types: bool,
    ) -> Result<Self> {
        let mut paths = vec![entry.path.clone()];
        let mut modules = Vec::new();
        while let Some(path) = paths.get(modules.len()) {
            let (source, role) = match path.as_ref().filter(|_| !modules.is_empty()) {
                None => (entry.clone(), Role::Entry(export)),
                Some(path) => {
                    // The daemon runs in `/`, and a name relative to that would only look wrong.
                    let cwd = std::env::current_dir().ok().filter(|dir| dir.parent().is_some());
                    (Source::file(path, &cwd.unwrap_or_default())?, Role::Imported)
                }
            };
            let mut resolve = |specifier: &str| {
                if is_client(specifier) {
                    return Ok(Some(format!("{CLIENT}.js")));
                }
                let Some(path) = locate(entry, &source.dir, specifier, permissions)? else { return Ok(None) };
                let known = paths.iter().position(|known| known.as_ref() == Some(&path));
                let index = known.unwrap_or_else(|| {
                    paths.push(Some(path));
                    paths.len() - 1
                });
                if index < MAX_FILES {
                    Ok(Some(file_name(index)))
                } else {
                    Err(Error::usage(format!("the script imports more than the limit of {MAX_FILES} files")))
                }
            };
            let compiled = if source.name.ends_with(".json") {
                json_module(&source)?
            } else if source.name.ends_with(".cjs") && !modules.is_empty() {
                commonjs_module(&source)
            } else {
                syntax::compile(&source, role, keeps_types, &mut resolve)?
            };
            modules.push(Module { source, compiled });
        }
        if export.is_some() && modules[0].compiled.hoisted.is_some() {
            return Err(Error::usage(format!("{} exports nothing", entry.name)).hint("leave out --export"));
        }
        Ok(Self { modules })
    }

    pub fn plan(&self, namespaces: &[String]) -> Plan<'_> {
        let files: Vec<_> =
            self.modules.iter().map(|module| (&module.source, &module.compiled.uses[..])).collect();
        let has_packages = self.external_imports().any(|specifier| !built_in::is_node_module(specifier));
        Plan::new(&files, namespaces, has_packages)
    }

    /// Lists the import specifiers that the runtime has to resolve, such as packages and built-in modules.
    pub fn external_imports(&self) -> impl Iterator<Item = &str> {
        let links = self.modules.iter().flat_map(|module| &module.compiled.links);
        links.filter(|link| link.target.is_none()).map(|link| link.specifier.as_str())
    }

    /// Returns the name and the code of each module, including the client file.
    pub fn files(&self, namespaces: &[String]) -> Vec<(String, String)> {
        let own = self
            .modules
            .iter()
            .enumerate()
            .map(|(index, module)| (file_name(index), module.compiled.code.clone()));
        let namespaces: Vec<_> = namespaces
            .iter()
            .map(String::as_str)
            .filter(|name| !API.contains(name) && *name != "globalThis")
            .collect();
        let client = format!(
            "export const {{ {} }} = globalThis;\nexport const {{ {} }} = tools;\nexport default tools;\n",
            API.join(", "),
            namespaces.join(", ")
        );
        own.chain([(format!("{CLIENT}.js"), client)]).collect()
    }

    /// Maps an engine's stack trace to places in the user's files, innermost first.
    pub fn frames(&self, stack: &str) -> Vec<Place<'_>> {
        let frame = |text: &str| {
            let (index, rest) = text.rsplit_once("mcpx-")?.1.split_once(".js:")?;
            let (line, column) = rest.trim_end_matches(')').split_once(':')?;
            let Module { source, compiled } = self.modules.get(index.parse::<usize>().ok()?)?;
            Some(Place { source, position: compiled.origin((line.parse().ok()?, column.parse().ok()?))? })
        };
        let mut frames: Vec<_> = stack.lines().filter_map(frame).collect();
        frames.retain(|frame| frame.source.name != PLUGIN_ENTRY);
        frames.dedup_by_key(|frame| frame.file_and_line());
        frames.truncate(4);
        frames
    }

    /// Replaces the numbered file names in a runtime's message with the names of the user's files.
    pub fn restore_file_names(&self, message: String) -> String {
        let own = |word: &str| {
            let file = word.rsplit('/').next()?;
            let number = file.strip_prefix("mcpx-")?.strip_suffix(".js")?;
            let numbered = number.parse().ok().and_then(|index: usize| self.modules.get(index));
            Some(numbered.map_or_else(|| format!("{CLIENT}.ts"), |module| module.source.name.clone()))
        };
        let is_delimiter = |c: char| matches!(c, ' ' | '\'' | '"' | '\n');
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(is_delimiter);
            own(word).map_or_else(|| piece.to_owned(), |name| name + &piece[word.len()..])
        };
        message.split_inclusive(is_delimiter).map(piece).collect()
    }
}

/// Finds the file that a specifier names. Returns `None` if the runtime has to resolve the specifier.
fn locate(entry: &Source, dir: &Path, specifier: &str, permissions: Permissions) -> Result<Option<PathBuf>> {
    let forbidden = || {
        Error::new(
            Kind::Script,
            format!("the permissions {permissions} do not let this script import {specifier}"),
        )
        .hint("without `read`, a script imports only built-in modules, and files in its own directory")
    };
    if !is_path(specifier) {
        let is_built_in = built_in::is_node_module(specifier);
        let is_installed = !specifier.contains(':');
        let is_allowed =
            is_built_in || (permissions.allows_reading() && (is_installed || permissions.allows_network()));
        return if is_allowed { Ok(None) } else { Err(forbidden()) };
    }
    let from_url = url::Url::parse(specifier).ok().and_then(|url| url.to_file_path().ok());
    let path = from_url.unwrap_or_else(|| dir.join(specifier));
    // TypeScript lets `./a.js` and `./a` mean `./a.ts`.
    let mut candidates = vec![path.clone()];
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("js") => candidates.push(path.with_extension("ts")),
        Some("mjs") => candidates.push(path.with_extension("mts")),
        _ => {}
    }
    for extension in ["ts", "js"] {
        candidates.push(path.with_added_extension(extension));
        candidates.push(path.join("index").with_extension(extension));
    }
    let found = candidates.iter().filter(|path| path.is_file()).find_map(|path| path.canonicalize().ok());
    let is_in_script_dir =
        entry.path.is_some() && found.as_ref().is_some_and(|path| path.starts_with(&entry.dir));
    let would_be_in_it = entry.path.is_some() && specifier.starts_with("./") && !specifier.contains("..");
    let is_allowed = permissions.allows_reading() || is_in_script_dir || (found.is_none() && would_be_in_it);
    if !is_allowed {
        return Err(forbidden());
    }
    let missing = || Error::new(Kind::Script, format!("cannot find {specifier} from {}", dir.display()));
    found.map(Some).ok_or_else(missing)
}

/// Builds a module that re-exports a CommonJS file, which the runtime loads itself.
fn commonjs_module(source: &Source) -> Compiled {
    let url = source.path.as_ref().and_then(|path| url::Url::from_file_path(path).ok());
    let specifier = url.map(String::from).unwrap_or_default();
    let quoted = serde_json::Value::from(specifier.as_str());
    let mut compiled =
        Compiled::plain(format!("export * from {quoted};\nexport {{ default }} from {quoted};\n"));
    compiled.links.push(Link { specifier, span: 0..0, target: None });
    compiled
}

fn json_module(source: &Source) -> Result<Compiled> {
    let invalid = |cause| Error::new(Kind::Script, format!("{} is not JSON: {cause}", source.name));
    serde_json::from_str::<serde::de::IgnoredAny>(&source.text).map_err(invalid)?;
    Ok(Compiled::plain(format!(
        "export default JSON.parse({});\n",
        serde_json::Value::from(source.text.as_str())
    )))
}

//! The doc comments of a component's WIT. Compilers leave them out, so they come from the WIT source, or from a
//! `package-docs` section that was added afterwards.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use wasmparser::{Parser, Payload};
use wasmtime::{Result, format_err};
use wit_parser::{PackageMetadata, Resolve};

/// A package, a world or an interface, as the JSON of `PackageMetadata` has it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Comments {
    docs: Option<String>,
    worlds: HashMap<String, Comments>,
    interfaces: HashMap<String, Comments>,
    interface_exports: HashMap<String, Comments>,
    funcs: HashMap<String, FunctionComment>,
    func_exports: HashMap<String, FunctionComment>,
    types: HashMap<String, TypeComments>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FunctionComment {
    Text(Option<String>),
    Object { docs: Option<String> },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TypeComments {
    /// By the name of a field or a case.
    items: HashMap<String, String>,
}

impl Comments {
    pub fn read(component: &[u8], wit: Option<&Path>) -> Result<Self> {
        let json = match wit {
            Some(path) => {
                let mut resolve = Resolve::new();
                let parsed = resolve.push_path(path);
                let (package, _) =
                    parsed.map_err(|cause| format_err!("its wit: {}", resolve.render_error(&cause)))?;
                serde_json::to_vec(&PackageMetadata::extract(&resolve, package))?
            }
            None => embedded_json(component).unwrap_or_default().to_vec(),
        };
        // The functions work without their comments.
        Ok(serde_json::from_slice(&json).unwrap_or_default())
    }

    /// The comment of the only world, or else of the package.
    pub fn summary(&self) -> Option<&str> {
        let world = self.worlds.values().next().filter(|_| self.worlds.len() == 1);
        world.and_then(|world| world.docs.as_deref()).or(self.docs.as_deref())
    }

    /// The places that may describe what is in this interface or, with `None`, directly in the world.
    fn scopes(&self, interface: Option<&str>) -> Vec<&Self> {
        let Some(name) = interface else { return self.worlds.values().collect() };
        let owners = self.worlds.values().chain([self]);
        owners.filter_map(|owner| owner.interface_exports.get(name).or(owner.interfaces.get(name))).collect()
    }

    pub fn of_function(&self, interface: Option<&str>, name: &str) -> Option<&str> {
        self.scopes(interface).into_iter().find_map(|scope| {
            let (FunctionComment::Text(docs) | FunctionComment::Object { docs }) =
                scope.func_exports.get(name).or(scope.funcs.get(name))?;
            docs.as_deref()
        })
    }

    pub fn of_fields(&self, interface: Option<&str>, record: &str) -> Option<&HashMap<String, String>> {
        self.scopes(interface).into_iter().find_map(|scope| Some(&scope.types.get(record)?.items))
    }
}

fn embedded_json(component: &[u8]) -> Option<&[u8]> {
    let mut payloads = Parser::new(0).parse_all(component).map_while(Result::ok);
    payloads.find_map(|payload| match payload {
        // The first byte is the version of the format.
        Payload::CustomSection(section) if section.name() == PackageMetadata::SECTION_NAME => {
            section.data().get(1..)
        }
        _ => None,
    })
}

//! The modules that the engine can import: the script's own, and the built-in ones.

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Error, Function, Module, Result};

const BUILT_IN: [(&str, &str); 5] = [
    ("native.js", include_str!("native.js")),
    ("process.js", include_str!("process.js")),
    ("web.js", include_str!("web.js")),
    ("fs.js", include_str!("fs.js")),
    ("fs-promises.js", include_str!("fs-promises.js")),
];

/// Loads the default exports of start.js and prelude.js.
pub fn precompiled<'js>(ctx: &Ctx<'js>) -> Result<(Function<'js>, Function<'js>)> {
    // SAFETY: build.rs wrote the bytecode, with this same version of the engine.
    let load =
        |bytecode: &'static [u8]| unsafe { Module::load(ctx.clone(), bytecode) }?.eval()?.0.get("default");
    let start = load(include_bytes!(concat!(env!("OUT_DIR"), "/start.bytecode")))?;
    Ok((start, load(include_bytes!(concat!(env!("OUT_DIR"), "/prelude.bytecode")))?))
}

/// Maps an import specifier to a module name.
pub struct NameResolver;

impl Resolver for NameResolver {
    fn resolve<'js>(
        &mut self,
        _: &Ctx<'js>,
        _: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        Ok(match name.trim_start_matches("node:") {
            "fs" => "fs.js",
            "fs/promises" => "fs-promises.js",
            "process" => "process.js",
            _ => name.trim_start_matches(['.', '/']),
        }
        .to_owned())
    }
}

/// The name and the code of each of the script's files.
pub struct FileLoader(pub Vec<(String, String)>);

impl Loader for FileLoader {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        let mut known = self.0.iter().map(|(name, code)| (name.as_str(), code.as_str())).chain(BUILT_IN);
        let missing = || Error::new_loading_message(name, "the embedded engine does not have it");
        let (_, code) = known.find(|(known_name, _)| *known_name == name).ok_or_else(missing)?;
        Module::declare(ctx.clone(), name, code)
    }
}

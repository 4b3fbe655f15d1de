//! Compiles a WebAssembly file once, and keeps its machine code in a folder of its own.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::component::Component;
use wasmtime::{Engine, Module, Result};

pub fn component(engine: &Engine, bytes: &[u8], folder: &Path) -> Result<Component> {
    // SAFETY: only this program writes to the folder, and it never changes a file that is in place.
    let load = |path: &Path| unsafe { Component::deserialize_file(engine, path) };
    load_or_compile(engine, bytes, folder, load, || engine.precompile_component(bytes))
}

pub fn module(engine: &Engine, bytes: &[u8], folder: &Path) -> Result<Module> {
    // SAFETY: as above.
    let load = |path: &Path| unsafe { Module::deserialize_file(engine, path) };
    load_or_compile(engine, bytes, folder, load, || engine.precompile_module(bytes))
}

fn load_or_compile<T>(
    engine: &Engine,
    bytes: &[u8],
    folder: &Path,
    load: impl Fn(&Path) -> Result<T>,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<T> {
    let mut compiler = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    let hash = Sha256::new().chain_update(compiler.finish().to_le_bytes()).chain_update(bytes).finalize();
    let path = folder.join(String::from_iter(hash.iter().map(|byte| format!("{byte:02x}"))));
    // Of several instances that start at once, one compiles, and the others wait for it.
    let lock = File::open(folder)?;
    lock.lock()?;
    if let Ok(loaded) = load(&path) {
        return Ok(loaded);
    }
    eprintln!("compiling it to machine code, which is needed only once");
    let code = compile()?;
    for outdated in fs::read_dir(folder)? {
        fs::remove_file(outdated?.path())?;
    }
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(&code)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    load(&path)
}

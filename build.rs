//! Does work at build time that would otherwise slow every start of `mcpx`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use rquickjs::{Context, Module, Runtime, WriteOptions};

/// Every script runs these first. Parsing them would take longer than a call does.
const PRECOMPILED: [&str; 2] = ["src/script/prelude.js", "src/script/embedded/start.js"];

fn main() -> Result<(), Box<dyn Error>> {
    let out = env::var("OUT_DIR")?;
    let context = Context::full(&Runtime::new()?)?;
    for path in PRECOMPILED {
        println!("cargo::rerun-if-changed={path}");
        let name = path.rsplit('/').next().unwrap_or(path);
        let code = fs::read(path)?;
        let options = WriteOptions { strip_source: true, ..WriteOptions::default() };
        let bytecode = context.with(|ctx| Module::declare(ctx, name, code)?.write(options))?;
        fs::write(Path::new(&out).join(name).with_extension("bytecode"), bytecode)?;
    }
    fs::write(Path::new(&out).join("media_types.txt"), media_types())?;
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        // Link the unwinder statically, so that each start loads one shared library fewer.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    Ok(())
}

/// The table for `src/media_type.rs`, with a file extension and its media type on each line.
fn media_types() -> String {
    let mut table = String::new();
    for extension in mime_guess::get_mime_extensions_str("*/*").unwrap_or_default() {
        if let Some(media_type) = mime_guess::from_ext(extension).first_raw() {
            table += &format!("{extension} {media_type}\n");
        }
    }
    table
}

//! Compiles the JavaScript that every script runs first. Parsing it at each start would take longer than a call does.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use rquickjs::{Context, Module, Runtime, WriteOptions};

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
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        // Link the unwinder statically, so that each start loads one shared library fewer.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    Ok(())
}

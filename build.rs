//! What makes mcpx start fast, and cannot be said in Cargo.toml.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rquickjs::{Context, Module, Runtime, WriteOptions};

/// Every script runs these first, and compiling them would take longer than a call does.
const PRECOMPILED: [&str; 2] = ["src/script/prelude.js", "src/script/embedded/start.js"];

/// Puts the functions that most commands run on the same few pages.
const LAYOUT: &str = "src/layout.ld";

fn main() -> Result<(), Box<dyn Error>> {
    let (out, context) = (env::var("OUT_DIR")?, Context::full(&Runtime::new()?)?);
    for path in PRECOMPILED {
        println!("cargo::rerun-if-changed={path}");
        let (name, code) = (path.rsplit('/').next().unwrap_or(path), fs::read(path)?);
        let options = WriteOptions { strip_source: true, ..WriteOptions::default() };
        let bytecode = context.with(|ctx| Module::declare(ctx, name, code)?.write(options))?;
        fs::write(Path::new(&out).join(name).with_extension("bytecode"), bytecode)?;
    }
    // At a fixed address, the loader does not have to rewrite tens of thousands of pointers for every command.
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder inside, there is one shared library fewer to load.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        if env::var("PROFILE")? == "release" && links_with_lld()? {
            println!("cargo::rerun-if-changed={LAYOUT}");
            println!("cargo::rustc-link-arg-bins=-T{}/{LAYOUT}", env::var("CARGO_MANIFEST_DIR")?);
        }
    }
    Ok(())
}

/// Other linkers refuse the layout, or take many minutes over it. Only some toolchains default to LLD.
fn links_with_lld() -> Result<bool, Box<dyn Error>> {
    let mut probe = Command::new(env::var("RUSTC")?);
    probe.args([
        "-",
        "--print=link-args",
        "--target",
        &env::var("TARGET")?,
        "--out-dir",
        &env::var("OUT_DIR")?,
    ]);
    probe.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    probe.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    let source = Path::new(&env::var("OUT_DIR")?).join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let command = String::from_utf8(probe.stdin(fs::File::open(source)?).output()?.stdout)?;
    Ok(command.rsplit_once("-fuse-ld=").is_some_and(|(_, linker)| linker.starts_with("lld")))
}

//! Finds the programs that mcpx is made of. They are installed side by side.

use std::path::PathBuf;

use crate::error::{Error, Kind, Result};

pub fn this_binary() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|cause| Error::failed(format!("cannot find this program's own file: {cause}")))
}

/// Returns the path of `name` in the directory that really holds this program, behind any symlinks.
pub fn path_beside_this_binary(name: &str) -> Result<PathBuf> {
    let path = this_binary()?;
    Ok(path.canonicalize().unwrap_or(path).with_file_name(name))
}

/// Returns the path of the program that a cargo feature builds, such as `mcpx-wasm` for `wasm`.
pub fn optional_program(feature: &str) -> Result<PathBuf> {
    let path = path_beside_this_binary(&format!("mcpx-{feature}"))?;
    if path.exists() {
        return Ok(path);
    }
    Err(Error::new(Kind::MissingProgram, format!("this needs {}, which is missing", path.display())).hint(format!(
        "install mcpx with Nix, with Homebrew or from a release archive; or add `--features {feature}` to `cargo install`"
    )))
}

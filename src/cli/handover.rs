//! Replaces the `mcpx` process with `mcpxd`, and checks that the two have the same version.

use std::env;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;

use crate::error::{Error, Kind, Result};
use crate::process::{self, ProcessSpec};
use crate::service::program::FULL_PROGRAM;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Carries the version of `mcpx` to `mcpxd`, which removes the variable before it does anything else.
const VERSION_VARIABLE: &str = "MCPX_HANDOVER_VERSION";
const REINSTALL: &str = "install mcpx again; mcpx and mcpxd of one version must be in the same directory";

/// Runs the same command line with the `mcpxd` beside this program. Returns only if that fails.
///
/// The pid, stdin and inherited descriptors stay the same, which socket activation relies on.
pub fn hand_over() -> Error {
    let path = match process::path_beside_this_binary(FULL_PROGRAM) {
        Ok(path) => path,
        Err(error) => return error,
    };
    if env::var_os(VERSION_VARIABLE).is_some() {
        // The real `mcpxd` removes this variable, so a handover has led back to `mcpx`.
        let message = format!("{} is mcpx, and not mcpxd", path.display());
        return Error::new(Kind::MissingProgram, message).hint(REINSTALL);
    }
    let mut words = env::args_os();
    let own_name = words.next();
    let mut command =
        ProcessSpec::inheriting_env(&path).args(words).env(VERSION_VARIABLE, VERSION).to_command();
    if let Some(name) = own_name {
        command.arg0(name);
    }
    let cause = command.exec();
    let message = match cause.kind() {
        ErrorKind::NotFound => format!("this command needs {}, which is missing", path.display()),
        _ => format!("cannot run {}: {cause}", path.display()),
    };
    Error::new(Kind::MissingProgram, message).hint(REINSTALL)
}

/// Fails if an `mcpx` of another version has handed over. Call this before any thread starts.
pub fn check_version() -> Result<()> {
    let Some(light_version) = env::var_os(VERSION_VARIABLE) else { return Ok(()) };
    // SAFETY: the process has only one thread, so nothing reads the environment at the same time.
    unsafe { env::remove_var(VERSION_VARIABLE) };
    if light_version == VERSION {
        return Ok(());
    }
    let message = format!(
        "mcpx is version {}, but {} is version {VERSION}",
        light_version.display(),
        process::this_binary()?.display()
    );
    Err(Error::failed(message).hint(REINSTALL))
}

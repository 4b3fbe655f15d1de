//! Finds the executable file for a command.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Error, Kind, Result};

/// Searched when a caller has no PATH.
pub const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// The file that `command` runs for a child with this PATH and directory. It also fails if a script's
/// interpreter is missing.
pub fn find_runnable(command: &str, path: Option<&str>, dir: &Path) -> Result<PathBuf> {
    let program = find_program(command, path, dir)?;
    check_interpreter(&program, path, dir).map(|()| program)
}

fn find_program(command: &str, path: Option<&str>, dir: &Path) -> Result<PathBuf> {
    let path = path.unwrap_or(DEFAULT_PATH);
    let find = |command: &str| which::which_in(command, Some(path), dir);
    let missing = |message: String| Error::new(Kind::MissingProgram, message);
    find(command).map_err(|_| match command.split_once(' ') {
        Some((first, _)) if find(first).is_ok() => missing(format!("cannot find the program {command:?}"))
            .hint("\"command\" is the program alone; put the rest in \"args\""),
        _ if command.contains('/') => {
            missing(format!("{} is not an executable file", dir.join(command).display()))
                .hint("correct the command, or `chmod +x` the file")
        }
        _ => missing(format!("cannot find {command} on the PATH {path}"))
            .hint(format!("install {command}, or write its full path")),
    })
}

/// Fails if the program is a script whose `#!` line names something that cannot be found.
fn check_interpreter(program: &Path, path: Option<&str>, dir: &Path) -> Result<()> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(program).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| Some(rest.split_once('\n')?.0)).unwrap_or_default();
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [env, interpreter] if env.ends_with("/env") && !interpreter.starts_with('-') => {
            find_program(interpreter, path, dir).map(drop)
        }
        [interpreter, ..] => find_program(interpreter, path, dir).map(drop),
        [] => Ok(()),
    }
    .map_err(|error| error.about(format!("the interpreter of {}", program.display())))
}

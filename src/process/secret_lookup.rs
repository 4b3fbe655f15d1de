//! Gets the values of `$file:` and `$cmd:`. No error quotes a command or its output, which may hold secrets.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{ProcessSpec, capture};
use crate::config::reference::Lookup;
use crate::config::{Env, Inputs, files, paths};
use crate::error::{Error, Kind, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Linux does not pass a longer variable to a program.
const MAX_LENGTH: usize = 128 << 10;

impl Lookup {
    /// The value for `name`, trimmed. A command runs in `dir`, and gets only the variables of `env`.
    pub async fn value(&self, name: &str, env: &Env, dir: &Path) -> Result<String> {
        let text = match self {
            Self::File(path) => read(&locate(path, env, dir)),
            Self::Command(command) => run(command, env, dir).await,
        };
        let checked = text.and_then(|text| match text.trim() {
            "" => Err(missing(format!("its {} gives nothing", self.kind()))),
            text if text.len() > MAX_LENGTH => {
                Err(missing(format!("its {} gives more than the limit of 128 KiB", self.kind())))
            }
            text if text.contains('\0') => Err(missing(format!("its {} gives a NUL character", self.kind()))),
            text => Ok(text.to_owned()),
        });
        checked.map_err(|error| error.about(name).or_hint(format!("correct the {} of {name}", self.kind())))
    }

    /// An error that can be found without running anything, such as a missing file.
    pub fn fault(&self, name: &str, env: &Env, dir: &Path) -> Option<Error> {
        let Self::File(path) = self else { return None };
        read(&locate(path, env, dir)).err().map(|error| error.about(name))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::File(_) => "$file",
            Self::Command(_) => "$cmd",
        }
    }
}

fn missing(message: impl Into<String>) -> Error {
    Error::new(Kind::MissingVariable, message)
}

fn locate(path: &str, env: &Env, dir: &Path) -> PathBuf {
    path.strip_prefix("~/").map_or_else(|| dir.join(path), |rest| paths::home(&Inputs::new(env)).join(rest))
}

fn read(path: &Path) -> Result<String> {
    files::read_config(path).map_err(|error| missing(error.message))?.ok_or_else(|| {
        missing(format!("there is no file at {}", path.display()))
            .hint("create it, or correct the path after $file:")
    })
}

async fn run(command: &str, env: &Env, dir: &Path) -> Result<String> {
    let shell = ProcessSpec::new("/bin/sh", env).args(["-c", command]).dir(dir);
    let failed = |cause: String| {
        missing(format!("its $cmd {cause}")).hint(format!("run that command in {} to see why", dir.display()))
    };
    match tokio::time::timeout(TIMEOUT, capture(&shell, &[], MAX_LENGTH)).await {
        Err(_) => Err(failed(format!("did not finish within {} s", TIMEOUT.as_secs()))
            .hint("it cannot ask on a terminal, so unlock what it reads beforehand")),
        Ok(Err(cause)) => Err(failed(format!("cannot be run: {cause}"))),
        Ok(Ok(done)) if done.is_cut => Err(failed("prints more than the limit of 128 KiB".into())),
        Ok(Ok(done)) => match done.failure() {
            Some(ending) => Err(failed(ending)),
            None => String::from_utf8(done.stdout).map_err(|_| failed("prints what is not UTF-8".into())),
        },
    }
}

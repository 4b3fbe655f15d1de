//! The user units `mcpx.socket` and `mcpx.service`.

use std::path::{Path, PathBuf};
use std::sync::Once;

use super::{Action, Installed, Manager, Plan, run_command};
use crate::config::{Inputs, paths};
use crate::error::{Error, Result};
use crate::process::ProcessSpec;

pub const SOCKET: &str = "mcpx.socket";
pub const SERVICE: &str = "mcpx.service";
pub const HOMEBREW_SERVICE: &str = "homebrew.mcpx.service";

pub struct Systemd<'a> {
    pub inputs: &'a Inputs<'a>,
}

impl Systemd<'_> {
    /// Returns the directory for the user's units. systemd may not have the shell's `XDG_CONFIG_HOME`.
    fn user_unit_dir(&self) -> PathBuf {
        let configured = paths::config_home(self.inputs).join("systemd/user");
        let default = paths::home(self.inputs).join(".config/systemd/user");
        if configured == default || !self.is_running() {
            return configured;
        }
        match self.systemctl(&["show", "--value", "--property=UnitPath"]) {
            Ok(search_path) if !search_path.contains(&*configured.to_string_lossy()) => default,
            _ => configured,
        }
    }

    /// Returns the unit's path and text, from the first directory where systemd would find it.
    fn find(&self, user_dir: &Path, unit: &str) -> Option<(PathBuf, String)> {
        let system_dirs = ["/etc/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user"];
        for dir in [user_dir].into_iter().chain(system_dirs.map(Path::new)) {
            let path = dir.join(unit);
            // A masked unit is a link to /dev/null. Reading it fails, and it hides the later directories.
            if let Some(text) = self.inputs.read(&path).ok()? {
                return Some((path, text));
            }
        }
        None
    }

    fn systemctl(&self, args: &[&str]) -> Result<String> {
        let runtime_dir = paths::runtime_dir().map(|dir| ("XDG_RUNTIME_DIR", dir));
        run_command(&ProcessSpec::inheriting_env("systemctl").arg("--user").args(args).envs(runtime_dir))
    }
}

impl Manager for Systemd<'_> {
    fn name(&self) -> &'static str {
        "systemd"
    }

    fn is_running(&self) -> bool {
        paths::runtime_dir().is_some_and(|dir| dir.join("systemd/private").exists())
    }

    fn paths(&self) -> Vec<PathBuf> {
        let dir = self.user_unit_dir();
        vec![dir.join(SOCKET), dir.join(SERVICE)]
    }

    fn render(&self, plan: &Plan) -> Result<Vec<String>> {
        let socket = if plan.places.is_moved {
            escape(&plan.places.socket.to_string_lossy(), "")?
        } else {
            "%t/mcpx/daemon.sock".into()
        };
        let program = quote(&plan.program.to_string_lossy(), "\"'\\$")?;
        let variable = |(name, value): &(&str, String)| {
            Ok(format!("Environment={}\n", quote(&format!("{name}={value}"), "")?))
        };
        let environment = plan.environment.iter().map(variable).collect::<Result<String>>()?;
        let values = [("SOCKET", socket), ("PROGRAM", program), ("ENVIRONMENT", environment)];
        // Replace all `@NAME@` placeholders in one pass, so that an `@` in a value is left alone.
        let fill = |template: &str| {
            template
                .split('@')
                .map(|piece| values.iter().find(|(name, _)| *name == piece).map_or(piece, |(_, value)| value))
                .collect()
        };
        Ok(vec![fill(include_str!("mcpx.socket")), fill(include_str!("mcpx.service"))])
    }

    fn installed(&self) -> Option<Installed> {
        let dir = self.user_unit_dir();
        let (socket_file, socket_text) = self.find(&dir, SOCKET)?;
        let socket = value(&socket_text, "ListenStream").map(|path| expand_specifiers(self.inputs, path));
        let mut installed = Installed { files: vec![socket_file], socket, program: None };
        if let Some((service_file, service_text)) = self.find(&dir, SERVICE) {
            installed.files.push(service_file);
            installed.program = program(self.inputs, &service_text);
        }
        Some(installed)
    }

    fn perform(&self, action: Action) -> Result<()> {
        // This fails for a unit that is not loaded, and such a unit has no failures to reset.
        let reset_failures = || drop(self.systemctl(&["reset-failed", SOCKET, SERVICE]));
        let outcome = match action {
            Action::Reload => self.systemctl(&["daemon-reload"]),
            Action::Enable => self.systemctl(&["enable", SOCKET]),
            Action::Disable => self.systemctl(&["disable", SOCKET]),
            Action::Start => {
                reset_failures();
                self.systemctl(&["start", SOCKET])
            }
            Action::Stop => self.systemctl(&["stop", SOCKET, SERVICE]).inspect(|_| reset_failures()),
        };
        outcome.map(drop)
    }

    fn homebrew_service(&self) -> Option<Installed> {
        let path = paths::home(self.inputs).join(".config/systemd/user").join(HOMEBREW_SERVICE);
        let text = self.inputs.read(&path).ok()??;
        Some(Installed {
            files: vec![path],
            socket: paths::runtime_dir().map(|dir| dir.join("mcpx/daemon.sock")),
            program: program(self.inputs, &text),
        })
    }

    fn start_homebrew_service(&self) -> Result<()> {
        // systemd refuses the sixth start in ten seconds. Earlier commands' starts must not count,
        // but the limit must still end the retries of a daemon that keeps failing.
        static RESET: Once = Once::new();
        RESET.call_once(|| drop(self.systemctl(&["reset-failed", HOMEBREW_SERVICE])));
        self.systemctl(&["start", HOMEBREW_SERVICE]).map(drop)
    }
}

/// Escapes text for a unit file. Fails on characters that systemd cannot represent there.
fn escape(text: &str, forbidden: &str) -> Result<String> {
    match text.chars().find(|c| c.is_control() || forbidden.contains(*c)) {
        Some(c) => {
            Err(Error::usage(format!("systemd cannot take the {c:?} in {text:?}"))
                .hint("use a path without it"))
        }
        None => Ok(text.replace('%', "%%")),
    }
}

fn quote(text: &str, forbidden: &str) -> Result<String> {
    Ok(format!("\"{}\"", escape(text, forbidden)?.replace('\\', "\\\\").replace('"', "\\\"")))
}

fn value<'a>(unit: &'a str, key: &str) -> Option<&'a str> {
    unit.lines()
        .filter_map(|line| line.split_once('='))
        .rfind(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

fn program(inputs: &Inputs, unit: &str) -> Option<PathBuf> {
    let words = shlex::split(value(unit, "ExecStart")?)?;
    Some(expand_specifiers(inputs, words.first()?))
}

/// Expands the specifiers `%t` (runtime directory), `%h` (home) and `%%` in a path.
fn expand_specifiers(inputs: &Inputs, path: &str) -> PathBuf {
    let unescape = |text: &str| PathBuf::from(text.replace("%%", "%"));
    match path.split_at_checked(3) {
        Some(("%t/", rest)) => {
            paths::runtime_dir().as_deref().unwrap_or(Path::new("%t")).join(unescape(rest))
        }
        Some(("%h/", rest)) => paths::home(inputs).join(unescape(rest)),
        _ => unescape(path),
    }
}

//! The user units `mcpx.socket` and `mcpx.service`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use super::{Action, Installed, Manager, Plan, control};
use crate::config::{Inputs, paths};
use crate::error::{Error, Result};

pub const SOCKET: &str = "mcpx.socket";
pub const SERVICE: &str = "mcpx.service";
pub const HOMEBREW_SERVICE: &str = "homebrew.mcpx.service";

pub struct Systemd<'a> {
    pub inputs: &'a Inputs<'a>,
}

impl Systemd<'_> {
    /// Where the manager looks for the user's units. It may not share the shell's `XDG_CONFIG_HOME`.
    fn own_dir(&self) -> PathBuf {
        let declared = paths::config_home(self.inputs);
        let usual = paths::home(self.inputs).join(".config");
        let is_unseen = |dir: &Path| {
            let searched = self.systemctl(&["show", "--value", "--property=UnitPath"]);
            searched.is_ok_and(|searched| !searched.contains(&*dir.join("systemd/user").to_string_lossy()))
        };
        if declared != usual && self.is_running() && is_unseen(&declared) { usual } else { declared }
            .join("systemd/user")
    }

    /// The unit's file and its text, from the first place where systemd would find it.
    fn find(&self, own_dir: &Path, unit: &str) -> Option<(PathBuf, String)> {
        let shared =
            ["/etc/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user"].map(PathBuf::from);
        let mut candidates = [own_dir.to_owned()].into_iter().chain(shared).map(|dir| dir.join(unit));
        // A masked unit is a link to /dev/null, which cannot be read and hides the rest.
        candidates
            .find_map(|path| self.inputs.read(&path).transpose().map(|text| Some((path, text.ok()?))))?
    }

    fn systemctl(&self, args: &[&str]) -> Result<String> {
        let runtime_dir = paths::runtime_dir().map(|dir| ("XDG_RUNTIME_DIR", dir));
        control(Command::new("systemctl").arg("--user").args(args).envs(runtime_dir))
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
        let dir = self.own_dir();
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
        // In one pass, so that a value is never taken for a placeholder.
        let fill = |template: &str| {
            template
                .split('@')
                .map(|piece| values.iter().find(|(name, _)| *name == piece).map_or(piece, |(_, value)| value))
                .collect()
        };
        Ok(vec![fill(include_str!("mcpx.socket")), fill(include_str!("mcpx.service"))])
    }

    fn installed(&self) -> Option<Installed> {
        let dir = self.own_dir();
        let socket = self.find(&dir, SOCKET)?;
        let service = self.find(&dir, SERVICE);
        Some(Installed {
            socket: value(&socket.1, "ListenStream").map(|path| expand(self.inputs, path)),
            program: service.as_ref().and_then(|(_, text)| program(self.inputs, text)),
            files: [socket].into_iter().chain(service).map(|(path, _)| path).collect(),
        })
    }

    fn perform(&self, action: Action) -> Result<()> {
        // This fails for a unit that is not loaded, which is as good.
        let forget_failures = || drop(self.systemctl(&["reset-failed", SOCKET, SERVICE]));
        let outcome = match action {
            Action::Reload => self.systemctl(&["daemon-reload"]),
            Action::Enable => self.systemctl(&["enable", SOCKET]),
            Action::Disable => self.systemctl(&["disable", SOCKET]),
            Action::Start => {
                forget_failures();
                self.systemctl(&["start", SOCKET])
            }
            Action::Stop => self.systemctl(&["stop", SOCKET, SERVICE]).inspect(|_| forget_failures()),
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

/// The text as a unit file's value. What systemd has no way to say there is refused.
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
    Some(expand(inputs, words.first()?))
}

fn expand(inputs: &Inputs, path: &str) -> PathBuf {
    let plain = |text: &str| PathBuf::from(text.replace("%%", "%"));
    match path.split_at_checked(3) {
        Some(("%t/", rest)) => paths::runtime_dir().as_deref().unwrap_or(Path::new("%t")).join(plain(rest)),
        Some(("%h/", rest)) => paths::home(inputs).join(plain(rest)),
        _ => plain(path),
    }
}

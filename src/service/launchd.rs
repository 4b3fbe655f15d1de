//! The launchd agent `dev.mcpx.daemon`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use launchd::{ProcessType, Socket, SocketOptions, Sockets};

use super::homebrew::HomebrewState;
use super::{Action, Activity, Installed, Manager, Plan, State, run_command};
use crate::config::{Inputs, paths};
use crate::error::{Error, Result};
use crate::process::ProcessSpec;

const LABEL: &str = "dev.mcpx.daemon";
const HOMEBREW_LABEL: &str = "homebrew.mxcl.mcpx";
/// Seconds between SIGTERM and SIGKILL.
const EXIT_TIMEOUT: u32 = 45;
/// The key under `Sockets`.
pub const LISTENERS: &str = "Listeners";

pub struct Launchd<'a> {
    pub inputs: &'a Inputs<'a>,
}

impl Launchd<'_> {
    fn path(&self, label: &str) -> PathBuf {
        paths::home(self.inputs).join(format!("Library/LaunchAgents/{label}.plist"))
    }

    fn read_agent(&self, label: &str) -> Option<Installed> {
        let text = self.inputs.read(&self.path(label)).ok()??;
        let agent = plist::Value::from_reader_xml(text.as_bytes()).ok();
        let lookup = |keys: &[&str]| {
            keys.iter().try_fold(agent.as_ref()?, |value, key| value.as_dictionary()?.get(key))
        };
        let arguments =
            lookup(&["ProgramArguments"]).and_then(plist::Value::as_array).cloned().unwrap_or_default();
        // Nix starts it as `sh -c 'wait4path … && exec PROGRAM daemon'`.
        let mut words: Vec<String> =
            arguments.iter().filter_map(plist::Value::as_string).map(str::to_owned).collect();
        if !words.iter().any(|word| word == "daemon") {
            words = words.pop().and_then(|script| shlex::split(&script)).unwrap_or_default();
        }
        Some(Installed {
            files: vec![self.path(label)],
            socket: lookup(&["Sockets", LISTENERS, "SockPathName"])
                .and_then(plist::Value::as_string)
                .map(Into::into),
            program: words.windows(2).rfind(|pair| pair[1] == "daemon").map(|pair| pair[0].clone().into()),
        })
    }

    pub fn query_state(&self) -> Result<State> {
        let homebrew = self.homebrew_state();
        let Some(Installed { socket, program, .. }) = self.installed() else {
            return Ok(State { homebrew, ..State::default() });
        };
        let overrides = launchctl(&["print-disabled", &domain()])?;
        let is_disabled = overrides
            .lines()
            .any(|line| line.contains(LABEL) && (line.ends_with("disabled") || line.ends_with("true")));
        let state = State {
            installed: true,
            enabled: !is_disabled,
            listens_on: socket,
            program,
            homebrew,
            ..State::default()
        };
        Ok(match launchctl(&["print", &service_target(LABEL)]) {
            Ok(report) => with_report(state, &report),
            Err(_not_loaded) => state,
        })
    }

    fn homebrew_state(&self) -> Option<HomebrewState> {
        let file = self.homebrew_service()?.files.pop()?;
        let report = launchctl(&["print", &service_target(HOMEBREW_LABEL)]).unwrap_or_default();
        let State { daemon, pid, failure, .. } = with_report(State::default(), &report);
        Some(HomebrewState { file, daemon, pid, failure })
    }
}

fn launchctl(args: &[&str]) -> Result<String> {
    run_command(&ProcessSpec::inheriting_env("launchctl").args(args))
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn service_target(label: &str) -> String {
    format!("{}/{label}", domain())
}

impl Manager for Launchd<'_> {
    fn name(&self) -> &'static str {
        "launchd"
    }

    /// Agents are loaded only while the user is logged in at the screen.
    fn is_running(&self) -> bool {
        launchctl(&["print", &domain()]).is_ok()
    }

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.path(LABEL)]
    }

    fn render(&self, plan: &Plan) -> Result<Vec<String>> {
        let places = plan.places;
        let socket = if places.is_moved { places.socket.clone() } else { places.state.join("daemon.sock") };
        let write = || {
            // The launchd crate cannot write SockPathMode. The socket's directory is private instead.
            let listeners = Socket::new(LISTENERS, SocketOptions::new().with_path_name(&socket)?);
            let mut xml = Vec::new();
            launchd::Launchd::default()
                .with_label(LABEL)
                .with_program_arguments(vec![plan.program.display().to_string(), "daemon".into()])
                .with_environment_variables(
                    plan.environment
                        .iter()
                        .map(|(name, value)| ((*name).to_owned(), value.clone()))
                        .collect(),
                )
                .with_socket(Sockets::from(listeners))
                .with_run_at_load(false)
                .with_throttle_interval(1)
                .with_exit_timeout(EXIT_TIMEOUT)
                .with_standard_error_path(places.log())?
                .with_process_type(ProcessType::Interactive)
                .to_writer_xml(&mut xml)?;
            Ok::<_, Box<dyn std::error::Error>>(sort_variables(&xml)?)
        };
        write()
            .map(|text| vec![text])
            .map_err(|cause| Error::failed(format!("cannot write the agent: {cause}")))
    }

    fn installed(&self) -> Option<Installed> {
        self.read_agent(LABEL)
    }

    fn perform(&self, action: Action) -> Result<()> {
        let is_loaded = || launchctl(&["print", &service_target(LABEL)]).is_ok();
        match action {
            Action::Enable => launchctl(&["enable", &service_target(LABEL)]).map(drop),
            Action::Start if !is_loaded() => {
                launchctl(&["bootstrap", &domain(), &self.path(LABEL).to_string_lossy()]).map(drop)
            }
            // launchctl returns before the agent is unloaded. Wait, because it cannot be loaded again until then.
            Action::Stop if is_loaded() => {
                let outcome = launchctl(&["bootout", &service_target(LABEL)]);
                let started = Instant::now();
                while is_loaded() {
                    if started.elapsed().as_secs() > EXIT_TIMEOUT.into() {
                        return outcome.and(Err(Error::failed("launchd has not unloaded the agent")));
                    }
                    std::thread::sleep(Duration::from_millis(100));
                }
                Ok(())
            }
            // launchd reads the file when it loads it, and an agent with no file is not loaded at login.
            Action::Reload | Action::Disable | Action::Start | Action::Stop => Ok(()),
        }
    }

    fn homebrew_service(&self) -> Option<Installed> {
        // The agent has none of a shell's variables, so its state directory is the default one.
        let socket = paths::home(self.inputs).join(".local/state/mcpx/daemon.sock");
        Some(Installed { socket: Some(socket), ..self.read_agent(HOMEBREW_LABEL)? })
    }

    fn start_homebrew_service(&self) -> Result<()> {
        launchctl(&["kickstart", &service_target(HOMEBREW_LABEL)]).map(drop)
    }
}

/// The launchd crate writes variables in random order. Sorting them makes the same agent give the same text.
fn sort_variables(xml: &[u8]) -> Result<String, plist::Error> {
    let mut agent = plist::Value::from_reader_xml(xml)?;
    let variables = agent
        .as_dictionary_mut()
        .and_then(|agent| agent.get_mut("EnvironmentVariables")?.as_dictionary_mut());
    if let Some(variables) = variables {
        variables.sort_keys();
    }
    let mut sorted = Vec::new();
    agent.to_writer_xml(&mut sorted)?;
    Ok(String::from_utf8_lossy(&sorted).into_owned() + "\n")
}

/// Adds what `launchctl print` says about a loaded agent.
fn with_report(state: State, report: &str) -> State {
    let field = |name: &str| {
        report
            .lines()
            .filter_map(|line| line.trim().split_once(" = "))
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    };
    let exit =
        field("last exit code").filter(|code| code.starts_with(|c: char| c.is_ascii_digit() && c != '0'));
    let pid = field("pid").and_then(|pid| pid.parse().ok());
    let failure = exit.or(field("last terminating signal")).filter(|_| pid.is_none()).map(str::to_owned);
    let daemon = match (pid, &failure) {
        (Some(_), _) => Activity::Active,
        (None, Some(_)) => Activity::Failed,
        (None, None) => Activity::Inactive,
    };
    State { socket: Activity::Active, daemon, pid, failure, ..state }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_says_whether_the_daemon_is_active_inactive_or_failed() {
        for (report, expected) in [
            ("\tstate = running\n\tpid = 7\n\tlast exit code = 1", (Activity::Active, Some(7), None)),
            ("\tstate = not running\n\tlast exit code = (never exited)", (Activity::Inactive, None, None)),
            ("\tlast exit code = 0", (Activity::Inactive, None, None)),
            ("\tlast exit code = 78: EX_CONFIG", (Activity::Failed, None, Some("78: EX_CONFIG"))),
        ] {
            let state = with_report(State::default(), report);
            assert_eq!((state.daemon, state.pid, state.failure.as_deref()), expected);
        }
    }
}

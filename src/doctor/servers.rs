//! Whether each server could start: its variables, its program, and with a probe, the real thing.
//!
//! The daemon must not be started to ask it, so its resolver runs here.

use super::{Finding, Installation, Severity, quoted};
use crate::config::Env;
use crate::display::count;
use crate::error::{Kind, Result};
use crate::launcher::MANIFEST;
use crate::resolve::{Endpoint, Resolver, Server};

pub fn check(installation: &Installation) -> Vec<Finding> {
    let resolver = Resolver::new(installation.caller.clone());
    let mut caller = installation.caller.clone();
    let own = resolver.own();
    own.complete(&mut caller.env);
    let mut findings = Vec::new();
    findings.extend(
        own.variables.as_ref().err().map(|error| Finding::of("environment-file", error, "mcpx settings")),
    );
    findings.extend(
        installation
            .probe
            .iter()
            .filter_map(|probe| Some(Finding::of("probe", probe.as_ref().err()?, "mcpx log"))),
    );
    // A config that does not load, or is not trusted, has a finding of its own.
    if let Ok(servers) = resolver.servers(&caller) {
        // So has a module that cannot start.
        let is_due = |server: &Server| {
            !server.file.ends_with(MANIFEST)
                || (installation.probe.is_some() && readiness(server, &caller.env).is_ok())
        };
        let usable = servers.enabled().filter(|server| !server.is_untrusted() && is_due(server));
        findings.extend(usable.map(|server| Finding {
            server: Some(server.name.clone()),
            ..examine(installation, server, &caller.env)
        }));
    }
    findings
}

fn examine(installation: &Installation, server: &Server, env: &Env) -> Finding {
    let probed =
        installation.probe.iter().flatten().flatten().find(|namespace| namespace.server == server.name);
    match (readiness(server, env), probed) {
        (Err(error), _) => {
            let check = match error.kind {
                Kind::MissingProgram => "server-command",
                Kind::MissingVariable => "server-variable",
                _ => "server-config",
            };
            Finding::of(check, &error, format!("$EDITOR {}", quoted(&server.file)))
        }
        (Ok(how), None) => Finding::ok("server", format!("{}: {how}", server.name)),
        (Ok(_), Some(probed)) => match &probed.error {
            None => Finding::ok(
                "probe",
                format!("{}: answers, with {}", server.name, count(probed.tools, "tool")),
            ),
            Some(error) => {
                let (cause, hint) = error.split_once("\nhint: ").unwrap_or((error, ""));
                let verb = if hint.contains("mcpx auth login") { "auth login" } else { "log" };
                Finding::new(Severity::Error, "probe", cause, format!("mcpx {verb} {}", server.namespace))
            }
        },
    }
}

fn readiness(server: &Server, caller: &Env) -> Result<String> {
    let definition = server.definition.clone()?;
    if let Endpoint::Api(service) = &definition.endpoint {
        let spec = service.api.spec.split('?').next().unwrap_or_default().trim_start_matches("file://");
        return Ok(definition.secrets.redact(&format!("the API of {spec}")));
    }
    let program = definition.program(caller).transpose().map_err(|error| definition.redact_error(error))?;
    Ok(program.map_or("reached over HTTP".into(), |program| {
        definition.secrets.redact(&format!("runs {}", program.display()))
    }))
}

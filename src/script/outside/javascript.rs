//! Builds the command that runs a compiled script on deno, bun or node.

use std::path::Path;

use serde_json::json;

use super::{Launch, StagingDir};
use crate::config::choices::{Permissions, Runtime};
use crate::error::Result;
use crate::process::ProcessSpec;
use crate::script::built_in;
use crate::script::host::Host;
use crate::script::program::{Program, file_name};

pub fn launch(runtime: Runtime, binary: &Path, program: &Program, host: &Host) -> Result<Launch> {
    let staging_dir = StagingDir::new()?;
    let (dir, has_packages) = staging_dir.link_packages(&program.modules[0].source.dir)?;
    let channel = url::Url::from_directory_path(staging_dir.path()).map(String::from).ok();
    let main = format!(
        "import run from \"./outside/runner.js\";\nawait run(new URL({}), {}, () => import(\"./{}\"));\n",
        json!(channel),
        json!(host.setup),
        file_name(0)
    );
    let fixed = [
        ("package.json", r#"{"type": "module"}"#),
        ("prelude.js", include_str!("../prelude.js")),
        ("outside/runner.js", include_str!("runner.js")),
    ];
    let own = program.files(&host.setup.namespaces);
    for (name, code) in own.iter().map(|(name, code)| (name.as_str(), code.as_str())).chain(fixed) {
        staging_dir.write(dir.join(name), code)?;
    }
    let command = ProcessSpec::inheriting_env(binary);
    let command = match runtime {
        Runtime::Deno => command
            .args(["run", "--quiet", "--no-config", "--no-lock", "--no-prompt", "--no-code-cache"])
            .arg(node_modules_flag(program, has_packages))
            .args(deno_permissions(host.globals.permissions, staging_dir.path()))
            .env("DENO_NO_UPDATE_CHECK", "1"),
        // By default, bun would download packages, and read `.env` and `bunfig.toml` from the working
        // directory.
        Runtime::Bun => command
            .args(["--no-install", "--no-env-file"])
            .arg(format!("--config={}", staging_dir.write("bunfig.toml", "")?.display())),
        _ => command,
    };
    let command = command.arg(staging_dir.write(dir.join("main.js"), main)?).args(&host.setup.args);
    Ok(Launch { command, staging_dir })
}

/// Tells deno where to find packages: in `node_modules`, or in its own cache by their `npm:` names.
pub fn node_modules_flag(program: &Program, has_packages: bool) -> &'static str {
    let is_installed = |specifier: &str| !specifier.contains(':') && !built_in::is_node_module(specifier);
    if has_packages && program.external_imports().any(is_installed) {
        "--node-modules-dir=manual"
    } else {
        "--node-modules-dir=none"
    }
}

fn deno_permissions(permissions: Permissions, staging_dir: &Path) -> Vec<String> {
    if permissions == Permissions::All {
        return vec!["--allow-all".into()];
    }
    let staging_dir = staging_dir.display().to_string().replace(',', ",,");
    // runner.js revokes the write permission as soon as the channel is open.
    let mut flags = vec![format!("--allow-write={staging_dir}/requests"), "--allow-env=MCPX_SESSION".into()];
    if permissions.allows_reading() {
        flags.push("--allow-read".into())
    } else {
        flags.extend([format!("--allow-read={staging_dir}/answers,{staging_dir}/replies"), "--no-npm".into()])
    }
    if permissions.allows_network() {
        flags.push("--allow-net".into())
    } else {
        flags.extend(["--no-remote".into(), "--cached-only".into()])
    }
    flags
}

//! A WebAssembly file as a source. `mcpx-wasm` runs it, and is an MCP server on stdio.
//!
//! WASI gives the guest only the folders and the network that the `sandbox` setting lists. With that setting, the
//! process is also in the usual sandbox, which hides mcpx's own files in those folders, and checks the hosts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::child::Program;
use super::mcp::Mcp;
use super::{CommandLine, Context, Endpoint, Expansion, StartFuture, StartOptions};
use crate::blocking;
use crate::config::sandbox::Network;
use crate::config::wasm::Wasm;
use crate::config::{Env, files, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};
use crate::process::optional_program;
use crate::sandbox::Sandbox;

/// The folder in the state directory that has the compiled code. The number is its version.
const CACHE: &str = "wasm-1";

pub struct WasmEndpoint {
    /// Its command is the WebAssembly file, and its arguments and variables are the guest's.
    guest: CommandLine,
    wit: Option<PathBuf>,
    memory_limit: u32,
    cache: PathBuf,
    /// The sizes and times of its files, so that a new build makes a new definition.
    stamps: Value,
}

impl WasmEndpoint {
    pub fn new(wasm: &Wasm, expansion: &mut Expansion) -> Result<Self> {
        let inputs = expansion.expander.inputs;
        let mut stamps = Vec::new();
        let stamp = |metadata: std::fs::Metadata| (metadata.len(), metadata.modified().ok());
        let mut locate = |written: &str| {
            let path = expansion.file_dir.join(expansion.expander.expand(written)?);
            inputs.exists(&path);
            let unreadable = |cause| Error::config(format!("cannot read {}: {cause}", path.display()));
            stamps.push(path.metadata().map(stamp).map_err(unreadable)?);
            // An edit in a folder of WIT files does not change the folder's own time.
            let mut members =
                Vec::from_iter(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            members.retain(|member| member.extension().is_some_and(|extension| extension == "wit"));
            members.sort();
            for member in members.iter().filter(|member| inputs.exists(member)) {
                stamps.extend(member.metadata().map(stamp));
            }
            path.canonicalize().map_err(unreadable)
        };
        let file = locate(&wasm.wasm)?.display().to_string();
        let wit = wasm.wit.as_deref().map(locate).transpose()?;
        let dir = expansion.scope_dir.unwrap_or(expansion.file_dir).to_owned();
        let cache =
            paths::state_dir(inputs, expansion.caller_dir).join(CACHE).join(&sha256(file.as_bytes())[..16]);
        let guest =
            CommandLine { command: file, ..CommandLine::new("", &wasm.args, &wasm.env, dir, expansion)? };
        Ok(Self { guest, wit, memory_limit: wasm.memory_limit, cache, stamps: json!(stamps) })
    }

    /// The command line of `mcpx-wasm` that runs `guest`.
    fn host(&self, guest: CommandLine, sandbox: Option<&Sandbox>) -> CommandLine {
        let CommandLine { command: file, args, env, dir, mut folders } = guest;
        let mut words = vec![format!("--memory-limit={}", self.memory_limit)];
        let mut add = |flag: &str, path: &Path| words.push(format!("--{flag}={}", path.display()));
        add("cache", &self.cache);
        self.wit.iter().for_each(|path| add("wit", path));
        // The only such folder is its `{{tmpdir}}`.
        folders.write.iter().for_each(|path| add("write", path));
        if let Some(sandbox) = sandbox {
            sandbox.read.iter().for_each(|path| add("read", path));
            sandbox.write.iter().for_each(|path| add("write", path));
            match sandbox.network {
                Network::None => {}
                Network::Hosts(_) => words.push("--http".into()),
                Network::Any => words.extend(["--http".into(), "--sockets".into()]),
            }
        }
        // The values may be secrets, so the host takes them from its own environment.
        words.extend(env.iter().map(|(name, _)| format!("--variable={name}")));
        words.extend(["--".into(), file.clone()]);
        words.extend(args);
        folders.program.push(file.into());
        folders.program.extend(self.wit.clone());
        folders.write.push(self.cache.clone());
        CommandLine { command: String::new(), args: words, env, dir, folders }
    }
}

impl Endpoint for WasmEndpoint {
    fn identity(&self, scope_dir: Option<&Path>) -> serde_json::Result<Value> {
        Ok(json!({"Wasm": [self.guest.identity(None, scope_dir)?, self.wit, self.memory_limit, self.stamps]}))
    }

    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        Box::pin(async move {
            let guest = self.guest.for_instance(options, context).await?;
            let mut host = self.host(guest, options.definition.sandbox.as_ref());
            let cache = self.cache.clone();
            let prepare = move || files::create_private_dir(&cache).and_then(|()| optional_program("wasm"));
            host.command = blocking::run(prepare).await?.display().to_string();
            let program = Program::prepare(host, options, context).await?;
            Ok(Arc::new(Mcp::over_stdio(&program, options.handshake_hint, context).await?) as _)
        })
    }

    fn describe(&self, _: &Env) -> Result<String> {
        optional_program("wasm").map(|_| format!("runs {} as WebAssembly", self.guest.command))
    }

    fn command_line(&self) -> Option<&CommandLine> {
        Some(&self.guest)
    }

    fn find_program(&self, _: &Env) -> Option<Result<PathBuf>> {
        Some(optional_program("wasm"))
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn restart_may_help(&self) -> bool {
        true
    }
}

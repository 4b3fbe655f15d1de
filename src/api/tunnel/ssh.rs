//! Reaches a daemon with the user's own `ssh`, which runs `mcpx relay --tunnel` on the daemon's machine.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use super::read_greeting;
use crate::api::transport::{Connection, Tunnel};
use crate::config::files;
use crate::config::paths::DaemonPaths;
use crate::digest::sha256;
use crate::display::{clip, printable, quoted};
use crate::error::{Error, Kind, Result};
use crate::process::ProcessSpec;

/// By default, sshd allows ten sessions on one connection.
const MAX_CONNECTIONS: usize = 8;
/// A shell that ssh starts often lacks the folders that the installers use.
const USUAL_FOLDERS: &str = "~/.cargo/bin:~/.local/bin:~/.nix-profile/bin:/opt/homebrew/bin:/home/linuxbrew/.linuxbrew/bin:/usr/local/bin";
/// These settings of the user's are meant for a login, and would break the tunnel.
const OPTIONS: [&str; 4] =
    ["-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no"];
/// A socket's path may have 103 bytes on macOS, and ssh adds 17 to it.
const MAX_SOCKET_PATH: usize = 86;
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const COMMAND_NOT_FOUND: i32 = 127;
const USAGE_ERROR: i32 = 2;

pub struct Ssh {
    url: Url,
    /// The folder for the socket through which commands share one connection.
    socket_dir: PathBuf,
    options: OnceCell<Vec<String>>,
}

impl Ssh {
    pub fn new(url: &Url, places: &DaemonPaths) -> Self {
        Self { url: url.clone(), socket_dir: places.socket_dir().to_owned(), options: OnceCell::new() }
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// The options for the user and the port.
    fn login(&self) -> Vec<String> {
        let user = percent_decode_str(self.url.username()).decode_utf8_lossy();
        let user = (!user.is_empty()).then(|| ["-l".to_owned(), user.into_owned()]);
        let port = self.url.port().map(|port| ["-p".to_owned(), port.to_string()]);
        user.into_iter().chain(port).flatten().collect()
    }

    fn ssh(&self, options: &[impl AsRef<std::ffi::OsStr>]) -> ProcessSpec {
        let ssh = ProcessSpec::inheriting_env("ssh").args(OPTIONS).args(options);
        ssh.args(self.login()).args(["--", self.host()])
    }

    /// The options that share the connection and notice its loss, except those that the user's config has chosen.
    async fn defaults(&self) -> Result<Vec<String>> {
        let config = Command::from(self.ssh(&["-G"]).to_command()).output().await.map_err(missing_ssh)?;
        let config = String::from_utf8_lossy(&config.stdout);
        let has = |start: &str| config.lines().any(|line| line.starts_with(start));
        let mut options = Vec::new();
        let socket = self.socket_dir.join(format!("ssh-{}", &sha256(config.as_bytes())[..12]));
        if !has("controlpath ") && socket.as_os_str().len() <= MAX_SOCKET_PATH {
            files::create_private_dir(&self.socket_dir)?;
            options.extend(["-oControlMaster=auto", "-oControlPersist=10m", "-S"].map(String::from));
            options.push(socket.to_string_lossy().replace('%', "%%"));
        }
        if has("serveraliveinterval 0") {
            options.push("-oServerAliveInterval=15".into());
        }
        if has("connecttimeout none") {
            options.push("-oConnectTimeout=20".into());
        }
        Ok(options)
    }

    /// The user's shell there reads this, and may be any shell.
    fn remote_command(&self, may_start: bool) -> String {
        let words = if may_start { "relay --tunnel" } else { "relay --tunnel --if-running" };
        match &*percent_decode_str(self.url.path()).decode_utf8_lossy() {
            "" | "/" => format!("sh -c 'PATH=$PATH:{USUAL_FOLDERS}; exec mcpx {words}'"),
            path if let Some(rest) = path.strip_prefix("/~/") => format!("~/{} {words}", quoted(rest)),
            path => format!("{} {words}", quoted(path)),
        }
    }

    async fn connect(&self, may_start: bool) -> Result<Box<dyn Connection>> {
        let options = self.options.get_or_try_init(|| self.defaults()).await?;
        // It stays in this process group, so it can ask for a password on the terminal.
        let mut command = Command::from(self.ssh(options).arg(self.remote_command(may_start)).to_command());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut ssh = command.spawn().map_err(missing_ssh)?;
        let stdin = ssh.stdin.take().expect("piped above");
        let mut stdout = BufReader::new(ssh.stdout.take().expect("piped above"));
        match read_greeting(&mut stdout).await {
            Some(outcome) => outcome?,
            None => return Err(self.failure(ssh).await),
        }
        // It exits by itself when its stdin is closed.
        tokio::spawn(ssh.wait_with_output());
        Ok(Box::new(tokio::io::join(stdout, stdin)))
    }

    async fn failure(&self, mut ssh: Child) -> Error {
        let mut stderr = Vec::new();
        let mut pipe = ssh.stderr.take().expect("it is piped").take(4096);
        let (_, status) = tokio::join!(
            timeout(EXIT_TIMEOUT, pipe.read_to_end(&mut stderr)),
            timeout(EXIT_TIMEOUT, ssh.wait())
        );
        let code = status.ok().and_then(|status| status.ok()?.code());
        let mut cause = clip(printable(&String::from_utf8_lossy(&stderr).replace('\r', "")).trim(), 1000);
        if cause.is_empty() {
            cause = "the shell there has not started it".into();
        }
        let error = Error::failed(format!("cannot reach mcpx on {} over ssh: {cause}", self.host()));
        match code {
            Some(COMMAND_NOT_FOUND) => {
                error.hint("install mcpx there, or name it, as in ssh://HOST/opt/bin/mcpx")
            }
            Some(USAGE_ERROR) if cause.contains("--tunnel") => error.hint("upgrade mcpx there"),
            _ => {
                let words = [self.login(), vec![self.host().to_owned()]].concat();
                let words = Vec::from_iter(words.iter().map(quoted)).join(" ");
                error.hint(format!("check that `ssh {words} true` works, without asking anything"))
            }
        }
    }
}

fn missing_ssh(cause: std::io::Error) -> Error {
    Error::new(Kind::MissingProgram, format!("cannot run ssh: {cause}")).hint("install OpenSSH's client")
}

impl Tunnel for Ssh {
    fn open(&self, may_start: bool) -> BoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(self.connect(may_start))
    }

    fn max_connections(&self) -> usize {
        MAX_CONNECTIONS
    }
}

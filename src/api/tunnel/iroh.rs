//! Reaches a daemon by its iroh identity. One `mcpx-iroh dial` holds this machine's key and its connections, and
//! all commands talk to that through a unix socket.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncWriteExt, BufReader};
use url::Url;

use super::read_greeting;
use crate::api::socket::{self, Claim};
use crate::api::transport::{Connection, Tunnel};
use crate::config::paths::DaemonPaths;
use crate::config::{Config, Env, Inputs, files, settings};
use crate::digest::{random_id, sha256};
use crate::error::{Error, Kind, Result};
use crate::process::{ProcessSpec, optional_program};

/// The folder in the state directory that has the keys. The number is its version.
const FOLDER: &str = "iroh-1";
/// One iroh connection carries 100 streams at once.
const MAX_CONNECTIONS: usize = 64;

/// A relay keeps one connection for each identity. So the daemon and the commands of one machine have two.
#[derive(Clone, Copy)]
pub enum Role {
    Daemon,
    Client,
}

/// `mcpx-iroh`, with the key of this role as its first argument. The key is made if there is none.
pub fn program(state: &Path, role: Role) -> Result<ProcessSpec> {
    let program = optional_program("iroh")?;
    let folder = state.join(FOLDER);
    files::create_private_dir(&folder)?;
    let _lock = files::lock_dir(&folder)?;
    let key = folder.join(if matches!(role, Role::Daemon) { "daemon.key" } else { "client.key" });
    if !key.exists() {
        files::write_atomically(&key, format!("{}{}\n", random_id(), random_id()).as_bytes())?;
    }
    Ok(ProcessSpec::inheriting_env(program).arg(key))
}

/// The identity with which this machine's commands reach other daemons.
pub fn client_id(state: &Path) -> Result<String> {
    let output = program(state, Role::Client)?.arg("id").to_command().output();
    let output = output.map_err(|cause| Error::failed(format!("cannot run mcpx-iroh: {cause}")))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(Error::failed(text(&output.stderr))) }
}

pub struct Iroh {
    url: Url,
    env: Env,
    places: DaemonPaths,
}

impl Iroh {
    pub fn new(url: &Url, env: &Env, places: &DaemonPaths) -> Self {
        Self { url: url.clone(), env: env.clone(), places: places.clone() }
    }

    /// A URL that says where the daemon is needs no other relay, and no lookup.
    fn relays(&self) -> Result<Vec<String>> {
        if self.url.query().is_some() {
            let relays = self.url.query_pairs().filter(|(key, _)| key == "relay");
            return Ok(relays.map(|(_, url)| url.into_owned()).collect());
        }
        let config = Config::outside_any_project(&Inputs::new(&self.env), None)?;
        Ok(config.settings().effective(&settings::IROH_RELAYS).written().to_vec())
    }

    fn connect_to_dialer(&self) -> Result<Box<dyn Connection>> {
        let relays = self.relays()?;
        let name = format!("iroh-{}.sock", &sha256(relays.join(" ").as_bytes())[..12]);
        let path: PathBuf = self.places.socket_dir().join(name);
        if let Some(stream) = socket::connect(&path)? {
            return socket::connection(stream, &path);
        }
        let dialer = program(&self.places.state, Role::Client)?.arg("dial").args(relays).dir("/");
        let stream = match socket::claim(&DaemonPaths { socket: path.clone(), ..self.places.clone() }, false)?
        {
            Claim::Taken(stream) => Some(stream),
            Claim::Won(listener) => {
                let stream = socket::connect(&path)?;
                let mut command = dialer.to_command();
                command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
                command.spawn().map_err(|cause| Error::file("run", &dialer.program, cause))?;
                stream
            }
        };
        socket::connection(stream.ok_or_else(dialer_has_gone)?, &path)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection = BufReader::new(self.connect_to_dialer()?);
        connection.write_all(format!("{}\n", self.url).as_bytes()).await.map_err(|_| dialer_has_gone())?;
        read_greeting(&mut connection).await.ok_or_else(dialer_has_gone)??;
        Ok(Box::new(connection))
    }
}

/// The dialer exits when it is idle. The client then tries again, which starts a new one.
fn dialer_has_gone() -> Error {
    Error::new(Kind::Stopping, "the iroh connection closed before the daemon answered").hint("try again")
}

impl Tunnel for Iroh {
    fn open(&self, _: bool) -> BoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(self.connect())
    }

    fn max_connections(&self) -> usize {
        MAX_CONNECTIONS
    }
}

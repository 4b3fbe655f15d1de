//! Carries connections between a command and a daemon over iroh. It is a program of its own, so that no one else
//! loads iroh. Its counterparts are `api/tunnel/iroh.rs` and `daemon/iroh.rs`.
//!
//! Each connection is one stream. The dialer opens it with an empty line, and the daemon answers with a greeting.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Parser;
use iroh::endpoint::{Builder, Connection, ConnectionError, Incoming, RecvStream, SendStream, presets};
use iroh::tls::CaTlsConfig;
use iroh::{Endpoint, EndpointAddr, RelayMode, SecretKey};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use url::Url;

const ALPN: &[u8] = b"mcpx/1";
/// As in `api/tunnel/mod.rs`.
const GREETING: &str = "mcpx-tunnel-1 ";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_ATTEMPTS: u32 = 4;
/// The dialer exits after this long without a command.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// It also exits when its socket has been removed.
const SOCKET_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// mcpx runs this program by itself, for iroh:// endpoints and daemon.irohPeers
#[derive(Parser)]
struct Options {
    /// The file with the secret key
    key: PathBuf,
    #[command(subcommand)]
    mode: Mode,
}

#[derive(clap::Subcommand)]
enum Mode {
    /// Print the key's identity
    Id,
    /// Pass peers' streams to the daemon's socket, until stdin closes
    Serve { socket: PathBuf, listen: String, relays: Vec<String> },
    /// Pass the connections to the socket on stdin to the daemons that they name
    Dial { relays: Vec<String> },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(cause) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("{cause}");
    ExitCode::FAILURE
}

async fn run(Options { key, mode }: Options) -> Result<()> {
    let damaged = || format!("{} is damaged; delete it to get a new identity", key.display());
    let key = std::fs::read_to_string(&key)?.trim().parse::<SecretKey>().map_err(|_| damaged());
    match mode {
        Mode::Id => println!("{}", key?.public()),
        Mode::Serve { socket, listen, relays } => serve(key?, &socket, &listen, &relays).await?,
        Mode::Dial { relays } => {
            // Commands are told of a failure, so they are served even then.
            let endpoint = async { Result::Ok(builder(key?, &relays)?.bind().await?) };
            dial(endpoint.await.map_err(|cause| cause.to_string()), &relays).await?;
        }
    }
    Ok(())
}

fn is_public(relays: &[String]) -> bool {
    relays == ["public"]
}

fn own_relays(relays: &[String]) -> impl Iterator<Item = &String> {
    relays.iter().filter(move |relay| !is_public(relays) && *relay != "none")
}

/// Only `public` contacts anyone whom the user has not named.
fn builder(key: SecretKey, relays: &[String]) -> Result<Builder> {
    let invalid = |_| "daemon.irohRelays must be a list of URLs, or public, or none";
    let urls: Vec<_> =
        own_relays(relays).map(|url| url.parse().map_err(invalid)).collect::<std::result::Result<_, _>>()?;
    let builder = if is_public(relays) {
        Endpoint::builder(presets::N0)
    } else {
        let mode = if urls.is_empty() { RelayMode::Disabled } else { RelayMode::custom(urls) };
        Endpoint::builder(presets::Minimal).relay_mode(mode)
    };
    Ok(builder.secret_key(key).ca_tls_config(CaTlsConfig::system()).proxy_from_env())
}

async fn serve(key: SecretKey, socket: &Path, listen: &str, relays: &[String]) -> Result<()> {
    let mut builder = builder(key, relays)?.alpns(vec![ALPN.into()]);
    if !listen.is_empty() {
        let invalid = |_| "daemon.irohListen must be IP:PORT";
        builder = builder.clear_ip_transports().bind_addr(listen).map_err(invalid)?;
    }
    let endpoint = builder.bind().await?;
    let mut hints: Vec<_> = own_relays(relays).map(|url| format!("relay={url}")).collect();
    if hints.is_empty() && !is_public(relays) {
        hints.extend(endpoint.addr().ip_addrs().map(|address| format!("addr={address}")));
    }
    println!("iroh://{}{}{}", endpoint.id(), if hints.is_empty() { "" } else { "?" }, hints.join("&"));
    let streams = TaskTracker::new();
    let accept = async {
        while let Some(incoming) = endpoint.accept().await {
            tokio::spawn(serve_peer(incoming, socket.into(), streams.clone()));
        }
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let mut stdin = tokio::io::stdin();
    tokio::select! {
        () = accept => {}
        _ = stdin.read_u8() => {}
        _ = terminate.recv() => {}
    }
    // The reply to a peer's `stop` is still on its way.
    streams.close();
    let _ = timeout(CLOSE_TIMEOUT, streams.wait()).await;
    // Peers then know at once that they must connect again.
    let _ = timeout(CLOSE_TIMEOUT, endpoint.close()).await;
    std::process::exit(0)
}

async fn serve_peer(incoming: Incoming, socket: Arc<Path>, streams: TaskTracker) -> Result<()> {
    let connection = incoming.await?;
    let id = connection.remote_id();
    let to_daemon = move |socket: Arc<Path>| async move {
        let mut stream = UnixStream::connect(socket).await?;
        stream.write_all(format!("{id}\n").as_bytes()).await?;
        Result::Ok(stream)
    };
    // Nothing that a peer sends is read unless the daemon lists it.
    let greeting =
        BufReader::new(to_daemon(socket.clone()).await?).lines().next_line().await?.unwrap_or_default();
    if greeting.strip_prefix(GREETING) != Some("null") {
        connection.close(0u8.into(), greeting.as_bytes());
        return Ok(());
    }
    loop {
        let (send, mut receive) = connection.accept_bi().await?;
        let daemon = to_daemon(socket.clone());
        streams.spawn(async move {
            receive.read_u8().await?;
            join(daemon.await?, send, receive).await
        });
    }
}

/// Copies in both directions, until either side ends.
async fn join(
    local: impl AsyncRead + AsyncWrite,
    mut send: SendStream,
    mut receive: impl AsyncRead + Unpin,
) -> Result<()> {
    let (mut from_local, mut to_local) = tokio::io::split(local);
    tokio::select! {
        copied = tokio::io::copy(&mut from_local, &mut send) => copied?,
        copied = tokio::io::copy(&mut receive, &mut to_local) => copied?,
    };
    send.finish()?;
    drop((from_local, to_local));
    // This waits until the peer has received it all.
    send.stopped().await?;
    Ok(())
}

struct Dialer {
    endpoint: std::result::Result<Endpoint, String>,
    relays: Vec<String>,
    /// By the daemon's address. Commands that come at once share one attempt to connect.
    connections: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Connection>>>>>,
}

async fn dial(endpoint: std::result::Result<Endpoint, String>, relays: &[String]) -> Result<()> {
    // It outlives the command that started it, and that command's terminal.
    rustix::process::setsid()?;
    let listener = std::os::unix::net::UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let path = listener.local_addr()?.as_pathname().ok_or("stdin is not a socket")?.to_owned();
    let listener = UnixListener::from_std(listener)?;
    let idle_timeout = if endpoint.is_ok() { IDLE_TIMEOUT } else { CLOSE_TIMEOUT };
    let dialer = Arc::new(Dialer {
        endpoint,
        relays: own_relays(relays).cloned().collect(),
        connections: Mutex::default(),
    });
    let commands = TaskTracker::new();
    commands.close();
    loop {
        let idle = async {
            commands.wait().await;
            let mut left = idle_timeout;
            while !left.is_zero() && path.exists() {
                sleep(SOCKET_CHECK_INTERVAL).await;
                left = left.saturating_sub(SOCKET_CHECK_INTERVAL);
            }
        };
        tokio::select! {
            accepted = listener.accept() => drop(commands.spawn(dialer.clone().serve_command(accepted?.0))),
            () = idle => return Ok(()),
        }
    }
}

impl Dialer {
    async fn serve_command(self: Arc<Self>, command: UnixStream) -> Result<()> {
        if command.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
            return Ok(());
        }
        let mut command = BufReader::new(command);
        let url = (&mut command).lines().next_line().await?.unwrap_or_default();
        let outcome = timeout(CONNECT_TIMEOUT, self.open(&url)).await;
        let cause = match outcome.unwrap_or_else(|_| Err("it does not answer".into())) {
            Ok((greeting, Some((send, receive)))) => {
                command.write_all(greeting.as_bytes()).await?;
                return join(command, send, receive).await;
            }
            Ok((refusal, None)) => return Ok(command.write_all(refusal.as_bytes()).await?),
            Err(cause) => cause,
        };
        let error = serde_json::json!({
            "kind": "failed",
            "message": format!("cannot reach the daemon over iroh: {cause}"),
            "hint": "start the daemon there with `mcpx ls`, and check that `mcpx status` prints the address in MCPX_DAEMON_ENDPOINT",
        });
        Ok(command.write_all(format!("{GREETING}{error}\n").as_bytes()).await?)
    }

    /// Returns the daemon's greeting, and the stream unless the daemon has refused the connection.
    async fn open(&self, url: &str) -> Result<(String, Option<(SendStream, BufReader<RecvStream>)>)> {
        let slot =
            self.connections.lock().expect("nothing panics with it").entry(url.into()).or_default().clone();
        let known = slot.lock().await.clone();
        // The daemon may have restarted since. No request has been sent yet, so a second try is safe.
        if let Some(connection) = &known
            && let Ok(Ok((greeting, stream))) = timeout(CONNECT_TIMEOUT / 3, open_stream(connection)).await
        {
            return Ok((greeting, Some(stream)));
        }
        let mut current = slot.lock().await;
        let is_tried = |connection: &Connection| {
            Some(connection.stable_id()) == known.as_ref().map(Connection::stable_id)
        };
        let connection = match current.clone().filter(|connection| !is_tried(connection)) {
            Some(connection) => connection,
            None => current.insert(self.connect(url).await?).clone(),
        };
        drop(current);
        match (open_stream(&connection).await, connection.close_reason()) {
            (Ok((greeting, stream)), _) => Ok((greeting, Some(stream))),
            (_, Some(ConnectionError::ApplicationClosed(close)))
                if close.reason.starts_with(GREETING.as_bytes()) =>
            {
                Ok((format!("{}\n", String::from_utf8_lossy(&close.reason)), None))
            }
            (Err(cause), _) => Err(cause),
        }
    }

    /// A daemon that is restarting refuses connections for a moment.
    async fn connect(&self, url: &str) -> Result<Connection> {
        let endpoint = self.endpoint.clone()?;
        for _ in 1..CONNECT_ATTEMPTS {
            if let Ok(connection) = endpoint.connect(self.address(url)?, ALPN).await {
                return Ok(connection);
            }
            sleep(CLOSE_TIMEOUT).await;
        }
        Ok(endpoint.connect(self.address(url)?, ALPN).await?)
    }

    fn address(&self, url: &str) -> Result<EndpointAddr> {
        let url = Url::parse(url)?;
        let mut address = EndpointAddr::new(url.host_str().unwrap_or_default().parse()?);
        for relay in &self.relays {
            address = address.with_relay_url(relay.parse()?);
        }
        for (_, value) in url.query_pairs().filter(|(key, _)| key == "addr") {
            address = address.with_ip_addr(value.parse()?);
        }
        Ok(address)
    }
}

async fn open_stream(connection: &Connection) -> Result<(String, (SendStream, BufReader<RecvStream>))> {
    let (mut send, receive) = connection.open_bi().await?;
    send.write_all(b"\n").await?;
    let mut receive = BufReader::new(receive);
    let mut greeting = String::new();
    match (&mut receive).take(4096).read_line(&mut greeting).await? {
        0 => Err("it closed the connection".into()),
        _ => Ok((greeting, (send, receive))),
    }
}

//! Makes the daemon exit by itself: when it is idle, or when mcpx has been upgraded.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use semver::Version;
use tokio::time::{Instant, sleep_until};

use super::Daemon;
use crate::config::{Env, Inputs, Snapshot, settings};
use crate::lock::lock;
use crate::pool::Instance;
use crate::service::manager;
use crate::service::program::{self, Identity};

/// The shortest time between two checks of a busy daemon.
const MIN_INTERVAL: Duration = Duration::from_millis(200);

/// A new daemon needs this long to accept the connection that it was started for.
const MIN_IDLE_TIMEOUT: Duration = Duration::from_millis(20);

/// Returns once there has been no client and no instance for `daemon.idleTimeout`. It sleeps until the
/// earliest possible deadline, and then checks again.
pub async fn idle(daemon: &Daemon) {
    loop {
        let own = daemon.core.resolver.daemon_settings().await;
        let values = own.map(|own| own.settings.clone()).unwrap_or_default();
        let limit = values.effective(&settings::DAEMON_IDLE_TIMEOUT).limit().max(MIN_IDLE_TIMEOUT);
        let since = daemon
            .core
            .pool
            .empty_since()
            .filter(|_| daemon.requests.is_empty() && daemon.connections.is_empty());
        let deadline = match since {
            Some(since) => since.max(*lock(&daemon.last_request)) + limit,
            None => Instant::now() + limit.max(MIN_INTERVAL),
        };
        if deadline <= Instant::now() {
            return;
        }
        sleep_until(deadline).await;
    }
}

/// Stops the daemon if a newer one would take its place, and no session would lose anything.
pub async fn stop_if_upgraded(daemon: &Daemon, client_version: &str) {
    let core = &daemon.core;
    let is_owned = |instance: &Instance| instance.key().is_some_and(|key| key.is_owned());
    let is_upgraded = daemon.successor.as_ref().is_some_and(|next| next.is_newer(client_version));
    if is_upgraded
        && !core.has_waiting_work()
        && daemon.requests.is_empty()
        && core.pool.instances(is_owned).is_empty()
    {
        tracing::info!("giving way to a newer mcpx");
        core.stopping.cancel();
        core.stopped.cancelled().await;
    }
}

/// Watches the binary that the next daemon would be started from.
///
/// That binary is compared with what it was when this daemon started, and not with the running one. Otherwise
/// a unit that names another binary would make each new daemon exit at once.
pub struct Successor {
    env: Env,
    /// Whether a service manager, and not the client, would start the next daemon.
    is_supervised: bool,
    at_start: Option<Identity>,
    found: Mutex<(Option<PathBuf>, Snapshot)>,
}

impl Successor {
    pub fn new(is_supervised: bool) -> Self {
        let env = Env::current();
        let found = find(&env, is_supervised);
        Self {
            at_start: found.0.as_deref().and_then(Identity::of),
            found: Mutex::new(found),
            env,
            is_supervised,
        }
    }

    /// Whether the next daemon would be newer. Without a service manager, the client starts its own version.
    fn is_newer(&self, client_version: &str) -> bool {
        let mut found = lock(&self.found);
        if self.is_supervised && !found.1.is_current(&self.env) {
            *found = find(&self.env, true);
        }
        let was_replaced =
            found.0.as_deref().and_then(Identity::of).is_some_and(|now| Some(now) != self.at_start);
        was_replaced || (!self.is_supervised && is_newer_than_ours(client_version))
    }
}

fn is_newer_than_ours(version: &str) -> bool {
    let ours = Version::parse(env!("CARGO_PKG_VERSION")).expect("cargo has checked it");
    Version::parse(version).is_ok_and(|theirs| theirs.cmp_precedence(&ours).is_gt())
}

fn find(env: &Env, is_supervised: bool) -> (Option<PathBuf>, Snapshot) {
    let inputs = Inputs::new(env);
    let in_the_unit = is_supervised.then(|| manager(&inputs).installed()?.program).flatten();
    (in_the_unit.or_else(|| program::stable_path(&inputs).ok()), inputs.finish())
}

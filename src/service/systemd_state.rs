//! Reads the state of mcpx's units from the user's systemd over D-Bus. This does not start them.

use std::collections::HashMap;
use std::time::Duration;

use zbus::Connection;
use zbus::zvariant::{OwnedObjectPath, OwnedValue, Value};

use super::homebrew::HomebrewState;
use super::systemd::{HOMEBREW_SERVICE, SERVICE, SOCKET};
use super::{Activity, Installed, State};
use crate::error::{Error, Result};

const SYSTEMD: &str = "org.freedesktop.systemd1";
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn query(homebrew_service: Option<Installed>) -> Result<State> {
    let load_units = async {
        let bus = Connection::session().await?;
        let load = |name| Unit::load(&bus, name);
        zbus::Result::Ok([load(SOCKET).await?, load(SERVICE).await?, load(HOMEBREW_SERVICE).await?])
    };
    let bus_error = |cause: String| {
        Error::failed(format!("cannot ask systemd on the session bus: {cause}"))
            .hint("systemctl --user start dbus.socket")
    };
    let [socket, service, homebrew] = match tokio::time::timeout(TIMEOUT, load_units).await {
        Ok(Ok(units)) => units,
        Ok(Err(cause)) => return Err(bus_error(cause.to_string())),
        Err(elapsed) => return Err(bus_error(elapsed.to_string())),
    };
    let units = [&socket, &service];
    Ok(State {
        installed: units.iter().all(|unit| unit.text("LoadState") != "not-found"),
        masked: units.iter().any(|unit| unit.text("LoadState") == "masked"),
        // On NixOS a unit is wanted by a target, although its state is not "enabled".
        enabled: socket.text("UnitFileState").starts_with("enabled") || socket.first("WantedBy").is_some(),
        needs_reload: units.iter().any(|unit| unit.get("NeedDaemonReload") == Some(&Value::Bool(true))),
        socket: socket.activity(),
        daemon: service.activity(),
        failure: units.iter().find_map(|unit| unit.failure()),
        pid: service.pid(),
        socket_override: socket
            .first("DropInPaths")
            .and_then(|path| <&str>::try_from(path).ok())
            .map(Into::into),
        listens_on: socket.first_struct_field("Listen", 1).map(Into::into),
        program: service.first_struct_field("ExecStart", 0).map(Into::into),
        stops_on_oom: matches!(service.text("OOMPolicy"), "stop" | "kill"),
        homebrew: homebrew_service.and_then(|mut installed| installed.files.pop()).map(|file| {
            HomebrewState {
                file,
                daemon: homebrew.activity(),
                pid: homebrew.pid(),
                failure: homebrew.failure(),
            }
        }),
    })
}

/// All of a unit's properties.
struct Unit(HashMap<String, OwnedValue>);

impl Unit {
    async fn load(bus: &Connection, name: &str) -> zbus::Result<Self> {
        let manager = Some("org.freedesktop.systemd1.Manager");
        let reply =
            bus.call_method(Some(SYSTEMD), "/org/freedesktop/systemd1", manager, "LoadUnit", &name).await?;
        let path: OwnedObjectPath = reply.body().deserialize()?;
        let reply = bus
            .call_method(Some(SYSTEMD), &path, Some("org.freedesktop.DBus.Properties"), "GetAll", &"")
            .await?;
        Ok(Self(reply.body().deserialize()?))
    }

    fn get(&self, name: &str) -> Option<&Value<'static>> {
        self.0.get(name).map(|value| &**value)
    }

    fn text(&self, name: &str) -> &str {
        if let Some(Value::Str(text)) = self.get(name) { text } else { "" }
    }

    fn number(&self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Value::U32(number) => Some((*number).into()),
            Value::I32(number) => Some((*number).into()),
            _ => None,
        }
    }

    fn first(&self, name: &str) -> Option<&Value<'static>> {
        if let Value::Array(items) = self.get(name)? { items.first() } else { None }
    }

    /// For a property that is a list of structures, returns one string field of the first structure.
    fn first_struct_field(&self, name: &str, index: usize) -> Option<&str> {
        let Value::Structure(structure) = self.first(name)? else { return None };
        if let Value::Str(text) = structure.fields().get(index)? { Some(text) } else { None }
    }

    fn pid(&self) -> Option<u32> {
        self.number("MainPID").filter(|pid| *pid > 0).map(|pid| pid as u32)
    }

    fn activity(&self) -> Activity {
        match self.text("ActiveState") {
            _ if matches!(self.text("LoadState"), "bad-setting" | "error") => Activity::Failed,
            _ if self.text("SubState") == "auto-restart" => Activity::Failed,
            "active" | "activating" | "reloading" => Activity::Active,
            "failed" => Activity::Failed,
            _ => Activity::Inactive,
        }
    }

    fn failure(&self) -> Option<String> {
        if self.activity() != Activity::Failed {
            return None;
        }
        let cause = match self.text("LoadState") {
            "loaded" => self.text("Result"),
            load_state => load_state,
        };
        Some(match self.number("ExecMainStatus") {
            None | Some(0) => cause.to_owned(),
            Some(status) => format!("{cause} {status}"),
        })
    }
}

//! Each operation's parameters and reply. The replies are also what `--json` prints.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Operation;
use crate::catalog::budget;
use crate::catalog::declarations::Form;
use crate::catalog::literal::Literal;
use crate::config::Span;
use crate::config::choices::{LogFormat, Permissions, Runtime, Scope, Severity, Sharing};

macro_rules! operations {
    ($($name:literal: $params:ty => $reply:ty,)*) => {$(
        impl Operation for $params {
            const NAME: &'static str = $name;
            type Reply = $reply;
        }
    )*};
}

operations! {
    "ls": Ls => Vec<Namespace>,
    "search": Search => Vec<Found>,
    "types": Types => Vec<Declarations>,
    "catalog": Overview => budget::Overview,
    "call": Call => Box<RawValue>,
    "resources/list": ListResources => Vec<Map<String, Value>>,
    "resources/read": ReadResource => Box<RawValue>,
    "prompts/list": ListPrompts => Vec<Map<String, Value>>,
    "prompts/get": GetPrompt => Box<RawValue>,
    "script/globals": ScriptGlobals => Globals,
    "script/functions": Functions => Vec<String>,
    "script/diagnose": Diagnose => Vec<Finding>,
    "status": Status => Daemon,
    "explain": Explain => Explanation,
    "events": Events => (),
    "session/list": ListSessions => Vec<Session>,
    "session/name": NameSession => Session,
    "session/keepalive": KeepAlive => Session,
    "session/stop": StopSession => Session,
    "stats": Stats => Vec<ToolStats>,
    "refresh": Refresh => Vec<Namespace>,
    "restart": Restart => Vec<Namespace>,
    "stop": Stop => (),
}

#[derive(Serialize, Deserialize)]
pub struct Ls {}

#[derive(Debug, Serialize, Deserialize)]
pub struct Namespace {
    pub namespace: String,
    pub server: String,
    pub tools: usize,
    pub resources: usize,
    pub description: String,
    /// How many instances are running.
    pub live: usize,
    pub sharing: Sharing,
    pub scope: Scope,
    pub error: Option<String>,
    /// Whether the counts came from the cache, with no server asked.
    pub cached: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub query: String,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub namespace: String,
    pub server: String,
    /// The server's own name for it.
    pub tool: String,
    /// `NS.FN`.
    pub function: String,
    pub description: String,
    pub score: f64,
    pub signature: String,
}

#[derive(Serialize, Deserialize)]
pub struct Types {
    /// Each `NS` or `NS.TOOL`; none means every namespace.
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(default)]
    pub form: Form,
}

#[derive(Serialize, Deserialize)]
pub struct Declarations {
    pub namespace: String,
    pub types: String,
}

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub budget: Option<usize>,
    #[serde(default)]
    pub bias: String,
    #[serde(default)]
    pub namespaces: Vec<String>,
}

/// Its reply is the server's own `tools/call` result, untouched.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// `NS.TOOL`, or a tool that only one server has.
    pub tool: String,
    pub args: Option<Box<RawValue>>,
    /// `key=value` words, to be typed by the schema and laid over `args`.
    #[serde(default)]
    pub pairs: Vec<(String, String)>,
    pub timeout: Option<Span>,
    #[serde(default)]
    pub no_validate: bool,
    /// Says that the command makes no other call, and so is to be warned of state that will not be kept.
    #[serde(default)]
    pub alone: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ListResources {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ReadResource {
    /// Not needed for a URI that exactly one server lists.
    pub namespace: Option<String>,
    pub uri: String,
}

#[derive(Serialize, Deserialize)]
pub struct ListPrompts {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct GetPrompt {
    /// `NS.NAME`.
    pub prompt: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

/// What a script needs before its first line. It starts no server.
#[derive(Serialize, Deserialize)]
pub struct ScriptGlobals {}

/// The caller's names, and the settings that bear on a script.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Globals {
    pub namespaces: Vec<String>,
    pub timeout: Span,
    pub session: String,
    pub runtime: Runtime,
    pub runtime_order: Vec<String>,
    pub permissions: Permissions,
    /// In MiB.
    pub memory_limit: usize,
    pub preflight: bool,
    pub log_level: Severity,
    pub log_format: Option<LogFormat>,
    pub log_source: bool,
}

/// Checks the calls that are written in a script, in their order there. It makes none of them.
#[derive(Serialize, Deserialize)]
pub struct Diagnose {
    pub calls: Vec<Planned>,
}

#[derive(Serialize, Deserialize)]
pub struct Planned {
    /// As for `call`.
    pub tool: String,
    #[serde(default)]
    pub args: Literal,
    #[serde(default)]
    pub doubt: Doubt,
}

/// Why a script might be right even though this call would fail.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    #[default]
    None,
    /// It is made only under some condition.
    Conditional,
    /// The script looks whether the tool is there.
    Probed,
    /// Its failure is caught, or it may never be reached.
    Harmless,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// Its index among the calls.
    pub call: usize,
    /// `error` or `warn`.
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Functions {
    pub namespace: String,
}

#[derive(Serialize, Deserialize)]
pub struct Status {}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
    pub uptime_ms: u64,
    /// Whether a service manager handed it its socket.
    pub activated: bool,
    pub instances: Vec<Instance>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub namespace: String,
    pub server: String,
    /// The config file that defines it.
    pub file: PathBuf,
    pub scope: Scope,
    /// What it is for: `global`, `dir:PATH`, `session:ID`, `pid:N`, `call:N`, or `spare`.
    pub key: String,
    /// The session that last used it.
    pub owner: Option<String>,
    /// `starting`, `ready` or `ending`.
    pub state: String,
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    pub age_ms: u64,
    pub idle_ms: u64,
    pub calls: u64,
    /// With its descendants. The command line fills this in.
    pub memory_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Explain {
    pub namespace: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: String,
    pub server: String,
    pub file: PathBuf,
    /// Where it runs for this caller.
    pub directory: Option<PathBuf>,
    pub scope: Scope,
    pub sharing: Sharing,
    pub min: usize,
    pub max: usize,
    pub idle_timeout: Span,
    pub catalog_age_ms: Option<u64>,
    pub error: Option<String>,
    pub instances: Vec<Variant>,
}

/// An instance, compared with the one that the caller would get.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    #[serde(flatten)]
    pub instance: Instance,
    pub yours: bool,
    /// The parts of its definition that are not the caller's, by name.
    pub differs_in: Vec<String>,
}

/// Sends each event as a notice, until the daemon stops.
#[derive(Serialize, Deserialize)]
pub struct Events {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: String,
    pub event: Happening,
    pub namespace: String,
    pub server: String,
    pub key: String,
    pub pid: Option<u32>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Happening {
    Start,
    Stop,
    /// Also a start that failed.
    Crash,
    Schema,
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct ListSessions {}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    pub anonymous: bool,
    pub idle_timeout: Option<Span>,
    pub instances: Vec<Instance>,
}

/// In these three, no `session` means the caller's own.
#[derive(Serialize, Deserialize)]
pub struct NameSession {
    pub name: String,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeepAlive {
    pub idle_timeout: Span,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StopSession {
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Stats {
    /// A server's name. Counts are kept by name, across projects.
    pub server: Option<String>,
    #[serde(default)]
    pub reset: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolStats {
    pub server: String,
    pub tool: String,
    pub calls: i64,
    pub errors: i64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub max_ms: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Refresh {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Restart {
    pub namespace: Option<String>,
}

/// Answered once every server has ended.
#[derive(Serialize, Deserialize)]
pub struct Stop {}

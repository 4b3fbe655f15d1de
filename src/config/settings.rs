//! The one list of settings. Each gets its default, config key, variable, flag and reference entry
//! from here. A flag beats a variable, which beats a project file, a user file and the default.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::{Serialize, Serializer};

use super::choices::{
    self, Detail, LogFormat, LogLevel, Permissions, Revision, Runtime, Scope, Severity, Sharing, Side,
};
use super::document::Node;
use super::sandbox::Grants;
use super::{Inputs, Patterns, Span};
use crate::error::{Error, Result};

macro_rules! declare {
    ($($name:ident: $type:ty = $key:literal, $default:expr, $flag:expr, $about:literal;)*) => {
        $(pub const $name: Setting<$type> = Setting(
            Declaration { key: $key, shape: <$type>::SHAPE, default: $default, flag: $flag, about: $about },
            PhantomData,
        );)*
        pub const ALL: &[Declaration] = &[$($name.0),*];
    };
}

declare! {
    IDLE_TIMEOUT: Span = "pool.idleTimeout", Some("5m"), None,
        "How long a server keeps running with no call; for the session and pid scopes, 4h by default.";
    CALL_TIMEOUT: Span = "pool.callTimeout", Some("120s"), Some("call --timeout"),
        "How long one call may take.";
    START_TIMEOUT: Span = "pool.startTimeout", Some("60s"), None,
        "How long a server may take to start and list its tools.";
    INHERIT_ENV: Patterns = "pool.inheritEnv", Some(""), None,
        "The caller's variables to pass on beyond the base set, as names or globs.";
    ENV_FILE: String = "pool.envFile", None, None,
        "A file of NAME=value lines to add to a server's environment.";
    TOOLS: Patterns = "pool.tools", Some("*"), None,
        "The only tools to offer, as names or globs.";
    EXCLUDE_TOOLS: Patterns = "pool.excludeTools", Some(""), None,
        "Tools that can be neither seen nor called, as names or globs.";
    DISABLED: bool = "pool.disabled", Some("false"), None,
        "Whether a server is switched off.";
    SCOPE: Scope = "pool.scope", Some("global"), Some("--scope"),
        "What callers must have in common to share an instance.";
    ALLOW_SCOPES: Patterns = "pool.allowScopes", Some("*"), None,
        "The scopes that --scope may pick instead.";
    SHARING: Sharing = "pool.sharing", Some("shared"), None,
        "Whether an instance takes everyone's calls at once (shared), or one command's at a time (exclusive).";
    MAX: usize = "pool.max", None, None,
        "The most instances of one server; by default 4, and 16 for the session and pid scopes.";
    MIN: usize = "pool.min", Some("0"), None,
        "How many instances to keep warm that no session owns.";
    PING_AFTER: Span = "pool.pingAfter", Some("30s"), None,
        "An instance that has been idle this long is pinged before it is used.";
    HANG_TIMEOUT: Span = "pool.hangTimeout", Some("15s"), None,
        "An instance that answers nothing is replaced once no call has awaited it for this long.";
    SANDBOX: Grants = "pool.sandbox", Some("false"), None,
        "What a server's process may reach: true, or an object with read, write and network. Nothing nearer can loosen it.";
    LOG_LEVEL: LogLevel = "pool.logLevel", Some("info"), None,
        "The least level of a server's messages that is logged; its stderr counts as info.";
    PROTOCOL: Revision = "pool.protocol", None, None,
        "The one MCP revision to speak to a server; by default the newest that it has.";
    CONFIRM: Patterns = "pool.confirm", Some(""), None,
        "Tools that run only once a person has agreed, as names or globs.";
    READ_ONLY_TOOLS: Patterns = "pool.readOnlyTools", Some(""), None,
        "Tools that --read-only allows although their server does not call them read-only, as names or globs.";
    LOCK_TOOLS: bool = "pool.lockTools", Some("true"), None,
        "Whether `mcpx lock` records a server's tools, and not only its package.";
    WATCH: Patterns = "pool.watch", Some("false"), None,
        "The files, folders or globs whose changes restart a server; true means its own source files.";
    ALLOW_BARE_ADAPTERS: bool = "allowBareAdapters", Some("true"), None,
        "Whether an adapter may pass any arguments to its program. Once it is false anywhere, nothing nearer can undo that.";
    DISCOVERY_WAIT: Span = "discovery.wait", Some("10s"), None,
        "How long a listing waits for a server that has never been listed, before it goes on without it.";
    LEARN_SHAPES: bool = "discovery.learnShapes", Some("true"), None,
        "Whether the shapes of results are learned from calls, and shown by `types`.";
    SEARCH_LIMIT: usize = "search.limit", Some("20"), Some("search -n"),
        "How many tools a search returns.";
    SEARCH_MODEL: String = "search.model", None, None,
        "The model with which search understands meaning: OWNER/NAME on the Hugging Face hub, a folder, or none.";
    CATALOG_BUDGET: usize = "catalog.budget", Some("2000"), Some("catalog --budget"),
        "The size of the catalog in tokens, counted as characters / 4.";
    BRIEF_BUDGET: usize = "brief.budget", Some("2000"), Some("call --budget"),
        "The most tokens that --brief prints. A longer result is cut, and kept as an artifact. 0 means no limit.";
    SCRIPT_TIMEOUT: Span = "script.timeout", Some("5m"), Some("exec --timeout"),
        "How long a script may run.";
    RUNTIME: Runtime = "script.runtime", Some("auto"), Some("exec --runtime"),
        "What runs TypeScript: auto, embedded, deno, bun or node.";
    RUNTIME_ORDER: Patterns = "script.runtimeOrder", Some("deno,bun,node"), None,
        "The runtimes that auto tries for a script that needs more than the embedded engine has.";
    PERMISSIONS: Permissions = "script.permissions", Some("all"), Some("exec --permissions"),
        "What a script may reach: strict, net, read, readnet or all. A project can only narrow it.";
    MEMORY_LIMIT: usize = "script.memoryLimit", Some("2048"), None,
        "The most memory that a script may take on the embedded engine, in MiB.";
    EXEC_WHERE: Side = "exec.where", Some("auto"), Some("exec --local, --remote"),
        "Where a script runs: local, remote (on the daemon's side), or auto, which is remote only for a remote daemon.";
    EXEC_PERMISSIONS: Permissions = "exec.permissions", Some("strict"), None,
        "The most that a script may reach on the daemon's side, as for mcpx_exec. A project can only narrow it.";
    RESULT_LIMIT: usize = "gateway.resultLimit", Some("32768"), None,
        "A result of mcpx's own MCP tools with more bytes of text than this becomes a preview and an artifact.";
    QUESTION_TIMEOUT: Span = "elicit.timeout", Some("10m"), None,
        "How long a call stays open for the answer to a question.";
    APPROVAL_TIMEOUT: Span = "approval.timeout", Some("100s"), None,
        "How long a call waits for `mcpx approve` or a notification. A project cannot set it.";
    AUDIT_ARGUMENTS: bool = "audit.arguments", Some("false"), None,
        "Whether the record of calls also has their arguments, and the text of scripts. A project cannot set it.";
    KEYRING: bool = "auth.keyring", Some("true"), None,
        "Whether a new login goes to the OS keyring, where there is one, and not to a file.";
    PREFLIGHT: bool = "diagnose.preflight", Some("true"), Some("exec --diagnose-preflight"),
        "Whether a script is diagnosed before it runs.";
    SCRIPT_LOG_LEVEL: Severity = "logging.level", Some("info"), Some("exec --log-level"),
        "The least level of a script's log that is kept: debug, info, warn or error.";
    LOG_FORMAT: LogFormat = "logging.format", None, Some("--log-format"),
        "How log entries are printed; by default compact for a script and text for the daemon.";
    LOG_SOURCE: bool = "logging.source", Some("false"), None,
        "Whether a script's log entries name the line that wrote them.";
    PROMPT_COMMAND: Argv = "prompt.command", None, None,
        "A program and its arguments: it reads a prompt on stdin, and prints a model's answer.";
    PROMPT_TIMEOUT: Span = "prompt.timeout", Some("5m"), None,
        "How long that program may take.";
    REGISTRY_URL: String = "registry.url", Some("https://registry.modelcontextprotocol.io"), None,
        "The MCP registry that `search --registry`, `install` and `publish` use. A project cannot set it.";
    REGISTRY_TIMEOUT: Span = "registry.timeout", Some("30s"), None,
        "How long one request to the registry may take.";
    DAEMON_IDLE_TIMEOUT: Span = "daemon.idleTimeout", Some("30m"), None,
        "How long the daemon keeps running with no request and no server.";
    EXTRA_PATH: String = "daemon.extraPath", None, None,
        "Directories to add at the end of every caller's PATH, separated by colons.";
    ENVIRONMENT_FILE: String = "daemon.environmentFile", None, None,
        "A file of NAME=value lines that fill in where a caller has no such variable.";
    LISTEN: String = "daemon.listen", None, None,
        "A HOST:PORT on which the daemon also serves its API and /mcp, from its next start.";
    TLS_CERT: String = "daemon.tlsCert", None, None,
        "A PEM file with the certificate chain to serve TCP with.";
    TLS_KEY: String = "daemon.tlsKey", None, None,
        "A PEM file with its private key.";
    INSECURE: bool = "daemon.insecure", Some("false"), None,
        "Whether TCP may be served beyond loopback without TLS.";
    ALLOWED_HOSTS: Patterns = "daemon.allowedHosts", Some(""), None,
        "The names that Host and Origin may have over TCP, besides localhost and the one listened on.";
    TOKENS: Pairs = "daemon.tokens", None, None,
        "Further tokens for TCP, as an object of names and what each may do: all, read-only or profile:NAME.";
    IROH_PEERS: Pairs = "daemon.irohPeers", None, None,
        "The identities that may reach the daemon over iroh, each with what it may do. Without any, iroh is off.";
    IROH_RELAYS: Patterns = "daemon.irohRelays", Some("public"), None,
        "The URLs of the relays that iroh uses; or public, for those of iroh's makers; or none.";
    IROH_LISTEN: String = "daemon.irohListen", None, None,
        "The IP:PORT on which the daemon takes iroh's UDP packets; by default a free port on every address.";
    ENDPOINTS: Pairs = "daemon.endpoints", None, None,
        "Other daemons for `mcpx daemons` to list, as an object of names and endpoints.";
    WEBHOOK: String = "events.webhook", None, None,
        "A URL that each event is posted to, as JSON.";
    OPENCODE_ENV: Detail = "opencode.env", Some("full"), None,
        "Which variables the opencode plugin gives to commands: minimal, standard or full.";
    OPENCODE_TOOLS: bool = "opencode.tools", Some("false"), None,
        "Whether it offers mcpx_discover, mcpx_exec and mcpx_observe.";
    OPENCODE_INSTRUCTIONS: bool = "opencode.instructions", Some("false"), None,
        "Whether it adds four lines on mcpx to a system prompt that has no guidance on it.";
    OPENCODE_TOOL_TIMING: bool = "opencode.toolTiming", Some("false"), None,
        "Whether it records each of opencode's tool calls in mcpx's log.";
    OPENCODE_ENDPOINT: String = "opencode.endpoint", None, None,
        "The daemon that it uses in place of the usual one.";
    OPENCODE_SOCKET: String = "opencode.socket", None, None,
        "The same, as the path of a socket.";
}

/// The settings that a project or an alias can add to, but never remove from.
pub const RESTRICTIONS: [Setting<Patterns>; 2] = [EXCLUDE_TOOLS, CONFIRM];

pub struct Setting<T>(pub Declaration, PhantomData<T>);

#[derive(Debug, Clone, Copy)]
pub struct Declaration {
    pub key: &'static str,
    pub shape: Shape,
    /// The default, in the syntax of the setting's variable.
    pub default: Option<&'static str>,
    pub flag: Option<&'static str>,
    pub about: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Span,
    Count,
    Switch,
    Text,
    Choice(&'static [&'static str]),
    Patterns,
    Argv,
    Pairs,
    Sandbox,
}

#[derive(Debug, Clone)]
pub enum Value {
    Span(Span),
    Count(usize),
    Switch(bool),
    Text(String),
    Patterns(Patterns),
    Argv(Argv),
    Pairs(Pairs),
    Sandbox(Grants),
}

/// Names with values: an object in a file, and comma-separated `name=value` in a variable.
pub type Pairs = Vec<(String, String)>;

/// A command: a list, or a string that is split as a shell would.
pub type Argv = Vec<String>;

/// A Rust type that a setting can have.
pub trait SettingType: Sized {
    const SHAPE: Shape;
    fn of(value: &Value) -> Option<Self>;
}

macro_rules! typed {
    ($($type:ty => $shape:ident),*) => {$(
        impl SettingType for $type {
            const SHAPE: Shape = Shape::$shape;

            fn of(value: &Value) -> Option<Self> {
                if let Value::$shape(inner) = value { Some(Clone::clone(inner)) } else { None }
            }
        }
    )*};
}

typed!(Span => Span, usize => Count, bool => Switch, String => Text, Patterns => Patterns, Argv => Argv, Pairs => Pairs, Grants => Sandbox);

/// A setting stores a choice as its word.
macro_rules! typed_choice {
    ($($type:ty),*) => {$(
        impl SettingType for $type {
            const SHAPE: Shape = Shape::Choice(Self::WORDS);

            fn of(value: &Value) -> Option<Self> {
                String::of(value)?.parse().ok()
            }
        }
    )*};
}

typed_choice!(Detail, LogFormat, LogLevel, Permissions, Revision, Runtime, Scope, Severity, Sharing, Side);

impl Declaration {
    pub fn section(&self) -> &'static str {
        self.key.split_once('.').map_or("", |(section, _)| section)
    }

    pub fn name(&self) -> &'static str {
        self.key.split_once('.').map_or(self.key, |(_, name)| name)
    }

    /// `pool.idleTimeout` is `MCPX_POOL_IDLE_TIMEOUT`.
    pub fn variable(&self) -> String {
        let mut variable = String::from("MCPX_");
        for c in self.key.chars() {
            if c.is_uppercase() {
                variable.push('_');
            }
            variable.push(if c == '.' { '_' } else { c.to_ascii_uppercase() });
        }
        variable
    }

    pub fn default_value(&self) -> Option<Value> {
        self.default.map(|text| self.parse(text).expect("a test parses every default"))
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        match self.shape {
            Shape::Span => text.parse().map(Value::Span),
            Shape::Count => text.parse().map(Value::Count).map_err(|_| "expected a whole number".into()),
            Shape::Switch => match text {
                "true" | "1" => Ok(Value::Switch(true)),
                "false" | "0" => Ok(Value::Switch(false)),
                _ => Err("expected true or false".into()),
            },
            Shape::Sandbox => {
                let is_on = Self { shape: Shape::Switch, ..*self }.parse(text)?;
                Ok(Value::Sandbox(Grants::switched(bool::of(&is_on) == Some(true))))
            }
            Shape::Choice(words) if !words.contains(&text) => Err(choices::invalid_choice(text, words)),
            Shape::Text | Shape::Choice(_) => Ok(Value::Text(text.to_owned())),
            Shape::Argv => shlex::split(text).map(Value::Argv).ok_or_else(|| "a quote is not closed".into()),
            Shape::Pairs => {
                let pair = |text: &str| {
                    text.split_once('=')
                        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
                };
                text.split(',')
                    .map(pair)
                    .collect::<Option<_>>()
                    .map(Value::Pairs)
                    .ok_or_else(|| "expected name=value".into())
            }
            Shape::Patterns => {
                let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
                Patterns::new(names.map(str::to_owned).collect()).map(Value::Patterns)
            }
        }
    }

    pub(super) fn read(&self, node: &Node) -> Result<Value> {
        let value = match self.shape {
            Shape::Patterns if node.is_list() => Patterns::new(node.texts()?).map(Value::Patterns),
            Shape::Argv if node.is_list() => Ok(Value::Argv(node.texts()?)),
            Shape::Pairs => Ok(Value::Pairs(node.pairs()?)),
            Shape::Sandbox => Ok(Value::Sandbox(Grants::read(node)?)),
            _ => self.parse(&node.text()?),
        };
        value.map_err(|cause| node.error(cause))
    }
}

/// The settings of one section, such as `pool`.
pub fn section(name: &str) -> impl Iterator<Item = &'static Declaration> {
    ALL.iter().filter(move |declared| declared.section() == name)
}

/// The settings from one place: a file, a server's `mcpx` block, or the environment.
#[derive(Debug, Clone, Default)]
pub struct Layer(BTreeMap<&'static str, Value>);

impl Layer {
    pub fn from_env(inputs: &Inputs) -> Result<Self> {
        let mut layer = Self::default();
        for declared in ALL {
            let variable = declared.variable();
            if let Some(text) = inputs.non_empty(&variable) {
                let value = declared.parse(text).map_err(|cause| Error::config(cause).about(&variable))?;
                layer.0.insert(declared.key, value);
            }
        }
        Ok(layer)
    }

    /// Reads `node` into the layer if it is a setting of that section. Returns whether it was.
    pub(super) fn read(&mut self, section_name: &str, node: &Node) -> Result<bool> {
        let Some(declared) = section(section_name).find(|declared| declared.name() == node.key) else {
            return Ok(false);
        };
        self.set(declared, declared.read(node)?);
        Ok(true)
    }

    pub fn value(&self, declared: &Declaration) -> Option<&Value> {
        self.0.get(declared.key)
    }

    pub fn get<T: SettingType>(&self, setting: &Setting<T>) -> Option<T> {
        self.value(&setting.0).and_then(T::of)
    }

    /// Returns the value in this layer, or else the default.
    pub fn effective<T: SettingType>(&self, setting: &Setting<T>) -> T {
        let default = || T::of(&setting.0.default_value()?);
        self.get(setting).or_else(default).expect("only settings with a default are read this way")
    }

    /// Sets a value. A setting in `RESTRICTIONS` is added to the old value, and any other replaces it.
    pub fn set(&mut self, declared: &Declaration, value: Value) {
        let value = match (self.value(declared), value) {
            (Some(Value::Patterns(old)), Value::Patterns(new))
                if RESTRICTIONS.iter().any(|setting| setting.0.key == declared.key) =>
            {
                let all: indexmap::IndexSet<_> = old.written().iter().chain(new.written()).cloned().collect();
                Value::Patterns(
                    Patterns::new(Vec::from_iter(all)).expect("each pattern is known to be valid"),
                )
            }
            (_, value) => value,
        };
        self.0.insert(declared.key, value);
    }

    /// Copies from `outer` each value that this layer lacks, if `applies` accepts its key.
    pub fn fill(&mut self, outer: &Self, applies: impl Fn(&str) -> bool) {
        for (key, value) in outer.0.iter().filter(|(key, _)| applies(key)) {
            self.0.entry(key).or_insert_with(|| value.clone());
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Span(span) => span.serialize(serializer),
            Self::Count(count) => count.serialize(serializer),
            Self::Switch(on) => on.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Pairs(pairs) => serializer.collect_map(pairs.iter().cloned()),
            Self::Sandbox(grants) => grants.serialize(serializer),
            Self::Argv(words) => words.serialize(serializer),
            Self::Patterns(patterns) => patterns.written().serialize(serializer),
        }
    }
}

/// Prints the value as it would be written in a config file.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_parses() {
        for declared in ALL {
            assert_eq!(
                declared.default.map(|text| declared.parse(text).map(drop)),
                declared.default.map(|_| Ok(()))
            );
        }
    }

    #[test]
    fn the_variable_follows_from_the_key() {
        assert_eq!(IDLE_TIMEOUT.0.variable(), "MCPX_POOL_IDLE_TIMEOUT");
    }
}

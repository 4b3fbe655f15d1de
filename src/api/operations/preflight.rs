//! What a script asks of the daemon before it runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::literal::Literal;
use crate::config::Span;
use crate::config::choices::{LogFormat, Permissions, Runtime, Severity, Side};
use crate::config::settings::{self, Layer};

/// What a script needs before its first line. It starts no server.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ScriptGlobals {}

/// The caller's namespaces, and the settings that affect a script.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Globals {
    pub namespaces: Vec<String>,
    /// Further names for the namespaces whose letters are not all ASCII.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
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
    pub side: Side,
    /// Whether the script's text belongs in the record of calls.
    #[serde(default)]
    pub is_audited: bool,
}

impl Globals {
    /// With no namespaces and no session.
    pub fn from_settings(set: &Layer) -> Self {
        Self {
            namespaces: Vec::new(),
            labels: Vec::new(),
            timeout: set.effective(&settings::SCRIPT_TIMEOUT),
            session: String::new(),
            runtime: set.effective(&settings::RUNTIME),
            runtime_order: set.effective(&settings::RUNTIME_ORDER).written().to_vec(),
            permissions: set.effective(&settings::PERMISSIONS),
            memory_limit: set.effective(&settings::MEMORY_LIMIT),
            preflight: set.effective(&settings::PREFLIGHT),
            log_level: set.effective(&settings::SCRIPT_LOG_LEVEL),
            log_format: set.get(&settings::LOG_FORMAT),
            log_source: set.effective(&settings::LOG_SOURCE),
            side: set.effective(&settings::EXEC_WHERE),
            is_audited: set.effective(&settings::AUDIT_ARGUMENTS),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Functions {
    pub namespace: String,
}

/// Checks the calls that are written in a script, in their order there. It makes none of them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Diagnose {
    pub calls: Vec<PlannedCall>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Planned")]
pub struct PlannedCall {
    /// As for `call`.
    pub tool: String,
    #[serde(default)]
    pub args: Literal,
    #[serde(default)]
    pub doubt: Tolerance,
    /// How the script spells the call, if that spelling cannot reach a tool.
    #[serde(default)]
    pub spelling: Option<String>,
}

/// A reason why a script might be correct even though this call would fail.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Doubt")]
pub enum Tolerance {
    #[default]
    None,
    /// It is made only under some condition.
    Conditional,
    /// The script checks whether the tool exists.
    Probed,
    /// Its failure is caught, or it may never be reached.
    Harmless,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Its index among the calls.
    pub call: usize,
    /// `error` or `warn`.
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
    /// Whether it suggests a name that the script may have meant.
    #[serde(default, rename = "hasSuggestion")]
    pub has_suggestion: bool,
}

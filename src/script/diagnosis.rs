//! Finds the tool calls in a script, and asks the daemon to check them.

use std::collections::HashSet;

use serde::Serialize;

use super::built_in;
use super::source::{Language, Place, Source};
use super::syntax::Use;
use crate::api::Client;
use crate::api::operations::{Diagnose, PlannedCall, Tolerance};
use crate::catalog::literal::Literal;
use crate::config::choices::Severity;
use crate::error::{Error, Kind, Result};

/// The most errors that are shown. Further errors are only counted.
const MAX_SHOWN: usize = 8;

#[derive(Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    excerpt: String,
    /// Whether the script uses a name that is close to an existing one, without testing that the name exists.
    #[serde(skip)]
    pub is_near_miss: bool,
}

/// The calls that the daemon will check.
pub struct Plan<'a> {
    calls: Vec<PlannedCall>,
    /// The file and the byte offset of each call.
    places: Vec<(&'a Source, usize)>,
}

impl<'a> Plan<'a> {
    /// `has_unseen_code` means that code which mcpx cannot read, such as a package, may define more globals.
    pub fn new(files: &[(&'a Source, &[Use])], namespaces: &[String], has_unseen_code: bool) -> Self {
        let all = || files.iter().flat_map(|(source, uses)| uses.iter().map(move |used| (*source, used)));
        let can_define_globals =
            |used: &Use| ["globalThis", "global", "self", "eval"].contains(&used.path[0].as_str());
        let has_unknown_globals = has_unseen_code || all().any(|(_, used)| can_define_globals(used));
        let probed = all()
            .filter(|(_, used)| used.args.is_none())
            .filter_map(|(source, used)| path_below_tools(source, used, namespaces))
            .collect();
        let finder = CallFinder { namespaces, has_unknown_globals, probed };
        let mut plan = Self { calls: Vec::new(), places: Vec::new() };
        for (source, used) in all() {
            for call in finder.calls(source, used) {
                plan.calls.push(call);
                plan.places.push((source, used.offset));
            }
        }
        plan
    }

    /// Lists the tools that the script calls, each as `NAMESPACE.FUNCTION`.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter(|call| call.spelling.is_none()).map(|call| call.tool.as_str())
    }

    /// Drops the calls in imported files. Those may be for servers that this script never uses.
    pub fn only_in(self, script: &Source) -> Self {
        let pairs = self.calls.into_iter().zip(self.places);
        let (calls, places) = pairs.filter(|(_, (source, _))| source.path == script.path).unzip();
        Self { calls, places }
    }

    pub async fn check(self, client: &Client) -> Result<Vec<Diagnostic>> {
        if self.calls.is_empty() {
            return Ok(Vec::new());
        }
        let doubts: Vec<_> = self.calls.iter().map(|call| call.doubt).collect();
        let findings = client.send(&Diagnose { calls: self.calls }).await?;
        let diagnostics = findings.into_iter().filter_map(|finding| {
            let place = self.places.get(finding.call).map(|(source, offset)| source.at(*offset))?;
            Some(Diagnostic {
                is_near_miss: finding.has_suggestion && doubts[finding.call] != Tolerance::Probed,
                ..Diagnostic::new(place, finding.severity, finding.message, finding.hint)
            })
        });
        Ok(diagnostics.collect())
    }
}

/// Decides which tool calls each use of a global makes.
struct CallFinder<'a> {
    namespaces: &'a [String],
    /// Whether the script may have globals that mcpx does not know about.
    has_unknown_globals: bool,
    /// The paths below `tools` that the script reads without calling them. The script may be testing whether
    /// they exist, and may work without them.
    probed: HashSet<&'a [String]>,
}

impl CallFinder<'_> {
    fn calls(&self, source: &Source, used: &Use) -> Vec<PlannedCall> {
        let Some(args) = &used.args else { return Vec::new() };
        let path = path_below_tools(source, used, self.namespaces);
        let spelling = used.path.join(".");
        if let Some(path) = path
            && let Some(tool) = intended_tool(used, path, self.namespaces)
        {
            let is_probed = used.doubt == Tolerance::Probed || self.probed.contains(&path[..1]);
            if is_probed || self.has_unknown_globals {
                return Vec::new();
            }
            return vec![PlannedCall {
                tool,
                args: Literal::default(),
                doubt: used.doubt,
                spelling: Some(spelling),
            }];
        }

        let argument = |index: usize| args.get(index).cloned().unwrap_or_default();
        let mut calls = Vec::new();
        let mut add = |tool, args, doubt: Tolerance| {
            calls.push(PlannedCall { tool, args, doubt: doubt.max(used.doubt), spelling: None });
        };
        match (spelling.as_str(), path) {
            ("call", _) => {
                if let Some(tool) = known_string(&argument(0)) {
                    add(tool, argument(1), Tolerance::None);
                }
            }
            ("batch", _) => {
                let list = argument(0);
                for index in 0..list.value.as_array().map_or(0, Vec::len) {
                    let item = list.part(&index.to_string());
                    if let Some(tool) = known_string(&item.part("tool")) {
                        add(tool, item.part("args"), Tolerance::Harmless);
                    }
                }
            }
            (_, Some(path @ [namespace, function, rest @ ..])) if rest.is_empty() || rest == ["raw"] => {
                add(format!("{namespace}.{function}"), argument(0), self.doubt_about_name(used, path));
            }
            _ => {}
        }
        calls
    }

    /// How likely the script is to be correct if `path`, a namespace and a function, does not exist.
    fn doubt_about_name(&self, used: &Use, path: &[String]) -> Tolerance {
        let namespace = &path[0];
        let is_probed = (0..=2).any(|length| self.probed.contains(&path[..length]));
        let is_unknown_global = used.path[0] != "tools" && !self.namespaces.contains(namespace);
        if is_probed || (is_unknown_global && self.has_unknown_globals) {
            Tolerance::Probed
        } else if is_unknown_global && namespace.starts_with(char::is_uppercase) {
            // The name may be a class that only some runtimes have.
            Tolerance::Conditional
        } else {
            Tolerance::None
        }
    }
}

/// Returns the value if it is a string that is written out in the script.
fn known_string(literal: &Literal) -> Option<String> {
    let text = literal.value.as_str()?;
    literal.unknown.is_empty().then(|| text.to_owned())
}

/// Guesses the tool for a call that has the wrong form, such as `git_log()` or `mcp.git.git_log()`.
fn intended_tool(used: &Use, path: &[String], namespaces: &[String]) -> Option<String> {
    match path {
        // Every object has these.
        [function] if ["hasOwnProperty", "toString", "valueOf"].contains(&function.as_str()) => None,
        [function] if !function.contains('.') => Some(function.clone()),
        [root, .., namespace, function]
            if used.path[0] != "tools" && !namespaces.contains(root) && namespaces.contains(namespace) =>
        {
            Some(format!("{namespace}.{function}"))
        }
        _ => None,
    }
}

/// Returns the path that `used` would have below `tools`, or `None` if it names something built in.
fn path_below_tools<'u>(source: &Source, used: &'u Use, namespaces: &[String]) -> Option<&'u [String]> {
    let (root, members) = used.path.split_first()?;
    let is_built_in = match source.language {
        Language::TypeScript => built_in::is_built_in(root),
        _ => built_in::API.iter().chain(&["on_elicit", "read_resource"]).any(|name| name == root),
    };
    let is_shared = || {
        let is_a_tool = |member: &String| !["apply", "bind", "call", "toString"].contains(&member.as_str());
        namespaces.contains(root) && built_in::can_be_global(root) && members.first().is_some_and(is_a_tool)
    };
    match root.as_str() {
        "tools" => Some(members),
        // These are a recipe's parameters. No namespace starts with `$`.
        _ if root.starts_with('$') => None,
        _ => (!is_built_in || is_shared()).then_some(&used.path),
    }
}

impl Diagnostic {
    pub fn new(place: Place, severity: Severity, message: String, hint: Option<String>) -> Self {
        let file = place.source.name.clone();
        let (line, column) = place.position;
        Self { severity, file, line, column, message, hint, excerpt: place.excerpt(), is_near_miss: false }
    }

    pub fn one_line(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        format!("{}:{}: {}{hint}", self.file, self.line, self.message)
    }

    pub fn text(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        format!("{}{}{hint}", self.message, self.excerpt)
    }
}

/// Fails with one error that lists every diagnostic of at least the `minimum` severity.
pub fn verdict(diagnostics: &[Diagnostic], minimum: Severity) -> Result<()> {
    let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.severity >= minimum).collect();
    if errors.is_empty() {
        return Ok(());
    }
    let mut texts: Vec<_> = errors.iter().take(MAX_SHOWN).map(|error| error.text()).collect();
    if errors.len() > MAX_SHOWN {
        texts.push(format!("and {} more", errors.len() - MAX_SHOWN));
    }
    Err(Error::new(Kind::Script, texts.join("\nerror: ")))
}

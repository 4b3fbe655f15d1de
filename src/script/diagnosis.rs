//! Finds the tool calls among a script's uses of globals, and has the daemon check them.

use serde::Serialize;

use super::built_in;
use super::source::{Language, Place, Source};
use super::syntax::Use;
use crate::api::Client;
use crate::api::operations::{Diagnose, Doubt, Planned};
use crate::catalog::literal::Literal;
use crate::config::choices::Severity;
use crate::error::{Error, Kind, Result};

/// Past this many, a script's errors are only counted.
const SHOWN: usize = 8;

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
    /// Whether a name is close to one that exists, and the script does not look whether it is there.
    #[serde(skip)]
    pub is_near_miss: bool,
}

pub struct Plan<'a> {
    calls: Vec<Planned>,
    places: Vec<(&'a Source, usize)>,
}

impl<'a> Plan<'a> {
    /// `is_open` says that code which cannot be seen may define further globals.
    pub fn new(files: &[(&'a Source, &[Use])], namespaces: &[String], is_open: bool) -> Self {
        let all = || files.iter().flat_map(|(source, uses)| uses.iter().map(move |used| (*source, used)));
        let is_open = is_open
            || all()
                .any(|(_, used)| ["globalThis", "global", "self", "eval"].contains(&used.path[0].as_str()));
        // A namespace that is looked at, and not just called, may be one that the script can do without.
        let mut probes: Vec<_> = all()
            .filter(|(_, used)| used.args.is_none())
            .filter_map(|(source, used)| under_tools(source, used, namespaces))
            .collect();
        probes.sort();
        probes.dedup();
        let mut plan = Self { calls: Vec::new(), places: Vec::new() };
        for (source, used) in all() {
            let Some(args) = &used.args else { continue };
            let argument = |at: usize| args.get(at).cloned().unwrap_or_default();
            let text = |literal: Literal| {
                literal.value.as_str().filter(|_| literal.unknown.is_empty()).map(str::to_owned)
            };
            let spelling = used.path.join(".");
            let path = under_tools(source, used, namespaces);
            if let Some(tool) = path.and_then(|path| meant(used, path, namespaces)) {
                let is_probed = |root: &[String]| probes.binary_search(&root).is_ok();
                if !is_open && used.doubt != Doubt::Probed && !path.is_some_and(|path| is_probed(&path[..1]))
                {
                    let args = Literal::default();
                    let spelling = Some(spelling);
                    plan.calls.push(Planned { tool, args, doubt: used.doubt, spelling });
                    plan.places.push((source, used.offset));
                }
                continue;
            }
            let calls: Vec<_> = match (spelling.as_str(), path) {
                ("call", _) => {
                    text(argument(0)).map(|tool| (tool, argument(1), Doubt::None)).into_iter().collect()
                }
                ("batch", _) => {
                    let list = argument(0);
                    let items =
                        (0..list.value.as_array().map_or(0, Vec::len)).map(|at| list.part(&at.to_string()));
                    items
                        .filter_map(|item| {
                            Some((text(item.part("tool"))?, item.part("args"), Doubt::Harmless))
                        })
                        .collect()
                }
                (_, Some(path @ ([namespace, function] | [namespace, function, _])))
                    if path.get(2).is_none_or(|last| last == "raw") =>
                {
                    let is_unknown_global = used.path[0] != "tools" && !namespaces.contains(namespace);
                    let doubt = match is_unknown_global {
                        _ if [0, 1, 2]
                            .iter()
                            .any(|length| probes.binary_search(&&path[..*length]).is_ok()) =>
                        {
                            Doubt::Probed
                        }
                        true if is_open => Doubt::Probed,
                        // It may be a class that only some runtime has.
                        true if namespace.starts_with(char::is_uppercase) => Doubt::Conditional,
                        _ => Doubt::None,
                    };
                    vec![(format!("{namespace}.{function}"), argument(0), doubt)]
                }
                _ => Vec::new(),
            };
            for (tool, args, doubt) in calls {
                plan.calls.push(Planned { tool, args, doubt: doubt.max(used.doubt), spelling: None });
                plan.places.push((source, used.offset));
            }
        }
        plan
    }

    /// Each `NS.FN` that is called.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter(|call| call.spelling.is_none()).map(|call| call.tool.as_str())
    }

    /// Without the calls of imported files, which may be for servers that the script never uses.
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
        let findings = client.ask(&Diagnose { calls: self.calls }).await?;
        let diagnostics = findings.into_iter().filter_map(|finding| {
            let place = self.places.get(finding.call).map(|(source, offset)| source.at(*offset))?;
            let suggests =
                finding.hint.iter().chain([&finding.message]).any(|text| text.contains("did you mean"));
            Some(Diagnostic {
                is_near_miss: suggests && doubts[finding.call] != Doubt::Probed,
                ..Diagnostic::new(place, finding.severity, finding.message, finding.hint)
            })
        });
        Ok(diagnostics.collect())
    }
}

/// The tool that may be meant by a call that reaches none, such as `git_log()` or `mcp.git.git_log()`.
fn meant(used: &Use, path: &[String], namespaces: &[String]) -> Option<String> {
    match path {
        // Every object has these.
        [function] if ["hasOwnProperty", "toString", "valueOf"].contains(&function.as_str()) => None,
        [function] => Some(function.clone()).filter(|name| !name.contains('.')),
        [root, .., namespace, function]
            if used.path[0] != "tools" && !namespaces.contains(root) && namespaces.contains(namespace) =>
        {
            Some(format!("{namespace}.{function}"))
        }
        _ => None,
    }
}

/// The use as a path below `tools`, unless it is of something built in.
fn under_tools<'u>(source: &Source, used: &'u Use, namespaces: &[String]) -> Option<&'u [String]> {
    let (root, members) = used.path.split_first()?;
    let is_built_in = match source.language {
        Language::TypeScript => built_in::is_built_in(root),
        _ => super::program::API.iter().chain(&["on_elicit", "read_resource"]).any(|name| name == root),
    };
    let is_shared = || {
        let is_a_tool = |member: &String| !["apply", "bind", "call", "toString"].contains(&member.as_str());
        namespaces.contains(root) && built_in::can_be_global(root) && members.first().is_some_and(is_a_tool)
    };
    match root.as_str() {
        "tools" => Some(members),
        // No namespace starts so, and a recipe's parameters do.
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

/// One error for all that are at least this severe, if there is any.
pub fn verdict(diagnostics: &[Diagnostic], least: Severity) -> Result<()> {
    let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.severity >= least).collect();
    let mut texts: Vec<_> = errors.iter().take(SHOWN).map(|error| error.text()).collect();
    texts.extend(errors.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1)));
    if errors.is_empty() { Ok(()) } else { Err(Error::new(Kind::Script, texts.join("\nerror: "))) }
}

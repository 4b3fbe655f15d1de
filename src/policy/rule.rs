//! One rule of a policy: how it is written, and what it selects.

use std::path::PathBuf;

use serde_json::Value;

use super::values::{Globs, Places, any_value};
use crate::catalog::Tool;
use crate::catalog::marks::Marks;
use crate::config::Patterns;
use crate::config::document::Node;
use crate::error::{Error, Kind, Result};

const SELECTOR_KEYS: [&str; 4] = ["tools", "resources", "when", "args"];
const RULE_KEYS: [&str; 6] = ["action", "tools", "resources", "when", "args", "except"];

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Deny,
    Ask,
}

pub struct Rule {
    pub action: Action,
    /// Such as "rule 2 at PATH:LINE".
    pub place: String,
    /// The rule as it is written, as JSON.
    pub text: String,
    pub selector: Selector,
    pub exceptions: Vec<Selector>,
}

/// Conditions that must all hold. Without `tools` and `resources`, it selects every tool.
#[derive(Default)]
pub struct Selector {
    pub tools: Option<ToolNames>,
    pub resources: Option<Globs>,
    pub hint: Option<Hint>,
    /// By the name of an argument.
    pub args: Vec<(String, Globs)>,
}

pub struct ToolNames {
    /// The patterns without a dot, for a tool of any server.
    bare: Patterns,
    /// The patterns for `NS.TOOL`.
    dotted: Patterns,
}

#[derive(Clone, Copy)]
pub enum Hint {
    Destructive,
    NotReadOnly,
    ReadOnly,
}

impl Hint {
    fn fits(self, marks: Marks) -> bool {
        match self {
            Self::Destructive => marks.may_be_destructive,
            Self::NotReadOnly => !marks.is_read_only,
            Self::ReadOnly => marks.is_read_only,
        }
    }
}

impl Rule {
    /// `number` counts from 1.
    pub(super) fn read(node: &Node, number: usize, places: &Places) -> Result<Self> {
        let members = node.known_members(&RULE_KEYS)?;
        let find = |key| members.iter().find(|member| member.key == key);
        let action = match find("action").map(Node::string).transpose()?.as_deref() {
            Some("deny") => Action::Deny,
            Some("ask") => Action::Ask,
            _ => {
                return Err(node
                    .error("a rule needs \"action\": \"deny\" or \"ask\"")
                    .hint("to allow something, add it to a rule's \"except\""));
            }
        };
        let mut exceptions = Vec::new();
        for exception in find("except").map(one_or_more).transpose()?.unwrap_or_default() {
            let members = exception.known_members(&SELECTOR_KEYS)?;
            exceptions.push(Selector::read(&exception, &members, places, Globs::strict)?);
        }
        let selector = Selector::read(node, &members, places, Globs::loose)?;
        let place = format!("rule {number} at {}", node.location());
        Ok(Self { action, place, text: node.json().to_string(), selector, exceptions })
    }

    pub fn refusal(&self, subject: &str) -> Error {
        Error::new(Kind::Denied, format!("{subject} is denied by {}", self.place))
            .hint("nothing was sent; this is the user's own rule, so ask them, and do not work around it")
    }
}

fn one_or_more<'a>(node: &Node<'a>) -> Result<Vec<Node<'a>>> {
    if node.is_list() { node.elements() } else { Ok(vec![node.clone()]) }
}

fn patterns(node: &Node) -> Result<Vec<String>> {
    let written: Vec<_> = one_or_more(node)?.iter().map(Node::text).collect::<Result<_>>()?;
    if written.is_empty() {
        return Err(node.error("is empty, and would match nothing").hint("for everything, write \"*\""));
    }
    Ok(written)
}

impl Selector {
    fn read(
        node: &Node,
        members: &[Node],
        places: &Places,
        globs: fn(&[String], &Places) -> Result<Globs, String>,
    ) -> Result<Self> {
        let read_globs = |node: &Node| globs(&patterns(node)?, places).map_err(|cause| node.error(cause));
        let mut selector = Self::default();
        for member in members {
            match member.key {
                "tools" => {
                    selector.tools =
                        Some(ToolNames::new(patterns(member)?).map_err(|cause| member.error(cause))?)
                }
                "resources" => selector.resources = Some(read_globs(member)?),
                "when" => {
                    selector.hint = Some(match member.string()?.as_str() {
                        "destructive" => Hint::Destructive,
                        "not-read-only" => Hint::NotReadOnly,
                        "read-only" => Hint::ReadOnly,
                        _ => return Err(member.error("expected destructive, not-read-only or read-only")),
                    })
                }
                "args" => {
                    for argument in member.members()? {
                        selector.args.push((argument.key.to_owned(), read_globs(&argument)?));
                    }
                }
                _ => {}
            }
        }
        let has_condition = selector.hint.is_some() || !selector.args.is_empty();
        match (&selector.tools, &selector.resources) {
            (None, None) if !has_condition => Err(node.error("needs tools, resources, when or args")),
            (_, Some(_)) if has_condition => {
                Err(node.error("when and args are for tools, and not for resources").hint("write two rules"))
            }
            _ => Ok(selector),
        }
    }

    /// Whether it selects the tool of the server that has these names, if the arguments match too.
    pub fn selects(&self, namespaces: &[String], tool: &Tool) -> bool {
        self.selects_as(namespaces, tool, &tool.names())
    }

    /// Like `selects`, for a tool that has these names.
    pub fn selects_as(&self, namespaces: &[String], tool: &Tool, names: &[impl AsRef<str>]) -> bool {
        let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
        self.hint.is_none_or(|hint| hint.fits(tool.marks)) && self.names_tool(namespaces, &names)
    }

    pub(super) fn names_tool(&self, namespaces: &[String], names: &[&str]) -> bool {
        match &self.tools {
            Some(tools) => tools.matches(namespaces, names),
            None => self.resources.is_none(),
        }
    }

    /// For a rule: each argument has a value that may match.
    pub(super) fn may_match(&self, args: &Value, dirs: &[PathBuf]) -> bool {
        self.args
            .iter()
            .all(|(name, globs)| any_value(args, name, &|value| globs.may_match(&[], value, dirs)))
    }

    /// For an exception: each argument is there, and all its values surely match.
    pub(super) fn surely_matches(&self, args: &Value) -> bool {
        self.args.iter().all(|(name, globs)| {
            any_value(args, name, &|_| true)
                && !any_value(args, name, &|value| !globs.surely_matches(&[], value))
        })
    }

    pub(super) fn may_match_resource(&self, namespaces: &[String], uri: &str) -> bool {
        self.resources.as_ref().is_some_and(|globs| globs.may_match(namespaces, uri, &[]))
    }

    pub(super) fn surely_matches_resource(&self, namespaces: &[String], uri: &str) -> bool {
        self.resources.as_ref().is_some_and(|globs| globs.surely_matches(namespaces, uri))
    }
}

impl ToolNames {
    pub fn new(written: Vec<String>) -> Result<Self, String> {
        let (dotted, bare) = written.into_iter().partition(|pattern| pattern.contains('.'));
        Ok(Self { bare: Patterns::new(bare)?.compiled(), dotted: Patterns::new(dotted)?.compiled() })
    }

    pub fn written(&self) -> impl Iterator<Item = &String> {
        self.dotted.written().iter().chain(self.bare.written())
    }

    pub fn matches(&self, namespaces: &[String], names: &[&str]) -> bool {
        names.iter().any(|name| self.bare.matches(name) || self.dotted.matches_within(namespaces, name))
    }
}

//! The rules that say which calls are denied, and which need a person's approval. Only `files.rs` does I/O.
//!
//! Invariants:
//! - Rules add up. No rule, file, variable or flag can allow what another rule denies.
//! - A policy that cannot be read denies every call.
//! - Doubt counts against a call: a rule matches loosely, and an exception matches strictly.

mod files;
mod rule;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use self::files::{MAX_RULES_IN_FILE, PolicyFile};
pub use self::rule::{Action, Rule, Selector, ToolNames};
use self::values::{Globs, any_value};
use crate::catalog::marks::Marks;
use crate::catalog::{Override, Tool};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

/// All the rules that apply to one caller.
#[derive(Default)]
pub struct Policy {
    pub rules: Vec<Rule>,
    /// Why a file's rules could not be read.
    pub fault: Option<Error>,
    /// The globs of all rules, by the name of their argument. One look at these clears most calls.
    merged_arguments: Option<Vec<(String, Globs)>>,
}

/// The policy, as it applies to one server.
pub struct ServerPolicy {
    policy: Arc<Policy>,
    /// The names of the server, and those of each further server that it stands for, as an alias does.
    identities: Vec<Vec<String>>,
    /// The directories from which the server may resolve a relative path.
    dirs: Vec<PathBuf>,
    /// A rule may use the names that these give. An exception may not.
    overrides: Vec<Override>,
    /// For each tool, by its name and its hints, the rules that select it.
    selected: Mutex<HashMap<String, (Marks, Arc<ToolRules>)>>,
}

/// The rules that select one tool.
#[derive(Default)]
pub struct ToolRules {
    candidates: Vec<Candidate>,
    /// A rule that denies it whatever its arguments are.
    denying_rule: Option<usize>,
}

/// A rule whose outcome now depends only on a call's arguments. The numbers are indices.
struct Candidate {
    rule: usize,
    exceptions: Vec<usize>,
}

/// The outcome for a request that is not denied.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Where each rule is that asks for a person's approval.
    pub asking_rules: Vec<String>,
    /// What those rules say.
    pub asking_texts: Vec<String>,
}

impl Policy {
    fn merge_argument_globs(&mut self) {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (name, globs) in self.rules.iter().flat_map(|rule| &rule.selector.args) {
            by_name.entry(name.clone()).or_default().push(globs);
        }
        self.merged_arguments =
            by_name.into_iter().map(|(name, parts)| Some((name, Globs::union(&parts)?))).collect();
    }

    /// If this is false, no rule that has `args` matches.
    fn arguments_may_match(&self, args: &Value, dirs: &[PathBuf]) -> bool {
        let Some(merged) = &self.merged_arguments else { return true };
        merged.iter().any(|(name, globs)| any_value(args, name, &|value| globs.may_match(&[], value, dirs)))
    }
}

impl ServerPolicy {
    pub fn new(
        policy: &Arc<Policy>,
        identities: Vec<Vec<String>>,
        dirs: Vec<PathBuf>,
        overrides: Vec<Override>,
    ) -> Self {
        Self { policy: policy.clone(), identities, dirs, overrides, selected: Mutex::default() }
    }

    /// Fails if the policy is broken.
    pub fn check_readable(&self) -> Result<()> {
        match &self.policy.fault {
            Some(fault) => Err(Error { kind: Kind::Denied, ..fault.clone() }
                .about("every call is denied until the policy is mended")
                .or_hint("correct that line")),
            None => Ok(()),
        }
    }

    /// The rule that denies every call of this tool.
    pub fn rule_against(&self, tool: &Tool) -> Option<&Rule> {
        Some(&self.policy.rules[self.rules_for(tool).denying_rule?])
    }

    /// The same for a tool of which only this name is known. Its hints or its other names might match an exception.
    pub fn rule_against_name(&self, name: &str) -> Option<&Rule> {
        if lock(&self.selected).get(name).is_some_and(|(_, rules)| rules.denying_rule.is_none()) {
            return None;
        }
        self.policy.rules.iter().find(|rule| {
            rule.action == Action::Deny
                && rule.exceptions.is_empty()
                && rule.selector.args.is_empty()
                && rule.selector.hint.is_none()
                && self.identities.iter().any(|namespaces| rule.selector.names_tool(namespaces, &[name]))
        })
    }

    pub fn rules_for(&self, tool: &Tool) -> Arc<ToolRules> {
        let tool = tool.real();
        if let Some((_, rules)) =
            lock(&self.selected).get(&tool.name).filter(|(marks, _)| *marks == tool.marks)
        {
            return rules.clone();
        }
        let rules = Arc::new(self.select(tool));
        lock(&self.selected).insert(tool.name.clone(), (tool.marks, rules.clone()));
        rules
    }

    fn select(&self, tool: &Tool) -> ToolRules {
        let mut selected = ToolRules::default();
        let names = tool.names_under(&self.overrides);
        for (index, rule) in self.policy.rules.iter().enumerate() {
            let is_selected = |namespaces: &&Vec<String>| rule.selector.selects_as(namespaces, tool, &names);
            for namespaces in self.identities.iter().filter(is_selected) {
                let exceptions =
                    (0..rule.exceptions.len()).filter(|at| rule.exceptions[*at].selects(namespaces, tool));
                let exceptions: Vec<_> = exceptions.collect();
                if exceptions.iter().any(|at| rule.exceptions[*at].args.is_empty()) {
                    continue;
                }
                if rule.action == Action::Deny && rule.selector.args.is_empty() && exceptions.is_empty() {
                    selected.denying_rule.get_or_insert(index);
                }
                selected.candidates.push(Candidate { rule: index, exceptions });
            }
        }
        selected
    }

    /// `call` names the call in the error.
    pub fn judge_call(&self, call: &str, rules: &ToolRules, args: &Value) -> Result<Verdict> {
        let arguments_may_match = self.policy.arguments_may_match(args, &self.dirs);
        let applying = rules.candidates.iter().filter_map(|Candidate { rule, exceptions }| {
            let rule = &self.policy.rules[*rule];
            if !arguments_may_match && !rule.selector.args.is_empty() {
                return None;
            }
            let is_excepted = || exceptions.iter().any(|at| rule.exceptions[*at].surely_matches(args));
            (rule.selector.may_match(args, &self.dirs) && !is_excepted()).then_some(rule)
        });
        verdict(call, applying)
    }

    pub fn judge_resource(&self, uri: &str) -> Result<Verdict> {
        let applies = |rule: &&Rule| {
            self.identities.iter().any(|namespaces| {
                rule.selector.may_match_resource(namespaces, uri)
                    && !rule
                        .exceptions
                        .iter()
                        .any(|exception| exception.surely_matches_resource(namespaces, uri))
            })
        };
        verdict("this resource", self.policy.rules.iter().filter(applies))
    }
}

impl ToolRules {
    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }
}

fn verdict<'a>(subject: &str, applying: impl Iterator<Item = &'a Rule>) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    for rule in applying {
        if rule.action == Action::Deny {
            return Err(rule.refusal(subject));
        }
        verdict.asking_rules.push(rule.place.clone());
        verdict.asking_texts.push(rule.text.clone());
    }
    verdict.asking_rules.dedup();
    Ok(verdict)
}

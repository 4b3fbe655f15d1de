//! Finds the patterns in rules and in lists of tools that match nothing. Such a pattern protects no one.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{RequestContext, Run};
use crate::api::operations::{CheckPolicy, PolicyReport};
use crate::blocking;
use crate::catalog::{Catalog, Tool};
use crate::config::Patterns;
use crate::config::settings::{CONFIRM, EXCLUDE_TOOLS};
use crate::error::Result;
use crate::policy::{Selector, ToolNames};
use crate::resolve::{Server, Servers, ToolList};

/// A server, with its catalog if it has been listed.
type Known<'a> = (&'a Server, Option<&'a Catalog>);

impl Run for CheckPolicy {
    async fn run(self, ctx: &RequestContext) -> Result<PolicyReport> {
        let servers = ctx.servers_without_warnings().await?;
        let mut catalogs = Vec::new();
        for server in servers.enabled() {
            catalogs.push(ctx.stored(server).await);
        }
        Ok(blocking::run(move || report(&servers, &catalogs)).await)
    }
}

fn report(servers: &Servers, catalogs: &[Option<Arc<Catalog>>]) -> PolicyReport {
    let known: Vec<Known> = servers.enabled().zip(catalogs.iter().map(Option::as_deref)).collect();
    let mut unmatched = unmatched_in_lists(&known);
    unmatched.extend(unmatched_in_plugins(servers, &known));
    for rule in &servers.policy.rules {
        for selector in [&rule.selector].into_iter().chain(&rule.exceptions) {
            let causes = unmatched_in_selector(selector, &rule.selector, &known);
            unmatched.extend(causes.iter().map(|cause| format!("{}: {cause}", rule.place)));
        }
    }
    let has_patterns =
        !servers.policy.rules.is_empty() || servers.enabled().any(|server| server.tool_lists().count() > 0);
    let unlisted = known.iter().filter(|(_, catalog)| has_patterns && catalog.is_none());
    PolicyReport {
        rules: servers.policy.rules.len(),
        fault: servers.policy.fault.clone(),
        unmatched,
        unlisted: unlisted.map(|(server, _)| server.label.clone()).collect(),
    }
}

/// Whether the pattern matches one of the server's tools or, if those are unknown, may do so.
fn may_match(pattern: &str, (server, catalog): Known, matches: impl Fn(&Tool) -> bool) -> bool {
    match (catalog, pattern.split_once('.')) {
        (Some(catalog), _) => catalog.tools.iter().map(Tool::real).any(matches),
        (None, Some((namespace, _))) => Patterns::new(vec![namespace.into()])
            .is_ok_and(|glob| server.names.iter().any(|name| glob.matches(name))),
        (None, None) => true,
    }
}

/// A list in `pool` is meant for all servers, so a pattern is reported only if it matches on none that has it.
fn unmatched_in_lists(known: &[Known]) -> Vec<String> {
    let mut is_matched = IndexMap::<_, bool>::new();
    for &(server, catalog) in known {
        for (option, list) in server.tool_lists() {
            let restricts = [EXCLUDE_TOOLS.0.name(), CONFIRM.0.name()].contains(&option);
            for pattern in list.patterns.written() {
                let alone = list_of(pattern);
                let has = |tool: &Tool| {
                    if restricts {
                        server.is_under_any_name_in(&alone, tool)
                    } else {
                        alone.has(&server.names, tool)
                    }
                };
                *is_matched.entry((option, pattern)).or_default() |=
                    may_match(pattern, (server, catalog), has);
            }
        }
    }
    is_matched.retain(|_, is_matched| !*is_matched);
    is_matched.keys().map(|(option, pattern)| format!("{option}: {pattern:?} matches no tool")).collect()
}

fn list_of(pattern: &str) -> ToolList {
    ToolList::new(Patterns::new(vec![pattern.into()]).expect("it is from a valid list"))
}

fn unmatched_in_plugins(servers: &Servers, known: &[Known]) -> Vec<String> {
    let mut causes = Vec::new();
    for (plugin, hooks) in servers.with_hooks() {
        for pattern in hooks.tools.patterns.written().iter().filter(|pattern| *pattern != "*") {
            let alone = list_of(pattern);
            let mut candidates =
                known.iter().filter(|(server, catalog)| !server.is_plugin || catalog.is_some());
            let matches_on = |&(server, catalog): &Known| {
                may_match(pattern, (server, catalog), |tool| server.is_under_any_name_in(&alone, tool))
            };
            if !candidates.any(matches_on) {
                causes.push(format!("plugins.{}.tools: {pattern:?} matches no tool", plugin.name));
            }
        }
    }
    causes
}

/// `rule` is the selector itself, or that of the rule to which it is an exception.
fn unmatched_in_selector(selector: &Selector, rule: &Selector, known: &[Known]) -> Vec<String> {
    let mut causes = Vec::new();
    for pattern in selector.tools.iter().flat_map(ToolNames::written) {
        let alone = ToolNames::new(vec![pattern.clone()]).expect("it is from a valid list");
        let matches_on = |&(server, catalog): &Known| {
            may_match(pattern, (server, catalog), |tool| {
                let names = names_for(selector, rule, server, tool);
                alone.matches(&server.names, &Vec::from_iter(names.iter().map(String::as_str)))
            })
        };
        if !known.iter().any(matches_on) {
            causes.push(format!("{pattern:?} matches no tool"));
        }
    }
    if !causes.is_empty() || known.iter().any(|(_, catalog)| catalog.is_none()) {
        return causes;
    }
    let tools = known.iter().flat_map(|(server, catalog)| {
        let tools = catalog.iter().flat_map(|catalog| &catalog.tools).map(Tool::real);
        tools.filter(|tool| {
            let selects =
                |one: &Selector| one.selects_as(&server.names, tool, &names_for(one, rule, server, tool));
            selects(selector) && selects(rule)
        })
    });
    let schemas: Vec<_> =
        tools.map(|tool| tool.as_listed()["inputSchema"].to_string().to_lowercase()).collect();
    if schemas.is_empty() && selector.resources.is_none() {
        return vec!["no tool meets all its conditions".into()];
    }
    for (name, _) in selector.args.iter().filter(|(name, _)| name != "*") {
        let key = format!("\"{}\":", name.rsplit('.').next().unwrap_or_default().to_lowercase());
        if !schemas.iter().any(|schema| schema.contains(&key)) {
            causes.push(format!("none of its tools has the argument {name:?}"));
        }
    }
    causes
}

/// A rule may use a name that an override gives, and an exception may not.
fn names_for(selector: &Selector, rule: &Selector, server: &Server, tool: &Tool) -> Vec<String> {
    if std::ptr::eq(selector, rule) { server.names_of(tool) } else { tool.names_under(&[]) }
}

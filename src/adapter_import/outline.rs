//! Tells which subcommands each statement of a zsh or bash completion is about, from the function
//! and the `case` arms around it.

use std::rc::Rc;

use super::model::{Route, is_subcommand, under};
use super::shell::{Dialect, Word, statements};

const MAX_DEPTH: usize = 16;

pub struct Place<'a> {
    /// None in a helper, or in the part for another program.
    pub routes: &'a [Route],
    /// For the first statement of an arm: what its `case` is on, and its patterns.
    pub arm: Option<(&'a str, &'a [String])>,
}

struct Case {
    subject: String,
    /// Of the arm that is open.
    routes: Option<Rc<[Route]>>,
}

pub fn walk(script: &str, program: &str, mut visit: impl FnMut(&Place, &[Word])) {
    let mut function = Rc::from([Route::new()]);
    let mut cases = Vec::<Case>::new();
    let lines: Vec<_> = script.lines().collect();
    for statement in statements(script, Dialect::Bourne) {
        let mut words = &statement[..];
        let around = |cases: &[Case], function: &Rc<[Route]>| {
            cases.iter().rev().find_map(|case| case.routes.clone()).unwrap_or_else(|| function.clone())
        };
        let outer = around(&cases, &function);
        let mut arm = None;
        if let Some(case) = cases.last_mut().filter(|case| case.routes.is_none())
            && let Some(end) = words.iter().position(|word| word.text.ends_with(')'))
        {
            let label: String = words[..=end].iter().map(|word| word.text.replace(['"', '\''], "")).collect();
            let label = label.strip_prefix('(').unwrap_or(&label);
            let patterns: Vec<_> =
                label.trim_end_matches(')').split('|').take(256).map(str::to_owned).collect();
            case.routes = Some(select(&case.subject, &patterns, program, &outer).into());
            (arm, words) = (Some((case.subject.clone(), patterns)), &words[end + 1..]);
        }
        match words.iter().take(3).map(|word| word.text.as_str()).collect::<Vec<_>>()[..] {
            ["case", subject, ..] if cases.len() < MAX_DEPTH => {
                cases.push(Case { subject: subject.to_lowercase(), routes: None })
            }
            ["esac", ..] => drop(cases.pop()),
            [";;"] => cases.last_mut().into_iter().for_each(|case| case.routes = None),
            ["function", name, ..] | [name, "()", ..] => {
                (function, cases) = (owner(name, program).into(), Vec::new())
            }
            [name, ..] if name.ends_with("()") => {
                (function, cases) = (owner(name, program).into(), Vec::new())
            }
            // An indented one may close any block.
            ["}"] if lines.get(words[0].line - 1) == Some(&"}") => function = Rc::from([Route::new()]),
            _ => {}
        }
        let arm = arm.as_ref().map(|(subject, patterns)| (subject.as_str(), &patterns[..]));
        visit(&Place { routes: &around(&cases, &function), arm }, words);
    }
}

/// `_git` is about the program, and `_git-log` or `_git_log` about a subcommand.
fn owner(function: &str, program: &str) -> Vec<Route> {
    let name = function.trim_end_matches("()").trim_start_matches("_comp_cmd");
    let name = name.strip_prefix('_').unwrap_or(name);
    let rest = name.strip_prefix(program).or_else(|| name.strip_prefix(&program.replace('-', "_")));
    let is_helper = |word: &str| {
        ["arg", "opt", "comp", "command", "cmd", "flag", "common", "_"].iter().any(|part| word.contains(part))
    };
    match rest.map(|rest| (rest, rest.strip_prefix(['-', '_']))) {
        Some(("" | "_main", _)) => vec![Route::new()],
        Some((_, Some(word))) if is_subcommand(word) && !is_helper(word) => vec![vec![word.to_owned()]],
        _ => Vec::new(),
    }
}

fn select(subject: &str, patterns: &[String], program: &str, outer: &[Route]) -> Vec<Route> {
    let is_on = |parts: &[&str]| parts.iter().any(|part| subject.contains(part));
    let is_ours = patterns.iter().any(|pattern| pattern == program || pattern == "*");
    // clap's bash scripts name a subcommand `PROGRAM__WORD__WORD`.
    let generated = patterns.first().and_then(|first| first.strip_prefix(&format!("{program}__")));
    match generated {
        Some(words) => vec![words.replace("subcmd__", "").split("__").map(str::to_owned).collect()],
        None if is_ours => outer.to_vec(),
        None if is_on(&["service"]) => Vec::new(),
        None if is_on(&["words[", "line[", "cmd", "command", "verb"]) && !is_on(&["current", "cword"]) => {
            under(outer, &patterns.iter().filter(|word| is_subcommand(word)).cloned().collect::<Vec<_>>())
        }
        None => outer.to_vec(),
    }
}

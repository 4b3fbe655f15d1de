//! Finds the subcommands to which each statement of a zsh or bash completion applies, from the function and
//! the `case` arms around the statement.

use std::rc::Rc;

use super::model::{CommandPath, append_words, is_subcommand};
use super::shell::{Dialect, Word, statements};

const MAX_DEPTH: usize = 16;

pub struct Place<'a> {
    /// The subcommands. The list is empty in a helper function, and in code for another program.
    pub command_paths: &'a [CommandPath],
    /// For the first statement of a `case` arm: the word that the `case` tests, and the arm's patterns.
    pub arm: Option<(&'a str, &'a [String])>,
}

struct Case {
    subject: String,
    /// The subcommands of the current arm, or `None` between arms.
    command_paths: Option<Rc<[CommandPath]>>,
}

/// Calls `visit` for each statement.
pub fn walk(script: &str, program: &str, mut visit: impl FnMut(&Place, &[Word])) {
    let mut function = Rc::from([CommandPath::new()]);
    let mut cases = Vec::<Case>::new();
    let lines: Vec<_> = script.lines().collect();
    for statement in statements(script, Dialect::Bourne) {
        let mut words = &statement[..];
        let current_paths = |cases: &[Case], function: &Rc<[CommandPath]>| {
            cases.iter().rev().find_map(|case| case.command_paths.clone()).unwrap_or_else(|| function.clone())
        };
        let outer = current_paths(&cases, &function);
        let mut arm = None;
        if let Some(case) = cases.last_mut().filter(|case| case.command_paths.is_none())
            && let Some(end) = words.iter().position(|word| word.text.ends_with(')'))
        {
            let label: String = words[..=end].iter().map(|word| word.text.replace(['"', '\''], "")).collect();
            let label = label.strip_prefix('(').unwrap_or(&label);
            let patterns: Vec<_> =
                label.trim_end_matches(')').split('|').take(256).map(str::to_owned).collect();
            case.command_paths = Some(paths_of_arm(&case.subject, &patterns, program, &outer).into());
            arm = Some((case.subject.clone(), patterns));
            words = &words[end + 1..];
        }
        match words.iter().take(3).map(|word| word.text.as_str()).collect::<Vec<_>>()[..] {
            ["case", subject, ..] if cases.len() < MAX_DEPTH => {
                cases.push(Case { subject: subject.to_lowercase(), command_paths: None })
            }
            ["esac", ..] => {
                cases.pop();
            }
            [";;"] => {
                if let Some(case) = cases.last_mut() {
                    case.command_paths = None;
                }
            }
            ["function", name, ..] | [name, "()", ..] => {
                function = paths_of_function(name, program).into();
                cases.clear();
            }
            [name, ..] if name.ends_with("()") => {
                function = paths_of_function(name, program).into();
                cases.clear();
            }
            // Only a brace in the first column ends the function. An indented brace may close any block.
            ["}"] if lines.get(words[0].line - 1) == Some(&"}") => function = Rc::from([CommandPath::new()]),
            _ => {}
        }
        let arm = arm.as_ref().map(|(subject, patterns)| (subject.as_str(), &patterns[..]));
        visit(&Place { command_paths: &current_paths(&cases, &function), arm }, words);
    }
}

/// Guesses a function's subcommand from its name. `_git` is for the program, and `_git-log` or `_git_log` is
/// for `log`.
fn paths_of_function(function: &str, program: &str) -> Vec<CommandPath> {
    let name = function.trim_end_matches("()").trim_start_matches("_comp_cmd");
    let name = name.strip_prefix('_').unwrap_or(name);
    let rest = name.strip_prefix(program).or_else(|| name.strip_prefix(&program.replace('-', "_")));
    let is_helper = |word: &str| {
        ["arg", "opt", "comp", "command", "cmd", "flag", "common", "_"].iter().any(|part| word.contains(part))
    };
    match rest.map(|rest| (rest, rest.strip_prefix(['-', '_']))) {
        Some(("" | "_main", _)) => vec![CommandPath::new()],
        Some((_, Some(word))) if is_subcommand(word) && !is_helper(word) => vec![vec![word.to_owned()]],
        _ => Vec::new(),
    }
}

fn paths_of_arm(
    subject: &str,
    patterns: &[String],
    program: &str,
    outer: &[CommandPath],
) -> Vec<CommandPath> {
    let subject_contains = |parts: &[&str]| parts.iter().any(|part| subject.contains(part));
    let is_ours = patterns.iter().any(|pattern| pattern == program || pattern == "*");
    // clap's bash scripts name a subcommand `PROGRAM__WORD__WORD`.
    let generated = patterns.first().and_then(|first| first.strip_prefix(&format!("{program}__")));
    match generated {
        Some(words) => vec![words.replace("subcmd__", "").split("__").map(str::to_owned).collect()],
        None if is_ours => outer.to_vec(),
        None if subject_contains(&["service"]) => Vec::new(),
        None if subject_contains(&["words[", "line[", "cmd", "command", "verb"])
            && !subject_contains(&["current", "cword"]) =>
        {
            append_words(
                outer,
                &patterns.iter().filter(|word| is_subcommand(word)).cloned().collect::<Vec<_>>(),
            )
        }
        None => outer.to_vec(),
    }
}

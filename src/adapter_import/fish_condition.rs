//! Finds the subcommands that a `complete --condition` tests for.
//!
//! Each completion file defines its own functions for such tests, so this guesses from the functions' names.

use super::model::is_subcommand;
use super::shell::{Dialect, Expander, UNKNOWN, statements};

#[derive(Default)]
pub struct Condition {
    /// The subcommands that must already be typed. Each step lists the words that are accepted at that level.
    pub steps: Vec<Vec<String>>,
    /// Whether the condition is true where a subcommand is expected next.
    pub awaits_subcommand: bool,
    /// Whether a part of the condition was not understood.
    pub has_unknown_part: bool,
}

/// Parts of the names of functions that test whether a subcommand is still missing.
const MISSING_SUBCOMMAND_TESTS: [&str; 12] = [
    "needs_", "need_", "no_sub", "no_com", "no_arg", "use_sub", "not_using", "using_no", "is_first",
    "first_arg", "nth_token", "token_n",
];
/// Parts of the names of functions that test for a particular subcommand.
const SUBCOMMAND_TESTS: [&str; 5] = ["command", "cmd", "using", "_is", "contains_seq"];
/// Parts of the names of functions that test for options.
const OPTION_TESTS: [&str; 4] = ["_opt", "argument", "switch", "prev_arg"];

impl Condition {
    pub fn add(&mut self, text: &str, program: &str, expander: &Expander) {
        let mut is_alternative = false;
        for clause in statements(text, Dialect::Fish).iter().take(32) {
            let words = clause.iter().take(512).flat_map(|word| expander.expand(&word.text));
            let words: Vec<_> = words.take(512).collect();
            let keywords = words
                .iter()
                .take_while(|word| ["and", "or", "||", "not", "!", "begin", "end"].contains(&word.as_str()));
            let (keywords, rest) = words.split_at(keywords.count());
            let has = |some: [&str; 2]| keywords.iter().any(|word| some.contains(&word.as_str()));
            is_alternative |= has(["or", "||"]);
            let Some((function, arguments)) = rest.split_first() else { continue };
            let name_contains = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
            let named: Vec<_> =
                arguments.iter().filter(|word| is_subcommand(word) && *word != program).cloned().collect();
            let selects = (name_contains(&SUBCOMMAND_TESTS) && !name_contains(&MISSING_SUBCOMMAND_TESTS))
                || (function == "contains" && arguments.last().is_some_and(|last| last.contains(UNKNOWN)));
            if has(["not", "!"]) {
                self.awaits_subcommand |= selects && arguments.iter().all(|word| !word.starts_with('-'));
            } else if selects && !named.is_empty() {
                match self.steps.last_mut().filter(|_| is_alternative) {
                    Some(step) => step.extend(named),
                    None => self.steps.push(named),
                }
            } else if name_contains(&MISSING_SUBCOMMAND_TESTS) {
                self.awaits_subcommand |= arguments.iter().all(|word| word == "1" || is_subcommand(word));
            } else if function == "test"
                && (text.contains("count (commandline") || text.contains("number_of_cmd_args"))
            {
                self.awaits_subcommand |=
                    ["-eq 1", "= 1", "-lt 2", "-le 1"].iter().any(|end| arguments.join(" ").ends_with(end));
            } else if selects && arguments.iter().all(|word| word == program) {
                self.awaits_subcommand = true;
            } else {
                self.has_unknown_part |= !name_contains(&OPTION_TESTS);
            }
            is_alternative = false;
        }
    }
}

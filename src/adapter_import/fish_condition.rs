//! Tells from a `complete --condition` which subcommands it is about. Each file has functions of
//! its own for that, so their names are what there is to go by.

use super::model::is_subcommand;
use super::shell::{Dialect, Expander, UNKNOWN, statements};

#[derive(Default)]
pub struct Condition {
    /// For each subcommand that must have been typed, the words that it may be.
    pub steps: Vec<Vec<String>>,
    /// Whether it holds where a subcommand is due.
    pub awaits_subcommand: bool,
    /// Whether a part of it is not understood.
    pub is_obscure: bool,
}

const AWAITING: [&str; 12] = [
    "needs_", "need_", "no_sub", "no_com", "no_arg", "use_sub", "not_using", "using_no", "is_first",
    "first_arg", "nth_token", "token_n",
];
const SELECTING: [&str; 5] = ["command", "cmd", "using", "_is", "contains_seq"];
const ABOUT_OPTIONS: [&str; 4] = ["_opt", "argument", "switch", "prev_arg"];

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
            let is_like = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
            let named: Vec<_> =
                arguments.iter().filter(|word| is_subcommand(word) && *word != program).cloned().collect();
            let selects = (is_like(&SELECTING) && !is_like(&AWAITING))
                || (function == "contains" && arguments.last().is_some_and(|last| last.contains(UNKNOWN)));
            if has(["not", "!"]) {
                self.awaits_subcommand |= selects && arguments.iter().all(|word| !word.starts_with('-'));
            } else if selects && !named.is_empty() {
                match self.steps.last_mut().filter(|_| is_alternative) {
                    Some(step) => step.extend(named),
                    None => self.steps.push(named),
                }
            } else if is_like(&AWAITING) {
                self.awaits_subcommand |= arguments.iter().all(|word| word == "1" || is_subcommand(word));
            } else if function == "test"
                && (text.contains("count (commandline") || text.contains("number_of_cmd_args"))
            {
                self.awaits_subcommand |=
                    ["-eq 1", "= 1", "-lt 2", "-le 1"].iter().any(|end| arguments.join(" ").ends_with(end));
            } else if selects && arguments.iter().all(|word| word == program) {
                self.awaits_subcommand = true;
            } else {
                self.is_obscure |= !is_like(&ABOUT_OPTIONS);
            }
            is_alternative = false;
        }
    }
}

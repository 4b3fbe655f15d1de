//! Lists the `complete` commands of a fish script, without running it.
//!
//! Variables, loops and function calls are simulated. Every branch of an `if` or a `switch` is taken.

use std::collections::HashMap;
use std::rc::Rc;

use super::shell::{Dialect, Expander, Statement, UNKNOWN, Word, statements};

const MAX_DEPTH: usize = 12;

/// Reads a file from fish's directories, such as `functions/NAME.fish`.
pub type Library<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Script<'a> {
    /// The arguments of each `complete`, with the line in the main file that caused it.
    pub completes: Vec<(usize, Vec<String>)>,
    /// The lines whose effect cannot be known without running them.
    pub unknown_lines: Vec<usize>,
    pub expander: Expander,
    functions: HashMap<String, Rc<[Statement]>>,
    library: Library<'a>,
}

impl<'a> Script<'a> {
    pub fn read(text: &str, library: Library<'a>) -> Self {
        let mut script = Self {
            completes: Vec::new(),
            unknown_lines: Vec::new(),
            expander: Expander::new(Dialect::Fish),
            functions: HashMap::new(),
            library,
        };
        script.simulate(&statements(text, Dialect::Fish), None, 0);
        script
    }

    fn simulate(&mut self, mut block: &[Statement], call_line: Option<usize>, depth: usize) {
        while let Some((statement, rest)) = block.split_first() {
            let line = call_line.unwrap_or(statement[0].line);
            let starts_block = matches!(command_name(statement), "function" | "for");
            let (whole, after) = block.split_at(if starts_block { block_length(block) } else { 1 });
            if depth > MAX_DEPTH || !whole.iter().flatten().all(|word| self.expander.charge(&word.text)) {
                return self.unknown_lines.push(line);
            }
            let words = statement.iter().skip_while(|word| matches!(&*word.text, "and" | "or"));
            let words: Vec<_> = words.flat_map(|word| self.expander.expand(&word.text)).collect();
            block = after;
            match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["function", name, ..] => {
                    self.functions.insert((*name).into(), whole.into());
                }
                ["for", name, "in", values @ ..] => {
                    for value in values {
                        if !self.expander.charge(value) {
                            return self.unknown_lines.push(line);
                        }
                        self.expander.variables.insert((*name).into(), vec![(*value).into()]);
                        self.simulate(&rest[..whole.len() - 1], call_line, depth + 1);
                    }
                }
                ["complete", ..] => self.completes.push((line, words[1..].to_vec())),
                ["set", ..] => self.set(&words[1..]),
                [.., "|", "source"] => self.unknown_lines.push(line),
                [name, ..] => self.call(name, &words[1..], line, depth),
                [] => {}
            }
        }
    }

    fn set(&mut self, words: &[String]) {
        let (options, rest) = words.split_at(words.iter().take_while(|word| word.starts_with('-')).count());
        let has = |letter, long| {
            options.iter().any(|word| word == long || (!word.starts_with("--") && word.contains(letter)))
        };
        let Some((name, values)) = rest.split_first().filter(|_| !has('q', "--query")) else { return };
        let known = self.expander.variables.entry(name.trim_end_matches("[1]").into()).or_default();
        if has('e', "--erase") {
            known.drain(..if name.ends_with("[1]") { known.len().min(1) } else { known.len() });
        } else if has('a', "--append") {
            known.extend_from_slice(values);
        } else {
            *known = values.to_vec();
        }
    }

    fn call(&mut self, name: &str, arguments: &[String], line: usize, depth: usize) {
        if name.starts_with("__fish_") && !name.contains(['/', UNKNOWN]) && !self.functions.contains_key(name)
        {
            self.functions.insert(name.into(), Rc::default());
            let text = (self.library)(&format!("functions/{name}.fish")).unwrap_or_default();
            self.simulate(&statements(&text, Dialect::Fish), Some(line), depth + 1);
        }
        let function = self.functions.get(name).cloned().unwrap_or_default();
        let Some((header, body)) = function.split_first() else { return };
        let names = header.iter().map(|word| word.text.as_str());
        let names = names.skip_while(|word| *word != "-a" && !word.starts_with("--argument")).skip(1);
        for (index, name) in names.take_while(|word| !word.starts_with('-')).enumerate() {
            self.expander.variables.insert(name.into(), arguments.get(index).cloned().into_iter().collect());
        }
        let outer = self.expander.variables.insert("argv".into(), arguments.to_vec());
        self.simulate(body, Some(line), depth + 1);
        self.expander.variables.insert("argv".into(), outer.unwrap_or_default());
    }
}

fn command_name(statement: &Statement) -> &str {
    statement
        .iter()
        .map(|word| word.text.as_str())
        .find(|word| !matches!(*word, "and" | "or" | "not"))
        .unwrap_or("")
}

/// Counts the statements in the block that starts here, including its `end`.
fn block_length(block: &[Statement]) -> usize {
    let mut depth = 0;
    let end = block.iter().position(|statement| {
        let is_piped_into = |pair: &[Word]| {
            matches!((&*pair[0].text, &*pair[1].text), ("|", "while") | ("if" | "while" | "not", "begin"))
        };
        depth += statement.windows(2).filter(|pair| is_piped_into(pair)).count() as isize;
        depth += match command_name(statement) {
            "function" | "for" | "if" | "while" | "switch" | "begin" => 1,
            "end" => -1,
            _ => 0,
        };
        depth <= 0
    });
    end.map_or(block.len(), |index| index + 1)
}

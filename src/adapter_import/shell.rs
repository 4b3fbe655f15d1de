//! Splits a shell script into statements and words, and expands words as far as is possible without running
//! it.

use std::cell::Cell;
use std::collections::HashMap;

/// Replaces a part of a word whose value is known only when the script runs.
pub const UNKNOWN: char = '\u{1}';
/// The most bytes that one script's words may expand to. This limits both time and memory.
const MAX_EXPANDED_BYTES: usize = 32 << 20;

type Variables = HashMap<String, Vec<String>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Fish,
    /// bash and zsh.
    Bourne,
}

/// A word as it is written, including its quotes.
#[derive(Clone)]
pub struct Word {
    pub line: usize,
    pub text: String,
}

/// A list of at least one word. An array assignment is the word `NAME=(` followed by the elements. `;;` and
/// fish's `||` are statements of their own.
pub type Statement = Vec<Word>;

pub fn statements(script: &str, dialect: Dialect) -> Vec<Statement> {
    let is_fish = dialect == Dialect::Fish;
    let mut all = Vec::new();
    let mut words = Vec::new();
    let mut word = Word { line: 1, text: String::new() };
    let mut chars = script.chars().peekable();
    let mut line = 1;
    let mut quote = None;
    let mut depth = 0;
    let mut in_array = false;
    while let Some(c) = chars.next() {
        if word.text.is_empty() {
            word.line = line;
        }
        line += usize::from(c == '\n');
        // Reset at each line, because a pattern may have an unmatched parenthesis that would swallow the rest
        // of the file.
        if c == '\n' && quote.is_none() && !is_fish {
            depth = 0;
        }
        let mut ends_word = false;
        let mut ends_statement = false;
        let mut separator = None;
        match c {
            '\\' if is_fish || quote != Some('\'') => match chars.next() {
                Some('\n') => line += 1,
                next => word.text.extend([c].into_iter().chain(next)),
            },
            _ if quote.is_some() => {
                quote = quote.filter(|quote| *quote != c);
                word.text.push(c);
            }
            '\'' | '"' => {
                quote = Some(c);
                word.text.push(c);
            }
            '#' if word.text.is_empty() || word.text.ends_with(char::is_whitespace) => {
                while chars.next_if(|next| *next != '\n').is_some() {}
            }
            '(' if !is_fish && depth == 0 && word.text.ends_with('=') => {
                in_array = true;
                ends_word = true;
                word.text.push(c);
            }
            ')' if depth == 0 && in_array => {
                in_array = false;
                ends_statement = true;
            }
            '(' | ')' => {
                ends_word = c == ')' && depth == 0;
                depth = if c == '(' { depth + 1 } else { depth.max(1) - 1 };
                word.text.push(c);
            }
            _ if depth > 0 => word.text.push(c),
            '\n' => {
                ends_word = true;
                ends_statement = !in_array;
            }
            ';' => {
                ends_statement = true;
                separator = chars.next_if(|next| !is_fish && ";&|".contains(*next)).map(|_| ";;");
            }
            '&' | '|' if chars.next_if_eq(&c).is_some() => {
                ends_statement = true;
                separator = (is_fish && c == '|').then_some("||");
            }
            _ if c.is_whitespace() => ends_word = true,
            _ => word.text.push(c),
        }
        let is_last = chars.peek().is_none();
        if (ends_word || ends_statement || is_last) && !word.text.is_empty() {
            words.push(Word { line: word.line, text: std::mem::take(&mut word.text) });
        }
        if (ends_statement || is_last) && !words.is_empty() {
            all.push(std::mem::take(&mut words));
        }
        if let Some(separator) = separator {
            all.push(vec![Word { line, text: separator.into() }]);
        }
    }
    all
}

pub struct Expander {
    pub variables: Variables,
    dialect: Dialect,
    bytes_left: Cell<usize>,
}

impl Expander {
    pub fn new(dialect: Dialect) -> Self {
        Self { variables: Variables::new(), dialect, bytes_left: MAX_EXPANDED_BYTES.into() }
    }

    /// Subtracts a word from the expansion budget, and returns whether any budget is left.
    pub fn charge(&self, word: &str) -> bool {
        self.bytes_left.set(self.bytes_left.get().saturating_sub(word.len() + 32));
        self.bytes_left.get() > 0
    }

    /// Removes quotes, and expands braces and known variables. One word may expand to several.
    pub fn expand(&self, word: &str) -> Vec<String> {
        self.expand_nested(word, 0)
    }

    fn expand_nested(&self, word: &str, depth: usize) -> Vec<String> {
        let is_fish = self.dialect == Dialect::Fish;
        let unknown = || vec![UNKNOWN.to_string()];
        let mut words = vec![String::new()];
        let mut literal = String::new();
        let mut rest = word;
        let mut quote = None;
        while self.charge(&literal) {
            // Collect literal text, up to the next part that may expand to several words.
            let parts = loop {
                let Some(c) = take(&mut rest) else {
                    return self.product(&words, &literal, &[String::new()]).unwrap_or_else(unknown);
                };
                match (c, quote) {
                    ('\'' | '"', None) => quote = Some(c),
                    _ if quote == Some(c) => quote = None,
                    ('\\', None) => literal.extend(take(&mut rest).map(|next| match next {
                        't' if is_fish => '\t',
                        'n' if is_fish => '\n',
                        _ => next,
                    })),
                    ('\\', Some('"')) if rest.starts_with(['"', '$', '\\', '`']) => {
                        literal.extend(take(&mut rest))
                    }
                    ('\\', Some('\'')) if is_fish && rest.starts_with(['\'', '\\']) => {
                        literal.extend(take(&mut rest))
                    }
                    ('$', None | Some('"')) => {
                        let values = take_variable(&mut rest, &self.variables).unwrap_or_else(unknown);
                        if !values.iter().all(|value| self.charge(value)) {
                            return unknown();
                        }
                        break if quote.is_some() && is_fish { vec![values.join(" ")] } else { values };
                    }
                    ('(', None) if is_fish => {
                        take_bracketed(&mut rest, '(', ')');
                        break unknown();
                    }
                    ('{', None) if depth < 4 => {
                        let choices = take_bracketed(&mut rest, '{', '}').into_iter();
                        break choices.flat_map(|choice| self.expand_nested(choice, depth + 1)).collect();
                    }
                    _ => literal.push(c),
                }
            };
            let Some(longer) = self.product(&words, &std::mem::take(&mut literal), &parts) else { break };
            words = longer;
        }
        unknown()
    }

    fn product(&self, starts: &[String], middle: &str, ends: &[String]) -> Option<Vec<String>> {
        let words =
            starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{middle}{end}")));
        words.map(|word| self.charge(&word).then_some(word)).collect()
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// Consumes text up to the closing bracket, and splits it at the commas that are not nested.
fn take_bracketed<'a>(rest: &mut &'a str, open: char, close: char) -> Vec<&'a str> {
    let text = *rest;
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    while let Some(c) = take(rest) {
        match c {
            '\\' => {
                take(rest);
            }
            _ if quote.is_some() => quote = quote.filter(|quote| *quote != c),
            '\'' | '"' => quote = Some(c),
            _ if c == open => depth += 1,
            _ if depth == 0 && (c == close || c == ',') => {
                let end = text.len() - rest.len();
                parts.push(&text[start..end - 1]);
                start = end;
                if c == close {
                    break;
                }
            }
            _ if c == close => depth -= 1,
            _ => {}
        }
    }
    parts
}

/// Consumes the text after a `$`, and returns the variable's values if they are known.
fn take_variable(rest: &mut &str, variables: &Variables) -> Option<Vec<String>> {
    let mut bracketed = |open, close| {
        *rest = rest.strip_prefix(open)?;
        Some(take_bracketed(rest, open, close).concat())
    };
    if bracketed('(', ')').is_some() {
        return None;
    }
    if let Some(name) = bracketed('{', '}') {
        return variables.get(name.trim_end_matches("[@]")).cloned();
    }
    let (name, after) =
        rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
    *rest = after;
    let values = variables.get(name);
    let Some(inside) = rest.strip_prefix('[') else { return values.cloned() };
    *rest = inside;
    let range = take_bracketed(rest, '[', ']').concat();
    let values = values?;
    let index = |text: &str| if matches!(text, "-1" | "") { Some(values.len()) } else { text.parse().ok() };
    let (first, last) =
        if range == "@" { ("1", "") } else { range.split_once("..").unwrap_or((&range, &range)) };
    Some(values.get(index(first)?.checked_sub(1)?..index(last)?).unwrap_or_default().to_vec())
}

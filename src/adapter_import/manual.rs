//! Parses a rendered man page or the output of `--help`. Both consist of indented entries under headings.

use super::model::{Command, Flag, Usage, is_subcommand};
use super::option_line;

const MAX_LINE: usize = 2000;
const REPEAT_PHRASES: [&str; 7] = [
    "multiple times", "several times", "more than once", "be repeated", "repeatable", "flags may be used",
    "be given multiple",
];

/// `command_words` names the program and the subcommand that the text describes. The returned paths are
/// relative to it.
pub fn read(text: &str, command_words: &[String]) -> Usage {
    let text = plain_text(text);
    let lines: Vec<_> = text
        .lines()
        .map(|line| &line[..line.floor_char_boundary(MAX_LINE)])
        .map(|line| (line.len() - line.trim_start().len(), line.trim()))
        .collect();
    let is_man_page = text.contains("\nSYNOPSIS");
    let reads_stdin = text.contains("stdin") || text.contains("standard input");
    let mut usage = Usage::default();
    let mut own = Command { reads_stdin, ..Command::default() };
    let mut heading = String::new();
    let mut synopsis = String::new();
    let mut listed = Vec::new();
    let mut next_line = 0;
    while let Some(&(indent, line)) = lines.get(next_line) {
        next_line += 1;
        let lower = line.to_lowercase();
        let below = &lines[next_line..];
        let deeper =
            below.iter().take(3).find(|(_, line)| !line.is_empty()).filter(|(next, _)| *next > indent);
        let entry = line.trim_start_matches(['•', '○', '·', '*', 'o', 'O']).trim_start();
        let is_heading = indent == 0
            && !line.starts_with('-')
            && (line.ends_with(':') || !line.contains(char::is_lowercase));
        let continues_usage =
            heading == "usage" && (indent > 0 || synopsis.trim().is_empty()) && !line.starts_with('-');
        let is_option = entry.starts_with('-') && !entry.starts_with("- ") && !entry.starts_with("---");
        if line.is_empty() {
            if heading == "usage" && !synopsis.trim().is_empty() {
                heading.clear();
            }
        } else if lower.starts_with("usage:") {
            heading = "usage".into();
            synopsis.extend([line.get(6..).unwrap_or(""), "\n"]);
        } else if is_heading {
            heading = lower;
        } else if heading == "name" {
            own.describe(
                line.split_once(" - ").or(line.split_once(" — ")).map_or("", |(_, summary)| summary),
            );
        } else if heading == "synopsis" || continues_usage {
            synopsis.extend([line, "\n"]);
        } else if heading.starts_with("example") {
            // Examples contain options, but do not define them.
        } else if is_option {
            let has_body = deeper.is_some_and(|(_, line)| !line.starts_with('-'));
            match option_line::read(entry, has_body) {
                // In a man page, a line with no indented text below it is usually prose or an example.
                Some((_, start)) if is_man_page && !has_body && is_prose(entry, start, below) => {}
                Some((flags, start)) => next_line += add_entry(&mut own, flags, start, (indent, line), below),
                None if has_body && !entry.trim_end_matches(':').chars().all(|c| c == '-') => {
                    usage.skip(next_line, line)
                }
                None => {}
            }
        } else if indent > 0 && line.starts_with('{') && line.ends_with('}') {
            // This is how Python's argparse lists subcommands.
            heading = "commands".into();
        } else if indent > 0 && heading.contains("command") && !heading.contains("line") {
            let body = below.first().filter(|(next, _)| *next > indent).map(|(_, line)| *line);
            if let Some((word, description)) = subcommand(line, body, command_words) {
                listed.push((word, description));
                next_line +=
                    below.iter().take_while(|(next, line)| *next > indent || line.is_empty()).count();
            }
        } else if indent == 0 && next_line < 6 && matches!(&*heading, "" | "usage") && could_be_summary(line)
        {
            own.describe(line);
        }
    }
    own.takes_separator = synopsis.contains("[--]") || synopsis.contains("[-- ");
    own.operands = operands(&synopsis, command_words);
    usage.commands.insert(Vec::new(), own);
    // The man page of a pager or an editor lists interactive commands, which are not subcommands.
    if ["command", "cmd", "{"].iter().any(|word| synopsis.to_lowercase().contains(word)) || !is_man_page {
        for (word, description) in listed {
            if let Some(command) = usage.command(&[word.to_owned()]) {
                command.describe(description);
            }
        }
    }
    usage
}

/// Whether a line near the top could say what the program does. A table row or a version line does not.
fn could_be_summary(line: &str) -> bool {
    !line.contains("  ") && !line.contains(|c: char| c.is_ascii_digit())
}

/// Whether a line that starts with an option is prose. It is a real entry if the next line is another option
/// that shares its description, or if the description is set off from the option.
fn is_prose(entry: &str, description: &str, below: &[(usize, &str)]) -> bool {
    match description {
        "" => !below.first().is_some_and(|(_, line)| line.starts_with('-')),
        _ => entry.len() - description.len() > 8 && !entry[..entry.len() - description.len()].ends_with("  "),
    }
}

/// Removes overstriking and colours, and replaces tabs and typographic hyphens.
fn plain_text(text: &str) -> String {
    let mut plain_text = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\u{8}' => {
                plain_text.pop();
            }
            '\u{1b}' => {
                chars.find(char::is_ascii_alphabetic);
            }
            '\t' => plain_text.push_str("        "),
            '\u{2010}' | '\u{2212}' => plain_text.push('-'),
            _ => plain_text.push(if c != '\n' && c.is_whitespace() { ' ' } else { c }),
        }
    }
    plain_text
}

/// Adds the flags with the description from their entry. Returns how many lines of `below` belong to the
/// entry.
fn add_entry(
    command: &mut Command,
    flags: Vec<Flag>,
    start: &str,
    (indent, line): (usize, &str),
    below: &[(usize, &str)],
) -> usize {
    // The next option may be indented more than this one, but not as far as the description.
    let mut column = (!start.is_empty()).then(|| indent + line.len() - start.len());
    let is_body = |(next, line): &&(usize, &str)| match line.starts_with('-') {
        _ if line.is_empty() => true,
        true => column.is_some_and(|column| *next >= column),
        false => *next > indent && *column.get_or_insert(*next) <= *next + 8,
    };
    let body: Vec<_> = below.iter().take_while(is_body).map(|(_, line)| *line).collect();
    let description = format!("{start}\n{}", body.join("\n"));
    let prose = description.split_whitespace().collect::<Vec<_>>().join(" ");
    let repeats = prose.to_lowercase().split(". ").flat_map(|text| text.split(" example")).any(|sentence| {
        REPEAT_PHRASES.iter().any(|phrase| sentence.contains(phrase))
            && !["last", "only", "not ", "overrid"].iter().any(|word| sentence.contains(word))
    });
    let listed = prose.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
    let listed = listed.filter(|(list, _)| list.len() <= MAX_LINE);
    for mut flag in flags {
        if let Some((list, _)) = listed.filter(|_| !prose.contains("comma") && !prose.contains("Comma")) {
            flag.value.choices = list.split(", ").map(str::to_owned).collect();
            flag.value.is_exhaustive = true;
        }
        let description =
            description.split("[possible values").next().unwrap_or("").chars().take(400).collect();
        command.add(&Flag { description, repeats: repeats || flag.repeats, ..flag });
    }
    body.len()
}

/// Parses an entry such as `build, b   Compile it`, or `git-log(1)` or `start UNIT...` with a description
/// below it.
fn subcommand<'a>(
    line: &'a str,
    body: Option<&'a str>,
    command_words: &[String],
) -> Option<(&'a str, &'a str)> {
    let split = line.split_once("  ").or(line.split_once(" - "));
    let (tag, description) = split.or(body.map(|body| (line, body)))?;
    let own = tag.strip_prefix(&command_words.join("-")).and_then(|rest| rest.strip_prefix(['-', ' ']));
    let tag = own.unwrap_or(tag);
    let (word, rest) = tag.split_at(tag.find([' ', ',', '(']).unwrap_or(tag.len()));
    let is_prose = rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_lowercase))
        || (rest.starts_with('(') && (rest != "(1)" || own.is_none()));
    let word = word.trim_end_matches([':', '*']);
    (is_subcommand(word) && word != "o" && word.starts_with(char::is_lowercase) && !is_prose)
        .then(|| (word, description.trim_start_matches([' ', '-'])))
}

/// Returns the positional arguments in the first form of the synopsis.
fn operands(synopsis: &str, command_words: &[String]) -> String {
    let start = format!("{} ", command_words.join(" "));
    let form = synopsis.lines().find_map(|line| line.split_once(&start)).map_or("", |(_, form)| form);
    let mut depth = 0usize;
    let mut groups = vec![String::new()];
    for c in form.replace("[--] ", "").chars() {
        depth = (depth + usize::from("[<{(".contains(c))).saturating_sub("]>})".contains(c).into());
        match groups.last_mut() {
            Some(group) if c != ' ' || depth > 0 => group.push(c),
            _ => groups.push(String::new()),
        }
    }
    groups.retain(|group| {
        let inner = group.trim_start_matches(['[', '<', '{', '(']).to_lowercase();
        !inner.is_empty()
            && !inner.starts_with(['-', '+', '|'])
            && !inner.starts_with("option")
            && !inner.starts_with("flags")
            && !group.starts_with('{')
    });
    groups.join(" ")
}

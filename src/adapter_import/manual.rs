//! Reads a rendered man page or the output of `--help`: both are indented entries under headings.

use super::model::{Command, Flag, Usage, is_subcommand};
use super::tag;

const MAX_LINE: usize = 2000;
const REPEATING: [&str; 7] = [
    "multiple times", "several times", "more than once", "be repeated", "repeatable", "flags may be used",
    "be given multiple",
];

/// `typed` is the program and the subcommand that the text is about. Routes are relative to that.
pub fn read(text: &str, typed: &[String]) -> Usage {
    let text = plain(text);
    let lines: Vec<_> = text
        .lines()
        .map(|line| &line[..line.floor_char_boundary(MAX_LINE)])
        .map(|line| (line.len() - line.trim_start().len(), line.trim()))
        .collect();
    let is_a_page = text.contains("\nSYNOPSIS");
    let reads_stdin = text.contains("stdin") || text.contains("standard input");
    let mut usage = Usage::default();
    let mut own = Command { reads_stdin, ..Command::default() };
    let mut heading = String::new();
    let mut synopsis = String::new();
    let mut listed = Vec::new();
    let mut at = 0;
    while let Some(&(indent, line)) = lines.get(at) {
        at += 1;
        let lower = line.to_lowercase();
        let below = &lines[at..];
        let deeper =
            below.iter().take(3).find(|(_, line)| !line.is_empty()).filter(|(next, _)| *next > indent);
        let entry = line.trim_start_matches(['•', '○', '·', '*', 'o', 'O']).trim_start();
        if line.is_empty() {
            heading.truncate(if heading == "usage" && !synopsis.trim().is_empty() {
                0
            } else {
                heading.len()
            });
        } else if lower.starts_with("usage:") {
            heading = "usage".into();
            synopsis.extend([line.get(6..).unwrap_or(""), "\n"]);
        } else if indent == 0
            && !line.starts_with('-')
            && (line.ends_with(':') || !line.contains(char::is_lowercase))
        {
            heading = lower;
        } else if heading == "name" {
            own.describe(
                line.split_once(" - ").or(line.split_once(" — ")).map_or("", |(_, summary)| summary),
            );
        } else if heading == "synopsis"
            || (heading == "usage" && (indent > 0 || synopsis.trim().is_empty()) && !line.starts_with('-'))
        {
            synopsis.extend([line, "\n"]);
        } else if heading.starts_with("example") {
        } else if entry.starts_with('-') && !entry.starts_with("- ") && !entry.starts_with("---") {
            let has_body = deeper.is_some_and(|(_, line)| !line.starts_with('-'));
            match tag::read(entry, has_body) {
                // In a page, such a line is prose or an example, unless the option is short enough to share it.
                Some((_, start)) if is_a_page && !has_body && is_prose(entry, start, below) => {}
                Some((flags, start)) => at += describe(&mut own, flags, start, (indent, line), below),
                None if has_body && !entry.trim_end_matches(':').chars().all(|c| c == '-') => {
                    usage.skip(at, line)
                }
                None => {}
            }
        } else if indent > 0 && line.starts_with('{') && line.ends_with('}') {
            // Python's argparse lists subcommands so.
            heading = "commands".into();
        } else if indent > 0 && heading.contains("command") && !heading.contains("line") {
            if let Some((word, description)) = subcommand(
                line,
                below.first().filter(|(next, _)| *next > indent).map(|(_, line)| *line),
                typed,
            ) {
                listed.push((word, description));
                at += below.iter().take_while(|(next, line)| *next > indent || line.is_empty()).count();
            }
        } else if indent == 0
            && matches!(&*heading, "" | "usage")
            && at < 6
            && !line.contains("  ")
            && !line.contains(|c: char| c.is_ascii_digit())
        {
            own.describe(line);
        }
    }
    own.takes_separator = synopsis.contains("[--]") || synopsis.contains("[-- ");
    own.operands = operands(&synopsis, typed);
    usage.commands.insert(Vec::new(), own);
    // A pager or an editor has commands too, and they are not typed after its name.
    if ["command", "cmd", "{"].iter().any(|word| synopsis.to_lowercase().contains(word)) || !is_a_page {
        for (word, description) in listed {
            usage.command(&[word.to_owned()]).into_iter().for_each(|command| command.describe(description));
        }
    }
    usage
}

/// Options that share a description stand one above the other.
fn is_prose(entry: &str, description: &str, below: &[(usize, &str)]) -> bool {
    match description {
        "" => !below.first().is_some_and(|(_, line)| line.starts_with('-')),
        _ => entry.len() - description.len() > 8 && !entry[..entry.len() - description.len()].ends_with("  "),
    }
}

/// Without overstriking, colours, tabs and typographic hyphens.
fn plain(text: &str) -> String {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\u{8}' => drop(plain.pop()),
            '\u{1b}' => drop(chars.find(char::is_ascii_alphabetic)),
            '\t' => plain.push_str("        "),
            '\u{2010}' | '\u{2212}' => plain.push('-'),
            _ => plain.push(if c != '\n' && c.is_whitespace() { ' ' } else { c }),
        }
    }
    plain
}

/// Adds the flags with the text of their entry, and says how many of the lines below that took.
fn describe(
    command: &mut Command,
    flags: Vec<Flag>,
    start: &str,
    (indent, line): (usize, &str),
    below: &[(usize, &str)],
) -> usize {
    // An option may be indented further than the last, though not as far as a description.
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
        REPEATING.iter().any(|phrase| sentence.contains(phrase))
            && !["last", "only", "not ", "overrid"].iter().any(|word| sentence.contains(word))
    });
    let listed = prose.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
    let listed = listed.filter(|(list, _)| list.len() <= MAX_LINE);
    for mut flag in flags {
        if let Some((list, _)) = listed.filter(|_| !prose.contains("comma") && !prose.contains("Comma")) {
            (flag.value.choices, flag.value.is_closed) =
                (list.split(", ").map(str::to_owned).collect(), true);
        }
        let description =
            description.split("[possible values").next().unwrap_or("").chars().take(400).collect();
        command.add(&Flag { description, repeats: repeats || flag.repeats, ..flag });
    }
    body.len()
}

/// `build, b   Compile it`, or `git-log(1)` or `start UNIT...` above its description.
fn subcommand<'a>(line: &'a str, body: Option<&'a str>, typed: &[String]) -> Option<(&'a str, &'a str)> {
    let split = line.split_once("  ").or(line.split_once(" - "));
    let (tag, description) = split.or(body.map(|body| (line, body)))?;
    let own = tag.strip_prefix(&typed.join("-")).and_then(|rest| rest.strip_prefix(['-', ' ']));
    let tag = own.unwrap_or(tag);
    let (word, rest) = tag.split_at(tag.find([' ', ',', '(']).unwrap_or(tag.len()));
    let is_prose = rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_lowercase))
        || (rest.starts_with('(') && (rest != "(1)" || own.is_none()));
    let word = word.trim_end_matches([':', '*']);
    (is_subcommand(word) && word != "o" && word.starts_with(char::is_lowercase) && !is_prose)
        .then(|| (word, description.trim_start_matches([' ', '-'])))
}

/// What the first form in the synopsis has besides options.
fn operands(synopsis: &str, typed: &[String]) -> String {
    let start = format!("{} ", typed.join(" "));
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

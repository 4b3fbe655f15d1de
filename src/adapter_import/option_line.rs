//! Parses the first line of an option's entry in a manual, such as `-o, --output=FILE  Write to FILE`.

use super::model::{Flag, Value, is_flag};

const INTEGERS: [&str; 6] = ["n", "num", "number", "count", "int", "uint"];

/// Returns the options on the line, and the start of their description.
///
/// `has_body` means that the description is on the lines below. A plain word after an option is then its
/// value.
pub fn read(line: &str, has_body: bool) -> Option<(Vec<Flag>, &str)> {
    let is_gap = |at: &usize| {
        let before = line[..*at].trim_end();
        let after = line[*at..].trim_start();
        !(after.starts_with('-') && (before.ends_with(',') || before.len() == 2))
    };
    let (options_text, mut description) =
        line.split_at(line.match_indices("  ").map(|(at, _)| at).find(is_gap).unwrap_or(line.len()));
    let words = words(options_text.trim_end_matches(':'));
    let mut flags: Vec<(Flag, &str)> = Vec::new();
    for (at, &(offset, word)) in words.iter().enumerate() {
        let is_next_a_flag = words.get(at + 1).is_some_and(|(_, next)| next.starts_with('-'));
        if word.starts_with('-') {
            flags.extend(parse_option(word));
            continue;
        }
        let plain = words[at..].iter().take_while(|(_, word)| !word.starts_with('-')).count();
        let is_marked = word.starts_with(['<', '[', '{', '=', '"'])
            || (word.len() > 1 || plain < 3) && !word.contains(char::is_lowercase) && !word.starts_with('(');
        let may_be_plain = (has_body || !description.is_empty())
            && plain <= 2
            // A capital usually starts a sentence, unless another follows, as in `JSON-text`.
            && (!word.starts_with(char::is_uppercase) || word.chars().nth(1).is_some_and(char::is_uppercase))
            && !word.starts_with('(');
        match flags.last_mut() {
            _ if matches!(word, "and" | "or") && is_next_a_flag => {}
            Some((flag, _))
                if word.trim_matches(['[', ']']).ends_with("...")
                    && (flag.value.count > 0 || word == "...") =>
            {
                flag.repeats = true
            }
            Some((flag, placeholder)) if (is_marked || may_be_plain) && flag.value.count < 4 => {
                *placeholder = word;
                add_value(flag, word);
            }
            last => {
                // If this is prose that starts with an option, it does not show whether the option takes a
                // value.
                if let Some((flag, _)) = last {
                    flag.value.is_reliable &= flag.value.count > 0 || word.starts_with(char::is_uppercase);
                }
                description = &line[offset..];
                break;
            }
        }
    }
    // `-Ldirectory` beside `-L directory` is the same option.
    let valued = flags.iter().filter(|(_, placeholder)| !placeholder.is_empty());
    let joined: Vec<_> = valued.map(|(flag, placeholder)| format!("{}{placeholder}", flag.name())).collect();
    let flags = join_short_and_long(
        flags.into_iter().map(|(flag, _)| flag).filter(|flag| !joined.contains(&flag.names[0])).collect(),
    );
    (!flags.is_empty()).then(|| (flags, description.trim().trim_start_matches(['-', ':']).trim_start()))
}

/// Splits at spaces, and at a `,`, `/` or `|` between options, but not inside brackets. Each word comes with
/// its offset.
fn words(options_text: &str) -> Vec<(usize, &str)> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut depth = 0usize;
    for (at, c) in options_text.char_indices().chain([(options_text.len(), '\n')]) {
        let is_separator = ",/|".contains(c) && options_text[at + 1..].trim_start().starts_with('-');
        match c {
            '<' | '[' | '{' | '(' => depth += 1,
            '>' | ']' | '}' | ')' => depth = depth.saturating_sub(1),
            _ if c == '\n' || (depth == 0 && (c == ' ' || is_separator)) => {
                if at > start && words.len() < 64 {
                    words.push((start, &options_text[start..at]));
                }
                start = at + 1;
            }
            _ => {}
        }
    }
    words
}

/// Parses a word such as `--color[=WHEN]` or `-n<count>`. `--[no-]tags` gives two flags.
fn parse_option(word: &str) -> Vec<(Flag, &str)> {
    let (starts, rest) =
        word.strip_prefix("--[no-]").map_or((&[""][..], word), |rest| (&["--", "--no-"], rest));
    let (name, value) = rest.split_at(rest.find(['=', '[', '<', '{']).unwrap_or(rest.len()));
    let flag = |start: &&str| {
        let name =
            format!("{start}{}", if name.len() > 2 { name.trim_end_matches(['.', ',']) } else { name });
        let mut flag = Flag {
            names: vec![name],
            value: Value { is_reliable: true, ..Value::default() },
            ..Flag::default()
        };
        // Go programs show each flag's default, which is `false` for a flag that takes no value.
        if !matches!(value, "" | "=false" | "{false}") && *start != "--no-" {
            add_value(&mut flag, value);
        }
        // `-NUM` and `-500` stand for a number.
        let name = flag.name();
        let is_number = name.len() > 2 && !name.starts_with("--") && !name.contains(char::is_lowercase);
        (is_flag(flag.name()) && !is_number).then_some((flag, value))
    };
    starts.iter().filter_map(flag).collect()
}

/// Records that the flag takes a value, and what the value's placeholder says about it.
fn add_value(flag: &mut Flag, placeholder: &str) {
    let value = &mut flag.value;
    let inner = placeholder.trim_start_matches("[=").trim_start_matches('=');
    if value.count > 0 && (placeholder.starts_with('[') || value.is_joined) {
        return;
    }
    value.count += 1;
    value.is_joined = inner != placeholder;
    value.is_optional = placeholder.starts_with("[=")
        || (placeholder.starts_with('[') && placeholder.ends_with(']') && !placeholder.contains("://]"));
    value.is_integer = value.count == 1
        && !value.is_optional
        && (flag.names[0].len() == 2 || flag.names[0].starts_with("--"))
        && INTEGERS.contains(&&*inner.trim_matches(['<', '>', ']']).to_lowercase());
    flag.repeats |= placeholder.ends_with("...") || ["[]", "strings", "stringArray"].contains(&inner);
    let list = inner.strip_prefix('{').and_then(|list| list.strip_suffix('}')).unwrap_or("");
    if list.contains([',', '|'])
        && list.chars().all(|c| c.is_lowercase() || c.is_numeric() || ",|-_".contains(c))
    {
        value.choices = list.split([',', '|']).map(str::to_owned).collect();
        value.is_exhaustive = true;
    }
}

/// Joins each short option to the long option beside it. The two then share the description of their value.
fn join_short_and_long(flags: Vec<Flag>) -> Vec<Flag> {
    let (mut long, short): (Vec<_>, Vec<_>) = flags.into_iter().partition(|flag| flag.name().len() > 2);
    if long.is_empty() {
        let last = short.last().map(|flag| flag.value.clone()).unwrap_or_default();
        return short
            .into_iter()
            .map(|flag| if flag.value.count == 0 { Flag { value: last.clone(), ..flag } } else { flag })
            .collect();
    }
    let last_index = long.len() - 1;
    for (at, letter) in short.into_iter().enumerate() {
        let flag = &mut long[at.min(last_index)];
        if flag.value.count == 0 && last_index == 0 {
            flag.value = letter.value;
        }
        flag.repeats |= letter.repeats;
        flag.names.extend(letter.names);
    }
    long
}

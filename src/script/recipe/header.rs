//! Reads the comment lines before a script's code. Imports and block comments may come between them.

use crate::script::source::{Language, Source};

/// Returns the byte offset and the text of each comment line, without its `//` or `#`.
pub fn header(source: &Source) -> impl Iterator<Item = (usize, &str)> {
    let is_typescript = source.language == Language::TypeScript;
    let mark = if is_typescript { "//" } else { "#" };
    let mut rest = source.text.as_str();
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
            let offset = source.text.len() - rest.len();
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            let is_import =
                line.strip_prefix("import").is_some_and(|next| next.starts_with([' ', '{', '*', '"', '\'']));
            rest = match line.strip_prefix(mark) {
                _ if line.starts_with("#!") => after,
                Some(comment) => {
                    rest = after;
                    return Some((offset, comment.trim_start_matches('/').trim()));
                }
                None if is_import && is_typescript => after_import(rest)?,
                None if is_import || line.starts_with("from ") => after,
                None if is_typescript && line.get(1..11) == Some("use strict") => after,
                None => rest.strip_prefix("/*").filter(|_| is_typescript)?.split_once("*/")?.1,
            };
        }
    })
}

/// Returns the text after an import. An import ends on the line that has its specifier, which is its first
/// string.
fn after_import(text: &str) -> Option<&str> {
    let mut rest = text;
    loop {
        let (line, after) = rest.split_once('\n')?;
        if line.split("//").next()?.contains(['"', '\'']) {
            return Some(after);
        }
        rest = after;
    }
}

/// Returns the description in a script's header comments.
pub fn description(source: &Source) -> String {
    let prose = header(source).map(|(_, line)| line.trim_start_matches("@description").trim());
    prose.filter(|line| !line.is_empty() && !line.starts_with('@')).collect::<Vec<_>>().join(" ")
}

//! Reads and writes the section of a Markdown file between mcpx's markers.

use std::ops::Range;
use std::path::Path;

use super::scaffold::Scaffold;
use crate::error::{Error, Result};

const BEGIN: &str = "<!-- mcpx:begin -->";
const END: &str = "<!-- mcpx:end -->";

/// Finds the byte range of the section, including the lines with the markers.
fn find(path: &Path, text: &str) -> Result<Option<Range<usize>>> {
    let mut end = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line.trim_end(), end - line.len()..end)
    });
    match &lines.filter(|(line, _)| [BEGIN, END].contains(line)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [(BEGIN, first), (END, last)] => Ok(Some(first.start..last.end)),
        _ => Err(Error::config(format!("{}: mcpx's markers do not make one pair", path.display()))
            .hint(format!("leave one {BEGIN} and one {END} after it, or neither"))),
    }
}

pub fn read(path: &Path, text: &str) -> Result<Option<String>> {
    Ok(find(path, text)?.map(|range| text[range].lines().map(|line| format!("{line}\n")).collect()))
}

pub fn write(path: &Path, text: &str, content: Option<&str>, scaffold: &mut Scaffold) -> Result<String> {
    let newline = if text.contains("\r\n") || text.ends_with('\r') { "\r\n" } else { "\n" };
    let content = content.map(|content| content.replace('\n', newline));
    let Some(range) = find(path, text)? else {
        let Some(content) = content else { return Ok(text.into()) };
        let mut written = text.to_owned();
        scaffold.clear();
        if !text.is_empty() {
            if !text.ends_with('\n') {
                written += newline;
                scaffold.push(Vec::new());
            }
            // A blank line separates the section from the user's text.
            written += newline;
        }
        return Ok(written + &content);
    };
    let mut before = &text[..range.start];
    let after = &text[range.end..];
    if content.is_none() {
        before = before.strip_suffix(newline).filter(|rest| rest.ends_with('\n')).unwrap_or(before);
        if !std::mem::take(scaffold).is_empty() && after.is_empty() {
            before = before.strip_suffix(newline).unwrap_or(before);
        }
    }
    Ok([before, &content.unwrap_or_default(), after].concat())
}

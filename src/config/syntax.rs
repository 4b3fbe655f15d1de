//! Recognises the parts of `${...}` references, both for expanding them and for masking secrets.

/// The path in the body of `${file:PATH}`. It has to be absolute, since `${file:0:3}` is meant for a shell.
pub(super) fn file_path(body: &str) -> Option<&str> {
    body.strip_prefix("file:").filter(|path| ["/", "~/", "${"].iter().any(|start| path.starts_with(start)))
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn starts_at_home(text: &str) -> bool {
    text == "~" || text.starts_with("~/")
}

/// Finds the `}` that closes a `{` which came just before `text`.
pub(super) fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

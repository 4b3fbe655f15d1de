//! Guesses a file's media type from its name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

/// `build.rs` writes the table of the `mime_guess` crate as one string. As an array, it has 4,000 pointers
/// that the loader would have to adjust at each start of `mcpx`.
const TABLE: &str = include_str!(concat!(env!("OUT_DIR"), "/media_types.txt"));

static BY_EXTENSION: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| TABLE.lines().filter_map(|line| line.split_once(' ')).collect());

pub fn guess(path: &Path) -> &'static str {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    BY_EXTENSION.get(extension.as_str()).copied().unwrap_or("application/octet-stream")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extension_decides_in_any_case() {
        let guesses = ["a.PNG", "a.b.json", "a.unknown", "png"].map(|name| guess(Path::new(name)));
        assert_eq!(
            guesses,
            ["image/png", "application/json", "application/octet-stream", "application/octet-stream"]
        );
    }
}

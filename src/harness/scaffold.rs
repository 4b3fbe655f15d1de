//! The structure that mcpx adds to a file in order to hold a piece.

/// What mcpx added to one file, so that an uninstall can remove it again. In a JSON file, each item is the
/// path of keys to an object or a list. In a Markdown file, one empty item stands for a final line break.
pub type Scaffold = Vec<Vec<String>>;

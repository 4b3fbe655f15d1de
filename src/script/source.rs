//! A script's text, its origin and its language, and places within it.

use std::fs::File;
use std::path::{Path, PathBuf};

pub use crate::config::choices::Language;
use crate::config::files::read_text;
use crate::display::clip;
use crate::error::{Error, Kind, Result};

const MAX_LENGTH: usize = 1 << 20;

/// A line and a column, both counted from 1.
pub type Position = (usize, usize);

#[derive(Clone)]
pub struct Source {
    /// The name to show in messages.
    pub name: String,
    /// The file's path with symlinks resolved, or `None` for code from the command line.
    pub path: Option<PathBuf>,
    /// The directory against which relative imports are resolved.
    pub dir: PathBuf,
    pub text: String,
    pub language: Language,
}

impl Source {
    pub fn inline(text: String, language: Language, cwd: &Path) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(Error::usage("the script is larger than the limit of 1 MiB")
                .hint("read the data from a file"));
        }
        Ok(Self { name: "script".into(), path: None, dir: cwd.to_owned(), text, language })
    }

    pub fn file(path: &Path, cwd: &Path) -> Result<Self> {
        let name =
            path.strip_prefix(cwd).unwrap_or(path).components().collect::<PathBuf>().display().to_string();
        let text = File::open(path).and_then(|file| read_text(file, MAX_LENGTH)).map_err(|cause| {
            let kind = if path.exists() { Kind::Usage } else { Kind::NotFound };
            Error::new(kind, format!("cannot read {name}: {cause}"))
        })?;
        // A pipe has no real path.
        let real = path.canonicalize().ok().filter(|real| real.is_file());
        let dir = real.as_deref().and_then(Path::parent).unwrap_or(cwd).to_owned();
        let mut source = Self { name, path: real, dir, text, language: Language::TypeScript };
        let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        source.language = match extension.as_deref() {
            Some("ts" | "mts" | "js" | "mjs") => Language::TypeScript,
            Some("py") => Language::Python,
            _ if source.is_for_python() => Language::Python,
            Some("sh") => Language::Program,
            _ if source.interpreter().is_some() => Language::Program,
            _ => Language::TypeScript,
        };
        Ok(source)
    }

    /// Returns the command in the `#!` line, unless that command is mcpx.
    pub fn interpreter(&self) -> Option<Vec<String>> {
        let words = shlex::split(self.text.lines().next()?.strip_prefix("#!")?)?;
        let is_other = !words.is_empty() && words.iter().all(|word| !Path::new(word).ends_with("mcpx"));
        is_other.then_some(words)
    }

    /// Whether the `#!` line starts Python directly, and not through a tool such as uv.
    pub fn is_for_python(&self) -> bool {
        let words = self.interpreter().unwrap_or_default();
        let program = words.iter().find(|word| !word.ends_with("/env") && !word.starts_with('-'));
        program
            .is_some_and(|program| program.rsplit('/').next().is_some_and(|name| name.starts_with("python")))
    }

    pub fn at(&self, offset: usize) -> Place<'_> {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count();
        Place { source: self, position: (line + 1, column + 1) }
    }
}

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub source: &'a Source,
    pub position: Position,
}

impl Place<'_> {
    /// The byte offset in the source.
    pub fn offset(&self) -> usize {
        let (line, column) = self.position;
        let text = &self.source.text;
        let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        start + text[start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum::<usize>()
    }

    /// Formats the place as `FILE:LINE`.
    pub fn file_and_line(&self) -> String {
        format!("{}:{}", self.source.name, self.position.0)
    }

    /// Returns text to append to a message: a new line with the place and the code at that place.
    pub fn excerpt(&self) -> String {
        let (line, column) = self.position;
        let text = self.source.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        // A script from a command line may be one long line.
        let skipped = if text.len() > 120 { column.saturating_sub(40) } else { 0 };
        let excerpt: String = text.chars().skip(skipped).take(200).collect();
        let ellipsis = if skipped > 0 { "…" } else { "" };
        format!("\n  at {}:{column}: {ellipsis}{}", self.file_and_line(), clip(excerpt.trim(), 120))
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(Kind::Script, format!("{message}{}", self.excerpt()))
    }
}

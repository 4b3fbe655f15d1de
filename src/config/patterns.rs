//! A list of names or globs.

use globset::{Glob, GlobSet, GlobSetBuilder};

#[derive(Debug, Clone, Default)]
pub struct Patterns {
    written: Vec<String>,
    globs: GlobSet,
}

impl Patterns {
    pub fn new(written: Vec<String>) -> Result<Self, String> {
        let mut globs = GlobSetBuilder::new();
        for pattern in &written {
            globs.add(Glob::new(pattern).map_err(|error| error.to_string())?);
        }
        Ok(Self { globs: globs.build().map_err(|error| error.to_string())?, written })
    }

    /// A name that holds glob characters also matches itself.
    pub fn matches(&self, name: &str) -> bool {
        self.written.iter().any(|written| written == name) || self.globs.is_match(name)
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }
}

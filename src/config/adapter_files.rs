//! Adapters that have a file of their own, `adapters/NAME.json` beside a config file.

use std::path::{Path, PathBuf};

use super::document::Document;
use super::entry::{Entry, Launch};
use super::{File, Inputs, Level};
use crate::error::Result;

/// The directory for the adapters of this config file. For `.mcpx.json`, that is `.mcpx/adapters`.
pub fn directory(config: &Path) -> PathBuf {
    config.with_file_name(if config.ends_with(".mcpx.json") { ".mcpx/adapters" } else { "adapters" })
}

pub fn read(path: &Path, name: &str, text: &str) -> Result<Entry> {
    Entry::read_adapter(name, &Document::parse(path, text)?.root()?)
}

/// Loads each adapter file beside `config`, and returns it with its text. An adapter that cannot be read
/// becomes an unsupported server that reports the error.
pub(super) fn load_beside(inputs: &Inputs, config: &Path, level: Level, dir: &Path) -> Vec<(File, String)> {
    let folder = config.with_file_name("adapters");
    let is_mcpx_folder = folder.ends_with("mcpx/adapters") || folder.ends_with(".mcpx/adapters");
    let is_json = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "json" || extension == "jsonc")
    };
    let file = |path: PathBuf| {
        let name = path.file_stem()?.to_str()?;
        let read = inputs.read(&path).transpose()?;
        let text = read.clone().unwrap_or_default();
        let mentions = |key: &str| text.contains(&format!("\"{key}\""));
        // Outside mcpx's own folders, a folder named `adapters` may belong to another program.
        let looks_like_adapter = mentions("command") && (mentions("tools") || mentions("bare"));
        if !is_mcpx_folder && !looks_like_adapter {
            return None;
        }
        let entry = read.and_then(|text| self::read(&path, name, &text));
        let entry = entry.unwrap_or_else(|error| Entry {
            launch: Launch::Unsupported(error.in_one_line()),
            ..Entry::named(name)
        });
        Some((File { entries: vec![entry], is_adapter: true, ..File::empty(&path, level, dir) }, text))
    };
    inputs.list(&folder).into_iter().filter(is_json).filter_map(file).collect()
}

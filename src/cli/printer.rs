//! Prints a result in the form that `--brief`, `--jq` and `--output` ask for.

use std::cell::OnceCell;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::program::JqFilter;
use super::{Invocation, output};
use crate::api::script::{Artifact, Json};
use crate::brief::{self, Style, tokens};
use crate::config::settings::{self, Layer};
use crate::display::printable;
use crate::error::{Error, Result};
use crate::store::artifacts::Artifacts;

/// The tokens for the shape of a result in an error message.
const SHAPE_BUDGET: usize = 200;

#[derive(clap::Args, Default, PartialEq)]
pub struct PrintFlags {
    /// Print for a model: no wrappers, tables for records, and a long result cut and kept as an artifact
    #[arg(long)]
    brief: bool,
    /// The most tokens that --brief prints, or 0 for no limit [default: 2000]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<usize>,
    /// Print what this jq filter picks from the result
    #[arg(long, value_name = "FILTER")]
    jq: Option<String>,
    /// Write to this file in place of stdout, and cut nothing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// It gets the command's usual output, which never changes.
    Program,
    Model,
    Person,
}

pub struct Printer<'a> {
    invocation: &'a Invocation,
    pub reader: Reader,
    /// From `--budget`, or else read from the config when it is first needed.
    budget: OnceCell<usize>,
    filter: Option<JqFilter>,
    file: Option<PathBuf>,
}

impl PrintFlags {
    /// Call this before anything is sent, so that a mistake in the flags costs no call.
    pub fn printer<'a>(&self, invocation: &'a Invocation) -> Result<Printer<'a>> {
        let is_brief = self.brief || self.budget.is_some();
        if is_brief && invocation.json {
            return Err(
                Error::usage("--brief is for a reader, and --json for a program").hint("leave out one")
            );
        }
        let file =
            self.output.as_ref().filter(|path| *path != "-").map(|path| invocation.caller.cwd.join(path));
        if let Some(path) = &file
            && (path.is_dir() || !path.parent().is_some_and(|dir| dir.is_dir()))
        {
            return Err(Error::usage(format!("cannot write {}", path.display()))
                .hint("give --output the name of a file in a directory that exists"));
        }
        let reader = if is_brief {
            Reader::Model
        } else if *self == Self::default() && !invocation.json && io::stdout().is_terminal() {
            Reader::Person
        } else {
            Reader::Program
        };
        let filter = self.jq.as_deref().map(|code| invocation.compile_jq(code)).transpose()?;
        let budget = self.budget.map(OnceCell::from).unwrap_or_default();
        Ok(Printer { invocation, reader, budget, filter, file })
    }
}

impl Printer<'_> {
    /// Whether the command's usual output goes to stdout unchanged, so that it can be streamed.
    pub fn is_plain(&self) -> bool {
        self.reader != Reader::Model && self.filter.is_none() && self.file.is_none()
    }

    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Whether an image or another file in a result is to be written out, in place of its path.
    pub fn wants_files_whole(&self) -> bool {
        self.has_file() && !self.has_filter() && !self.invocation.json
    }

    pub fn copy(&self, path: &Path) -> Result<()> {
        self.bytes(&std::fs::read(path).map_err(|cause| Error::file("read", path, cause))?)
    }

    /// Prints for a program: the `usual` lines, or what the filter picks from the result's `json`.
    pub fn for_program(&self, usual: &[impl AsRef<str>], json: impl FnOnce() -> String) -> Result<()> {
        let Some(filter) = &self.filter else { return self.lines(usual) };
        let json = json();
        let outputs = filter(&json).map_err(|error| self.with_result_kept(error, &brief::parse(&json)))?;
        let line = |json: String| if self.invocation.json { json } else { Json(json).text() };
        self.lines(&outputs.into_iter().map(|json| line(json) + "\n").collect::<Vec<_>>())
    }

    /// Prints for a model or a person. `value` has no wrappers.
    pub fn for_reader(&self, mut value: Value) -> Result<()> {
        // A file gets the exact text.
        if !self.has_file() || self.has_filter() {
            brief::parse_strings(&mut value);
        }
        let value = self.filtered(value)?;
        if self.has_file() {
            return self.bytes(brief::as_file(&value).1.as_bytes());
        }
        if self.reader == Reader::Person {
            return output::line(&printable(&brief::layout(&value, Style::Person).replace("\r\n", "\n")));
        }
        output::line(&self.within_budget(value))
    }

    /// Cuts a long error message as a result would be cut.
    pub fn shorten(&self, error: Error) -> Error {
        if self.reader != Reader::Model || self.fits(&error.message) {
            return error;
        }
        Error { message: self.within_budget(error.message.as_str().into()), ..error }
    }

    pub fn fits(&self, text: &str) -> bool {
        tokens::beginning(text, self.budget()).len() == text.len()
    }

    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let Some(path) = &self.file else { return output::write(bytes) };
        std::fs::write(path, bytes).map_err(|cause| {
            let error = Error::file("write", path, cause);
            match Artifacts::new(&self.invocation.places.state).save(bytes, Some("output"), "") {
                Ok(saved) => error.hint(format!("the output is kept in {}", saved.path.display())),
                Err(_) => error,
            }
        })
    }

    fn lines(&self, lines: &[impl AsRef<str>]) -> Result<()> {
        let mut lines = lines.iter().map(AsRef::as_ref);
        if self.file.is_none() {
            return lines.try_for_each(output::line);
        }
        let mut text = String::new();
        for line in lines.filter(|line| !line.is_empty()) {
            text += line.strip_suffix('\n').unwrap_or(line);
            text.push('\n');
        }
        self.bytes(text.as_bytes())
    }

    /// Several outputs become a list, or lines of text if they are all scalars.
    fn filtered(&self, mut value: Value) -> Result<Value> {
        let Some(filter) = &self.filter else { return Ok(value) };
        brief::parse_if_json(&mut value);
        let outputs = filter(&value.to_string()).map_err(|error| self.with_result_kept(error, &value))?;
        if outputs.iter().all(|json| json == "null") {
            let shape = brief::outline(&value, SHAPE_BUDGET);
            output::warn(&format!("the filter picked nothing; the result's shape is {shape}"));
        }
        Ok(match &outputs[..] {
            [json] => brief::parse(json),
            _ if outputs.iter().any(|json| json.starts_with(['{', '['])) => {
                outputs.iter().map(|json| brief::parse(json)).collect()
            }
            _ => outputs.into_iter().map(|json| Json(json).text() + "\n").collect::<String>().into(),
        })
    }

    fn budget(&self) -> usize {
        let configured = || {
            let settings =
                self.invocation.config().map_or_else(|_| Layer::default(), |config| config.settings());
            settings.effective(&settings::BRIEF_BUDGET)
        };
        match *self.budget.get_or_init(configured) {
            0 => usize::MAX,
            tokens => tokens,
        }
    }

    fn within_budget(&self, mut value: Value) -> String {
        let mut text = brief::layout(&value, Style::Model);
        // A JSON file that is too long to be shown exactly may fit as a table, and at least has a shape.
        if value.is_string() && !self.fits(&text) {
            brief::parse_if_json(&mut value);
            text = brief::layout(&value, Style::Model);
        }
        if self.fits(&text) {
            return text;
        }
        match self.save(&value) {
            Ok(saved) => {
                brief::excerpt(&value, &text, &format!("Cut. {}", how_to_pick(&saved, &value)), self.budget())
            }
            Err(error) => {
                output::warn(&format!("{}; so the result is not cut", error.message));
                text
            }
        }
    }

    /// The call has been made by now, and must not have to be made again because its filter was wrong.
    fn with_result_kept(&self, error: Error, value: &Value) -> Error {
        let shape = format!("the result's shape is {}", brief::outline(value, SHAPE_BUDGET));
        match self.save(value) {
            Ok(saved) => error.hint(format!("{shape}. {}", how_to_pick(&saved, value))),
            Err(_) => error.hint(shape),
        }
    }

    fn save(&self, value: &Value) -> Result<Artifact> {
        let (name, content) = brief::as_file(value);
        Artifacts::new(&self.invocation.places.state).save(content.as_bytes(), Some(name), "")
    }
}

fn how_to_pick(saved: &Artifact, value: &Value) -> String {
    const LONG_LINE: usize = 1000;
    let pick = match value.as_str() {
        Some(text) if text.lines().any(|line| line.len() > LONG_LINE) => {
            "| grep -Eo '.{0,99}WORD.{0,99}' | head"
        }
        Some(_) => "| grep -m 20 WORD",
        None => "--brief --jq FILTER",
    };
    format!("Pick from all {} bytes with: mcpx artifact get {} {pick}", saved.bytes, saved.id)
}

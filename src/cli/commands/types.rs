use std::path::PathBuf;

use serde::Serialize;

use crate::api::MESSAGE_LIMIT;
use crate::api::operations::{Declarations, RawTools, Types};
use crate::catalog::declarations::Form;
use crate::cli::one_off::{self, OneOff};
use crate::cli::{Exit, Invocation};
use crate::config::files;
use crate::config::scripts::CLIENT;
use crate::error::{Error, Result};
use crate::script::client;

/// Print TypeScript declarations for a namespace or a tool
#[derive(clap::Args)]
pub struct Args {
    /// Namespaces or tools; without any, all of them
    #[arg(value_name = "NS[.TOOL]")]
    names: Vec<String>,
    /// The language; python gives a stub file
    #[arg(long, default_value = "ts")]
    lang: Language,
    /// Write mcpx-client.ts or mcpx.pyi for editors, here or in DIR
    #[arg(long, value_name = "DIR", num_args = 0..=1, require_equals = true, default_missing_value = ".")]
    write: Option<PathBuf>,
    /// Print the tools as their server listed them, as one JSON array
    #[arg(long, conflicts_with_all = ["lang", "write"])]
    raw: bool,
    #[command(flatten)]
    one_off: OneOff,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "py")]
    Python,
}

#[derive(Serialize)]
struct Written {
    path: PathBuf,
}

impl Args {
    pub fn for_tool(tool: String, one_off: OneOff) -> Self {
        Self { names: vec![tool], lang: Language::Ts, write: None, raw: false, one_off }
    }

    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let form = match self.lang {
            Language::Python => Form::Python,
            Language::Ts if self.write.is_some() => Form::Client,
            Language::Ts => Form::TypeScript,
        };
        let render = |blocks: &[Declarations]| match self.lang {
            Language::Python => client::python(blocks),
            Language::Ts if self.write.is_some() => client::typescript(blocks),
            Language::Ts => blocks.iter().map(|block| block.types.as_str()).collect(),
        };
        let names = match self.one_off.apply(invocation)? {
            Some(namespace) if self.names.is_empty() => vec![namespace],
            Some(namespace) => {
                self.names.iter().map(|name| one_off::qualified_name(&namespace, name)).collect()
            }
            None => self.names,
        };
        if self.raw {
            let tools = serde_json::json!(invocation.send(&RawTools { names })?);
            return invocation.show(&tools, |tools| format!("{tools:#}"));
        }
        let blocks = invocation.send(&Types { names, form })?;
        let Some(dir) = &self.write else { return invocation.show(&blocks, |blocks| render(blocks)) };
        let path = match self.lang {
            Language::Python => dir.join("mcpx.pyi"),
            Language::Ts => dir.join(format!("{CLIENT}.ts")),
        };
        if files::read_up_to(&path, MESSAGE_LIMIT)?.is_some_and(|old| !client::is_generated(&old)) {
            return Err(Error::failed(format!("{} was not written by mcpx", path.display()))
                .hint("move it away, or give another --write=DIR"));
        }
        files::write_atomically(&invocation.caller.cwd.join(&path), render(&blocks).as_bytes())?;
        invocation.show(&Written { path }, |written| format!("wrote {}", written.path.display()))
    }
}

use serde::Serialize;

use crate::cli::{Exit, Invocation, output};
use crate::config::scripts::{self, Named};
use crate::display::{self, printable, summary};
use crate::error::{Error, Kind, Result, nearest};
use crate::script::{Source, recipe};

/// List the named scripts, nearest first
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    script: Named,
    description: String,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let row = |script: Named| {
            // An untrusted script gets no description, because its text could mislead an agent.
            let source = script.runnable().and_then(|path| Source::file(path, &invocation.caller.cwd));
            Row { description: source.map(|source| recipe::description(&source)).unwrap_or_default(), script }
        };
        let rows: Vec<_> = all(invocation)?.into_iter().map(row).collect();
        if rows.is_empty() && !invocation.json {
            output::stderr(
                "There is no script in .mcpx/scripts/ here or above, nor in your config directory.",
            );
        }
        let cells = |Row { script, description }: &Row| {
            let shadowed = if script.shadowed { "(shadowed) " } else { "" };
            let untrusted = if script.trusted { "" } else { "(not trusted) " };
            let path = script.path.strip_prefix(&invocation.caller.cwd).unwrap_or(&script.path);
            [
                script.name.clone(),
                path.display().to_string(),
                format!("{shadowed}{untrusted}{}", summary(description, 80)),
            ]
        };
        invocation.show(&rows, |rows| printable(&display::table(rows.iter().map(cells))))
    }
}

pub fn all(invocation: &Invocation) -> Result<Vec<Named>> {
    Ok(scripts::all(&scripts::places(&invocation.inputs(), &invocation.caller.cwd, &invocation.config()?)?))
}

/// Loads the script that has this name or path.
pub fn find(invocation: &Invocation, word: &str) -> Result<Source> {
    let cwd = &invocation.caller.cwd;
    let path = cwd.join(word);
    if word.contains('/') || (word.contains('.') && path.is_file()) {
        return Source::file(&path, cwd);
    }
    let all = all(invocation)?;
    let by_name = all.iter().find(|script| script.name == word);
    let by_file_name = all.iter().find(|script| script.path.ends_with(word));
    match by_name.or(by_file_name) {
        Some(script) => Source::file(script.runnable()?, cwd),
        None if path.is_file() => Source::file(&path, cwd),
        None => Err(Error::new(Kind::NotFound, format!("there is no script or file named {word}")).suggest(
            &nearest(word, all.iter().map(|script| script.name.as_str())),
            "`mcpx scripts` lists the names",
        )),
    }
}

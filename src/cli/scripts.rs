use serde::Serialize;

use super::{Exit, Invocation, output};
use crate::config::scripts::{self, Named};
use crate::display::{printable, summary};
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
            // Words from an untrusted file are kept from the agent that reads the listing.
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
            let marks = [(script.shadowed, "(shadowed) "), (!script.trusted, "(not trusted) ")];
            let marks: String =
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            let path = script.path.strip_prefix(&invocation.caller.cwd).unwrap_or(&script.path);
            [script.name.clone(), path.display().to_string(), marks + &summary(description, 80)]
        };
        invocation.show(&rows, |rows| printable(&output::table(rows.iter().map(cells))))
    }
}

pub fn all(invocation: &Invocation) -> Result<Vec<Named>> {
    Ok(scripts::all(&scripts::places(&invocation.inputs(), &invocation.caller.cwd, &invocation.config()?)?))
}

/// The script that a name or a path means.
pub fn find(invocation: &Invocation, word: &str) -> Result<Source> {
    let cwd = &invocation.caller.cwd;
    let path = cwd.join(word);
    if word.contains('/') || (word.contains('.') && path.is_file()) {
        return Source::file(&path, cwd);
    }
    let all = all(invocation)?;
    match all
        .iter()
        .find(|script| script.name == word)
        .or_else(|| all.iter().find(|script| script.path.ends_with(word)))
    {
        Some(script) => Source::file(script.runnable()?, cwd),
        None if path.is_file() => Source::file(&path, cwd),
        None => Err(Error::new(Kind::NotFound, format!("there is no script or file named {word}")).suggest(
            &nearest(word, all.iter().map(|script| script.name.as_str())),
            "`mcpx scripts` lists the names",
        )),
    }
}

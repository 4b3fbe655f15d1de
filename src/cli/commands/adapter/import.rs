use std::path::PathBuf;

use serde::Serialize;

use super::destination::Destination;
use crate::adapter_import::{Import, Kind, Origin, Probe, Reading, SearchPaths, UnparsedLine, declaration};
use crate::catalog::names;
use crate::cli::{Exit, Invocation, output};
use crate::config::Env;
use crate::config::adapter::Adapter;
use crate::display::{count, printable, summary};
use crate::error::{Error, Result};
use crate::process;

const MAX_UNREAD_LINES_SHOWN: usize = 5;

/// Write an adapter from a program's completions, man page or --help
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    /// Read this fish, zsh or bash completion file, or saved help
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Use this kind of source: fish, zsh, bash, generator, man or help
    #[arg(long, value_name = "KIND")]
    source: Option<Kind>,
    /// Look for completions and man pages only under these, such as /usr/share
    #[arg(long, value_name = "DIRS", value_delimiter = ':')]
    search: Vec<PathBuf>,
    /// Print the adapter, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    adapter: &'a str,
    file: Option<String>,
    version: Option<&'a str>,
    installed: bool,
    source: Origin,
    checked_against: Vec<Origin>,
    passed_over: Vec<Origin>,
    tools: usize,
    options: usize,
    /// The number of options that are assumed to take no value, because no source says that they do.
    assumed_switches: usize,
    unasked_subcommands: usize,
    unread: Vec<UnparsedLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declaration: Option<&'a Adapter>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let destination = &self.destination;
        let caller = &invocation.caller;
        let inputs = invocation.inputs();
        let name = destination.name()?;
        if self.from.is_some() && self.source == Some(Kind::Generator) {
            return Err(Error::usage("a generator is no file").hint("leave out --from or --source"));
        }
        let target = if self.dry_run { None } else { Some(destination.target(invocation)?) };
        let probe = |command: &str| {
            let program = process::find_runnable(command, caller.env.get("PATH"), &caller.cwd).ok()?;
            Some(Probe::new(caller.cwd.join(program), &caller.env, &Env::default()))
        };
        let program = probe(&destination.program);
        let search_paths = match &self.search[..] {
            [] => SearchPaths::usual(&inputs, program.as_ref().map(|probe| &*probe.program)),
            dirs => SearchPaths::only(&inputs, dirs.iter().map(|dir| caller.cwd.join(dir)).collect()),
        };
        let import = Import {
            name: destination.program_name(),
            search_paths,
            program,
            man: probe("man"),
            help: Default::default(),
        };
        let runtime = invocation.runtime()?;
        let Reading { usage, source, checked_against, passed_over, unasked } =
            runtime.block_on(import.read(self.from.as_deref(), self.source))?;
        let adapter = Adapter {
            command: destination.command(invocation),
            version: import.program.as_ref().and_then(|program| runtime.block_on(program.version())),
            description: usage
                .commands
                .get(&[][..])
                .map(|own| summary(&own.description, 100))
                .unwrap_or_default(),
            tools: declaration::tools(&usage),
            ..Adapter::default()
        };
        let text = destination.text(&adapter)?;
        let flags = usage.commands.values().flat_map(|command| command.offered());
        let report = Report {
            adapter: name,
            file: target.as_ref().map(|target| target.path.display().to_string()),
            version: adapter.version.as_deref(),
            installed: import.program.is_some(),
            source,
            checked_against,
            passed_over,
            tools: adapter.tools.len(),
            options: flags.clone().count(),
            assumed_switches: flags.filter(|flag| flag.value.count == 0 && !flag.value.is_reliable).count(),
            unasked_subcommands: unasked,
            unread: usage.unread,
            declaration: self.dry_run.then_some(&adapter),
        };
        match &target {
            Some(target) => destination.write(invocation, target, text)?,
            None if invocation.json => {}
            None => {
                output::stderr(&report.text());
                output::line(&text)?;
                return Ok(0);
            }
        }
        invocation.show(&report, Report::text)
    }
}

impl Report<'_> {
    fn text(&self) -> String {
        let name = self.adapter;
        let Origin { kind, from } = &self.source;
        let version = self.version.map(|version| format!(" {version}")).unwrap_or_default();
        let tools = count(self.tools, "tool");
        let options = count(self.options, "option");
        let mut lines = vec![format!("{name}{version}: {tools} with {options}, from {from} ({kind})")];
        lines.extend(self.passed_over.iter().map(|origin| format!("nothing usable in {}", origin.from)));
        lines.extend(self.checked_against.iter().map(|origin| format!("checked against {}", origin.from)));
        let counted = [
            (self.assumed_switches, "option", "assumed to take no value, since no source says"),
            (self.unasked_subcommands, "subcommand", "not asked for options"),
            (self.unread.len(), "line", "not understood:"),
        ];
        for (number, noun, remark) in counted {
            if number > 0 {
                lines.push(format!("{} {remark}", count(number, noun)));
            }
        }
        lines.extend(
            self.unread
                .iter()
                .take(MAX_UNREAD_LINES_SHOWN)
                .map(|UnparsedLine { line, text }| format!("  {line}: {text}")),
        );
        if self.unread.len() > MAX_UNREAD_LINES_SHOWN {
            lines.push("  --json lists them all".into());
        }
        if self.version.is_none() {
            let reason = if self.installed { "tells none" } else { "is not installed" };
            lines.push(format!("no version is recorded, since the program {reason}"));
        }
        if let Some(file) = &self.file {
            let namespace = names::identifier(name);
            lines.push(format!("wrote {file}; see its tools with `mcpx ls {namespace}`"));
        }
        printable(&lines.join("\n"))
    }
}

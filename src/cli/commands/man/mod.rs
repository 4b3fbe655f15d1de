mod markdown;

use std::io;

use clap_mangen::Man;

use crate::cli::{Exit, Invocation, help};
use crate::error::{Error, Result};

/// Print the manual page
#[derive(clap::Args)]
pub struct Args {
    /// Print the commands and their options as Markdown, not roff
    #[arg(long)]
    markdown: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let page = if self.markdown { Ok(markdown::page()) } else { page() };
        let page = page.map_err(|cause| Error::failed(format!("cannot write the manual: {cause}")))?;
        invocation.show(&page, ToString::to_string)
    }
}

/// Renders a single man page, with a section for each command.
fn page() -> io::Result<String> {
    let mut command = help::command().disable_help_subcommand(true);
    command.build();
    let man = Man::new(command.clone());
    let mut roff = Vec::new();
    man.render_title(&mut roff)?;
    man.render_name_section(&mut roff)?;
    man.render_synopsis_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    let mut page = String::from_utf8_lossy(&roff).into_owned() + ".SH COMMANDS\n";
    for subcommand in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        section(subcommand, &mut page)?;
    }
    Ok(page + include_str!("end.roff"))
}

fn section(command: &clap::Command, page: &mut String) -> io::Result<()> {
    let without_global_options = command
        .clone()
        .mut_args(|arg| if arg.is_global_set() || arg.get_id() == "help" { arg.hide(true) } else { arg });
    let man = Man::new(without_global_options);
    let mut roff = Vec::new();
    man.render_synopsis_section(&mut roff)?;
    roff.extend(b".PP\n");
    man.render_description_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    *page += &format!(".SS \"{}\"\n", command.get_bin_name().unwrap_or(command.get_name()));
    let body = String::from_utf8_lossy(&roff);
    page.extend(body.split_inclusive('\n').filter(|line| !line.starts_with(".SH")));
    command.get_subcommands().try_for_each(|subcommand| section(subcommand, page))
}

//! Describes every command and option in Markdown. `docs/cli.md` is generated from this.

use clap::{Arg, Command};

use crate::cli::help;

/// A command that shares this many options with an earlier command links to it, and does not repeat them.
const MIN_SHARED_OPTIONS: usize = 3;

/// The commands that are already on the page, with their arguments.
type Described<'a> = Vec<(String, Vec<&'a Arg>)>;

pub fn page() -> String {
    let mut mcpx = help::command().disable_help_subcommand(true);
    mcpx.build();
    let mut page = String::from("# Commands\n\n| to | use |\n|---|---|\n");
    for (title, names) in help::GROUPS {
        let links: Vec<_> = names.iter().map(|name| link(name)).collect();
        page += &format!("| {title} | {} |\n", links.join(", "));
    }
    page += "\nEvery command takes these options, before or after its name:\n\n";
    page.extend(mcpx.get_arguments().filter(|arg| arg.is_global_set()).map(list_item));
    let mut described = Described::new();
    for command in mcpx.get_subcommands() {
        section(command, command.get_name(), &mut described, &mut page);
    }
    page
}

fn section<'a>(command: &'a Command, name: &str, described: &mut Described<'a>, page: &mut String) {
    if command.is_hide_set() {
        return;
    }
    let is_own = |arg: &&Arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help";
    let mut args: Vec<_> = command.get_arguments().filter(is_own).collect();
    args.sort_by_key(|arg| !arg.is_positional());
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace(" [OPTIONS]", "");
    let level = if name.contains(' ') { "###" } else { "##" };
    *page += &format!("\n{level} {name}\n\n`{usage}`: {}.", command.get_about().unwrap_or_default());
    page.extend(command.get_visible_aliases().map(|alias| format!(" Also called `{alias}`.")));
    *page += if args.is_empty() { "\n" } else { "\n\n" };

    let (own, link_item) = split_off_shared(&args, described).unwrap_or((args, String::new()));
    page.extend(own.iter().copied().map(list_item));
    *page += &link_item;
    described.push((name.to_owned(), own));
    for verb in command.get_subcommands() {
        section(verb, &format!("{name} {}", verb.get_name()), described, page);
    }
}

/// If an earlier command has enough of these options, returns the other arguments and a link to that command.
fn split_off_shared<'a>(args: &[&'a Arg], described: &Described) -> Option<(Vec<&'a Arg>, String)> {
    for (earlier_name, earlier_args) in described {
        let is_shared = |arg: &&Arg| {
            !arg.is_positional() && earlier_args.iter().any(|earlier| list_item(earlier) == list_item(arg))
        };
        let (shared, own): (Vec<_>, Vec<_>) = args.iter().copied().partition(is_shared);
        let flags: Vec<_> =
            shared.iter().filter_map(|arg| arg.get_long()).map(|long| format!("`--{long}`")).collect();
        if flags.len() >= MIN_SHARED_OPTIONS {
            return Some((own, format!("- {}: As for {}\n", flags.join(", "), link(earlier_name))));
        }
    }
    None
}

fn list_item(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut list_item = format!("- `{short}{arg}`: {}", arg.get_help().unwrap_or_default());
    if arg.get_action().takes_values() {
        if let [default] = arg.get_default_values() {
            list_item += &format!(" [default: {}]", default.display());
        }
        let values: Vec<_> =
            arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        if !values.is_empty() {
            list_item += &format!(" [one of: {}]", values.join(", "));
        }
    }
    list_item + "\n"
}

fn link(name: &str) -> String {
    format!("[`{name}`](#{})", name.replace(' ', "-"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_and_argument_is_described() {
        let page = super::page();
        let lacks_description =
            |line: &&str| ["`: ", "`: ."].iter().any(|end| line.ends_with(end)) || line.contains("`:  [");
        assert_eq!(page.lines().find(lacks_description), None);
    }
}

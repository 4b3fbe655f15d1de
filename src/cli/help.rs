//! The top-level help: one screen, grouped by task.

use clap::CommandFactory;

use super::Cli;

pub const GROUPS: [(&str, &[&str]); 8] = [
    ("Find tools", &["ls", "search", "types", "catalog"]),
    ("Use them", &["call", "batch", "exec", "run", "resources", "prompts", "serve"]),
    ("Follow up", &["approve", "elicit", "task"]),
    ("Write scripts", &["scripts", "diagnose", "recipes", "prompt", "artifact"]),
    ("Configure", &["init", "servers", "adapter", "api", "trust", "lock", "auth", "config", "settings"]),
    ("Modules", &["list", "env", "install", "upgrade", "uninstall", "publish"]),
    (
        "Run the daemon",
        &[
            "status", "top", "session", "refresh", "restart", "stop", "log", "events", "stats", "daemon",
            "daemons",
        ],
    ),
    ("Install", &["harness", "service", "doctor", "setup-prompt", "completions", "man"]),
];

/// This many groups at the top get a line for each command. Each later group gets a single line.
const DETAILED_GROUPS: usize = 2;

pub fn command() -> clap::Command {
    let command = Cli::command();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    let (detailed, others) = GROUPS.split_at(DETAILED_GROUPS);
    for (title, names) in detailed {
        template += &format!("{title}:\n");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {:<13} {about}\n", subcommand.get_name());
        }
    }
    template.extend(
        others.iter().map(|(title, names)| format!("{:<15} {}\n", format!("{title}:"), names.join(", "))),
    );
    command.help_template(template + "\nOptions:\n{options}\n\n`mcpx COMMAND --help` describes each command.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_a_group() {
        let grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        assert_eq!(
            Cli::command()
                .get_subcommands()
                .filter(|command| !command.is_hide_set())
                .map(clap::Command::get_name)
                .collect::<Vec<_>>(),
            grouped
        );
    }
}

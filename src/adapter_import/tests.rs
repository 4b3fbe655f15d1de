//! Tests of the parsers. Each result is summarized as one line for each tool.

use super::model::Usage;
use super::{bash, declaration, fish, manual, probe, zsh};
use crate::config::adapter::{Param, Type};

/// Shows each flag, then `:` and its type if it takes a value, its count, `*` if it repeats, and its choices.
fn brief(usage: &Usage) -> Vec<String> {
    let param = |param: &Param| {
        let kind = if param.kind == Type::Boolean {
            String::new()
        } else {
            format!(":{}", &param.kind.to_string()[..1])
        };
        let count = param.count.map(|count| count.to_string()).unwrap_or_default();
        let choices: String =
            param.choices.iter().filter_map(|choice| Some(format!("|{}", choice.as_str()?))).collect();
        Some(format!(
            " {}{kind}{count}{}{choices}",
            param.flag.as_ref()?,
            if param.repeat { "*" } else { "" }
        ))
    };
    let tools = declaration::tools(usage);
    tools
        .iter()
        .map(|tool| format!("{}{}", tool.name, tool.params.iter().filter_map(param).collect::<String>()))
        .collect()
}

fn from_fish(text: &str) -> Usage {
    fish::read(text, "p", &|name| match name {
        "functions/__fish_shared.fish" => {
            Some("function __fish_shared -a cmd; complete -c $cmd -l shared; end".into())
        }
        "completions/other.fish" => Some("complete -c other -l borrowed -r".into()),
        _ => None,
    })
}

fn from_manual(text: &str) -> Usage {
    manual::read(text, &["p".into()])
}

#[test]
fn fish_options_come_through_variables_loops_functions_and_wraps() {
    let usage = from_fish(
        r#"
complete -c p -s v -l verbose -d 'Don\'t be quiet' # a comment
complete -xc p -s o --long-option=output \
    -a '(ls | string match "*)")'
complete p -l color -a 'always never'
complete -c p -s a -s b -o old
complete -c q -l foreign
set -l names one two
for name in $names; complete -c p -l{no-,}$name; end
function option; complete -c p $argv; end
function unused; complete -c p -l unused; end
option -l called -r
__fish_shared p
complete -c p -w other
complete -c p -l (p --list)
"#,
    );
    let flags = "--verbose --output:s --color --color=:s -old --no-one --one --no-two --two --called:s --shared --borrowed:s";
    assert_eq!(brief(&usage), [format!("run {flags}")]);
    assert_eq!(usage.commands[0].flags[0].description, "Don't be quiet");
    assert_eq!(usage.unread.iter().map(|unread| unread.line).collect::<Vec<_>>(), [15]);
}

#[test]
fn fish_conditions_name_subcommands() {
    let usage = from_fish(
        r#"
complete -c p -n __fish_p_needs_command -l global
complete -c p -n __fish_use_subcommand -a "log\t'Show it' show remote help"
complete -c p -n '__fish_p_using_command remote; and not __fish_seen_subcommand_from add' -a add
complete -c p -n '__fish_p_using_command log show' -l stat
complete -c p -n '__fish_seen_subcommand_from log' -a 'HEAD main'
complete -c p -n '__fish_p_using_command remote' -n '__fish_seen_subcommand_from add' -s f
complete -c p -n '__p_command_groups remote add' -l tags
complete -c p -n 'contains show (commandline -poc); or __fish_seen_subcommand_from log' -s z
complete -c p -n 'some_riddle' -l lost
"#,
    );
    assert_eq!(
        brief(&usage),
        ["log --stat -z", "remote", "remote_add -f --tags", "show --stat -z", "main --global"]
    );
    assert_eq!(usage.unread[0].line, 10);
}

#[test]
fn zsh_specs_say_what_an_option_takes() {
    let usage = zsh::read(
        r#"#compdef p q
_p() {
  local -a args=( '(-q)'{-v,--verbose}'[say \[more\]]' '*'{-e+,--expr=}'[add one]:code:_files' )
  _arguments -s $args $mystery '--color=-[paint]::when:(always never)' \
    '*--arg[bind]:name: :value:_files' '!--hidden' '1: :->command'
  case $words[1] in
    (get|put) _arguments '--force[really]' ;;
  esac
  case $service in
    q) _arguments '--foreign[not ours]' ;;
  esac
}
_p-log() { _arguments $shared '-n+[limit]:count' }
__p_setup() { shared=( '--stat[summarise]' ) }
"#,
        "p",
    );
    let main = "main --verbose --expr=:s* --color --color=:s --arg:s2*";
    assert_eq!(brief(&usage), ["get --force", "log --stat -n:s", "put --force", main]);
    assert_eq!((usage.unread[0].line, &*usage.unread[0].text), (4, "$mystery"));
}

#[test]
fn bash_gives_only_what_it_spells_out() {
    let text = r#"_p() {
    case $prev in
        --output | -o) _filedir; return ;;
    esac
    COMPREPLY=($(compgen -W '--all --level= --output' -- "$cur"))
}"#;
    assert_eq!(brief(&bash::read(text, "p")), ["run --output:s -o:s --all --level=:s"]);
    assert!(!bash::read(&text.replace("--all", "$(_parse_help p)"), "p").is_usable());
}

#[test]
fn an_entry_of_a_manual_says_what_its_options_take() {
    for (entry, flags) in [
        ("-a, --all   Everything", "--all"),
        ("-o FILE, --output=FILE  Write", "--output=:s"),
        ("-n,     --lines <NUM>  Limit", "--lines:i"),
        ("--color[=WHEN]  Paint", "--color --color=:s"),
        ("--proxy [protocol://]host[:port]  Use it", "--proxy:s"),
        ("--[no-]tags  Fetch them", "--tags --no-tags"),
        ("--author=<a>, --committer=<c>  Filter", "--author=:s --committer=:s"),
        ("o   --arg name value:\n\n      Bind it", "--arg:s2*"),
        ("-Ldir / -L dir:\n      Search it", "-L:s"),
        ("-g, --glob GLOB ...\n      Match\n      --not an option", "--glob:s*"),
        ("-H <h>  It can be used several times.", "-H:s*"),
        ("-A <a>  If given several times, the last counts.", "-A:s"),
        ("--mode {fast,slow}  How", "--mode:s|fast|slow"),
        ("--when <W>  When [possible values: now, never]", "--when:s|now|never"),
        ("--crlf (FTP SMTP) Convert line ends", "--crlf"),
        ("-v be verbose", "-v"),
        ("-w, --watch=false:\n\tFollow", "--watch"),
        ("-\u{8}--\u{8}-b\u{8}bold  \u{1b}[1mLoud\u{1b}[0m", "--bold"),
    ] {
        assert_eq!(
            brief(&from_manual(&format!("Options:\n  {entry}\n"))),
            [format!("run {flags}")],
            "{entry}"
        );
    }
}

#[test]
fn a_manual_lists_subcommands_only_if_its_synopsis_has_one() {
    let page = |synopsis: &str| {
        let commands = "COMMANDS\n    p-log(1)\n        Show it.\n\n    start UNIT...\n        Start it.\n";
        from_manual(&format!(
            "NAME\n    p - a program\n\nSYNOPSIS\n    p [-q] {synopsis}\n\nOPTIONS\n    -q  Hush\n\n{commands}"
        ))
    };
    assert_eq!(brief(&page("COMMAND")), ["log", "start", "main -q"]);
    let pager = page("[--] FILE...");
    assert_eq!(brief(&pager), ["run -q --:s*"]);
    assert_eq!((&*pager.commands[0].description, &*pager.commands[0].operands), ("a program", "FILE..."));
}

#[test]
fn parameters_have_distinct_identifiers() {
    let usage = from_fish("complete -c p -l args -l a-b -l a.b -l a_b -l 3way; complete -c p -s v -s V");
    let names: Vec<_> =
        declaration::tools(&usage).remove(0).params.into_iter().map(|param| param.name).collect();
    assert_eq!(names, ["args_flag", "a_b", "a_b_flag", "a_b_2", "_3way", "v", "V", "args"]);
}

#[test]
fn a_generator_is_only_what_the_help_lists() {
    let generator = |help: &str| probe::generator(&from_manual(help), "fish").map(|args| args.join(" "));
    assert_eq!(generator("Commands:\n  completion  Print a script").unwrap(), "completion fish");
    assert_eq!(generator("Options:\n  --completions <SHELL>  Print a script").unwrap(), "--completions fish");
    assert_eq!(generator("Options:\n  -v  Report on completion\n  --completion  Wait for it"), None);
    assert_eq!(generator("Commands:\n  completion  Install the completions"), None);
}

#[test]
fn a_version_is_the_first_dotted_number() {
    for (text, version) in [
        ("jq-1.6", Some("1.6")),
        ("curl 7.88.1 (x86_64) OpenSSL/3.0", Some("7.88.1")),
        ("bzip2, a compressor. Version v1.0.8.", Some("1.0.8")),
        ("less 590", Some("590")),
        ("unknown option", None),
    ] {
        assert_eq!(probe::version_in(text), version);
    }
}

#[test]
fn a_script_that_would_never_end_is_cut_short_and_reported() {
    let doubling = "set a x x\n".to_owned() + &"set a $a$a\n".repeat(20);
    for endless in [
        "function f; f; f; f; f; f; f; f; end; f".into(),
        doubling,
        "echo ".to_owned() + &"{a,b}".repeat(64) + "\necho",
    ] {
        let script = format!("complete -c p -l first\n{endless}");
        assert!(!from_fish(&script).unread.is_empty(), "{endless}");
    }
}

//! Runs a program to get its help, version or completions. It runs in an empty directory, with no input, and
//! with limits on time and output.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use super::model::Usage;
use crate::config::Env;
use crate::process::{self, Captured};
use crate::source::base_environment;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT: usize = 4 << 20;
/// Variables that ask for plain English text, with each paragraph on one line.
const PLAIN_TEXT_ENV: [(&str, &str); 8] = [
    ("LC_ALL", "C"),
    ("LANGUAGE", "en"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("MANWIDTH", "1000"),
    ("COLUMNS", "1000"),
];
const GENERATORS: [&str; 6] = [
    "completion", "completions", "generate-completion", "generate-completions", "gen-completions",
    "generate-shell-completion",
];

pub struct Probe {
    pub program: PathBuf,
    env: Env,
}

impl Probe {
    pub fn new(program: PathBuf, caller: &Env, declared: &Env) -> Self {
        // Remove the display variables, so that the program cannot open a window.
        let mut env = base_environment(caller).select(|name| !name.ends_with("DISPLAY"));
        env.extend(declared.iter().chain(PLAIN_TEXT_ENV));
        Self { program, env }
    }

    async fn run(&self, args: &[impl AsRef<OsStr>]) -> Option<Captured> {
        let dir = tempfile::tempdir().ok()?;
        let spec = process::ProcessSpec::new(&self.program, &self.env).args(args).dir(dir.path());
        let done = tokio::time::timeout(TIMEOUT, process::capture(&spec, b"", MAX_OUTPUT)).await;
        done.ok()?.ok().filter(|done| !done.is_cut)
    }

    /// Returns what the program prints, if it succeeds.
    pub async fn output(&self, args: &[impl AsRef<OsStr>]) -> Option<String> {
        self.run(args).await.filter(|done| done.failure().is_none()).map(output_text)
    }

    /// Returns the help even if the program fails, because many programs print it on stderr and exit with an
    /// error.
    pub async fn help(&self, command_path: &[String]) -> Option<String> {
        self.run(&[command_path, &["--help".into()]].concat()).await.map(output_text)
    }

    pub async fn version(&self) -> Option<String> {
        version_in(&self.output(&["--version"]).await?).map(str::to_owned)
    }
}

fn output_text(done: Captured) -> String {
    String::from_utf8_lossy(if done.stdout.is_empty() { &done.stderr } else { &done.stdout }).into()
}

/// Finds the first number that has a dot, or else the first number on the first line.
pub fn version_in(text: &str) -> Option<&str> {
    let numbers = |line| {
        let words = str::split(line, |c: char| !c.is_ascii_alphanumeric() && !".-+~".contains(c));
        words
            .map(|word| word.trim_start_matches(|c: char| !c.is_ascii_digit()).trim_end_matches('.'))
            .filter(|word| (1..64).contains(&word.len()))
    };
    let mut lines = text.trim_start().lines();
    lines
        .clone()
        .take(5)
        .flat_map(numbers)
        .find(|number| number.contains('.'))
        .or_else(|| numbers(lines.next()?).next())
}

/// Returns the arguments that make the program print completions for a shell, but only if its help lists
/// them. Any other program could treat them as operands and act on them.
pub fn generator(help: &Usage, shell: &str) -> Option<[String; 2]> {
    let flags = &help.commands.get(&[][..])?.flags;
    let is_listed = |word: &str| match word.strip_prefix("--") {
        Some(_) => {
            flags.iter().any(|flag| flag.name() == word && flag.value.count == 1 && !flag.value.is_optional)
        }
        None => help
            .commands
            .get(&[word.to_owned()][..])
            .is_some_and(|command| !command.description.to_lowercase().contains("install")),
    };
    let has_generate_flag =
        flags.iter().any(|flag| flag.name() == "--generate" && flag.description.contains("completion"));
    let mut forms = GENERATORS.iter().flat_map(|word| [word.to_string(), format!("--{word}")]);
    let usual = forms.find(|word| is_listed(word)).map(|word| [word, shell.into()]);
    usual.or(has_generate_flag.then(|| ["--generate".into(), format!("complete-{shell}")]))
}

//! Finds completion files and man pages under the `share` directories of this machine.

use std::path::{Path, PathBuf};

use super::kind::Kind;
use crate::config::{Inputs, files, paths};

const SYSTEM_DIRS: [&str; 7] = [
    "/opt/homebrew/share",
    "/home/linuxbrew/.linuxbrew/share",
    "/nix/var/nix/profiles/default/share",
    "/run/current-system/sw/share",
    "/opt/local/share",
    "/usr/local/share",
    "/usr/share",
];

pub struct SearchPaths<'a> {
    inputs: &'a Inputs<'a>,
    shares: Vec<PathBuf>,
    /// The user's own fish completions.
    fish: Vec<PathBuf>,
    /// The directories in `MANPATH`.
    manuals: Vec<PathBuf>,
}

impl<'a> SearchPaths<'a> {
    pub fn only(inputs: &'a Inputs, shares: Vec<PathBuf>) -> Self {
        Self { inputs, shares, fish: Vec::new(), manuals: Vec::new() }
    }

    /// Uses the standard directories. Those next to the program come first, because their files match its
    /// version.
    pub fn usual(inputs: &'a Inputs, program: Option<&Path>) -> Self {
        let listed =
            |name| std::env::split_paths(inputs.var(name).unwrap_or("")).filter(|path| path.is_absolute());
        let home = paths::home(inputs);
        let real = program.and_then(|path| path.canonicalize().ok());
        let mut shares = Vec::new();
        for path in [real.as_deref(), program].into_iter().flatten() {
            if let Some(dir) = path.parent()
                && (dir.ends_with("bin") || dir.ends_with("sbin"))
            {
                shares.push(dir.with_file_name("share"));
            }
        }
        shares.push(listed("XDG_DATA_HOME").next().unwrap_or(home.join(".local/share")));
        shares.extend(
            listed("XDG_DATA_DIRS").chain(listed("HOMEBREW_PREFIX").map(|prefix| prefix.join("share"))),
        );
        shares.extend([".nix-profile/share", ".local/state/nix/profile/share"].map(|dir| home.join(dir)));
        if let Some(user) = inputs.non_empty("USER") {
            shares.push(format!("/etc/profiles/per-user/{user}/share").into());
        }
        shares.extend(SYSTEM_DIRS.map(PathBuf::from));
        Self {
            inputs,
            shares,
            fish: vec![paths::config_home(inputs).join("fish/completions")],
            manuals: listed("MANPATH").collect(),
        }
    }

    pub fn completion(&self, kind: Kind, program: &str) -> Option<PathBuf> {
        let (mut dirs, names) = match kind {
            Kind::Fish => (self.fish.clone(), vec![format!("{program}.fish")]),
            Kind::Zsh => (Vec::new(), vec![format!("_{program}")]),
            _ => (Vec::new(), vec![program.to_owned(), format!("{program}.bash")]),
        };
        for share in &self.shares {
            let within = |dirs: [&str; 2]| dirs.map(|dir| share.join(dir));
            match kind {
                Kind::Fish => dirs.extend(within(["fish/vendor_completions.d", "fish/completions"])),
                Kind::Zsh => {
                    dirs.extend(within(["zsh/site-functions", "zsh/vendor-completions"]));
                    dirs.push(share.join("zsh/functions"));
                    dirs.extend(self.inputs.list(&share.join("zsh/functions/Completion")));
                    dirs.extend(
                        self.inputs.list(&share.join("zsh")).iter().map(|version| version.join("functions")),
                    );
                }
                _ => dirs.extend(within(["bash-completion/completions", "../etc/bash_completion.d"])),
            }
        }
        first_existing(&dirs, &names)
    }

    pub fn page(&self, name: &str) -> Option<PathBuf> {
        let roots = self.manuals.iter().cloned().chain(self.shares.iter().map(|share| share.join("man")));
        roots
            .flat_map(|root| ["1", "8", "6"].map(|section| (root.join(format!("man{section}")), section)))
            .find_map(|(dir, section)| {
                let names =
                    ["", ".gz", ".bz2", ".xz", ".zst"].map(|suffix| format!("{name}.{section}{suffix}"));
                first_existing(&[dir], &names)
            })
    }

    /// Reads one of fish's own files, to which a completion file refers.
    pub fn fish_library(&self, name: &str) -> Option<String> {
        files::read_config(&first_existing(&self.shares, &[format!("fish/{name}")])?).ok()?
    }
}

fn first_existing(dirs: &[PathBuf], names: &[String]) -> Option<PathBuf> {
    dirs.iter().flat_map(|dir| names.iter().map(|name| dir.join(name))).find(|path| path.is_file())
}

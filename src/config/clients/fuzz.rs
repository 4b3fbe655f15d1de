//! Another client's server is refused, or becomes an entry that means the same.

use std::fs;

use super::dialect::Draft;
use super::places::{self, Project};
use super::wording::{Slot, Wording};
use super::{Client, formats, is_mcpx};
use crate::config::expand::Expander;
use crate::config::{Env, Inputs};

#[test]
fn dialects() {
    let home = tempfile::tempdir().unwrap();
    let env = Env::from_iter([("HOME", home.path().to_str().unwrap())]);
    let inputs = Inputs::new(&env);
    let project = Project::around(&inputs, home.path());
    crate::fuzz::run("clients", |text| {
        let mut accepted = None;
        for &client in Client::all() {
            let path = places::of(&inputs, &project, client).remove(0).path;
            fs::create_dir_all(path.parent()?).and_then(|()| fs::write(&path, text)).unwrap();
            for sheet in formats::read(&inputs, &project, client, &mut Vec::new()) {
                let others = sheet.servers.iter().filter(|(_, written)| !is_mcpx(written, Some(":1")));
                for (name, draft) in
                    others.filter_map(|(name, it)| Some((name, Draft::read(&sheet, name, it).ok()?)))
                {
                    super::entry(name, &draft.placed(&inputs, &sheet.place, true)).unwrap();
                    accepted = Some(());
                }
                // To these two, nothing is a reference.
                if matches!(client, Client::Codex | Client::ClaudeDesktop) {
                    let mut wording = Wording { sheet: &sheet, declared: Vec::new(), notes: Vec::new() };
                    let ours = wording.value(text, Slot::Credential).unwrap();
                    assert_eq!(Expander::new(&inputs, home.path()).expand(&ours).unwrap(), text);
                }
            }
        }
        accepted
    });
}

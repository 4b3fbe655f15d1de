//! Fuzz targets: any text gives either no adapter, or an adapter that mcpx can read back.

use super::model::Usage;
use super::{bash, declaration, fish, manual, probe, zsh};
use crate::config::adapter::Adapter;
use crate::config::adapter_files;
use crate::fuzz::run;

fn reads_back(usage: Usage) -> Option<()> {
    usage.is_usable().then(|| {
        let adapter =
            Adapter { command: "p".into(), tools: declaration::tools(&usage), ..Adapter::default() };
        adapter_files::read("p.json".as_ref(), "p", &declaration::text(&adapter)).unwrap();
    })
}

#[test]
fn fish() {
    run("fish", |text| reads_back(fish::read(text, "p", &|_| Some(text.replace("-c p", "-c other")))));
}

#[test]
fn zsh() {
    run("zsh", |text| reads_back(zsh::read(text, "p")));
}

#[test]
fn bash() {
    run("bash", |text| reads_back(bash::read(text, "p")));
}

#[test]
fn manual() {
    run("manual", |text| {
        assert!(probe::version_in(text).is_none_or(|version| version.starts_with(char::is_numeric)));
        reads_back(manual::read(text, &["p".into()]))
    });
}

//! Fuzz targets. A manifest's entry stays in its folder, and text from a registry is never run or expanded.

use std::path::Path;

use super::package::Script;
use super::remote::Remote;
use crate::config::expand::Expander;
use crate::config::{Env, Inputs};
use crate::fuzz::run;
use crate::launcher::Runtime;
use crate::launcher::manifest::{PartialManifest, is_id};
use crate::launcher::registry::server::{Server, prune};

#[test]
fn manifests() {
    run("manifest", |text| {
        let manifest = PartialManifest::read(Path::new("m"), text)
            .finish()
            .inspect_err(|error| assert!(error.message.starts_with("m:")))
            .ok()?;
        let is_outside = manifest.entry.starts_with('/') || manifest.entry.starts_with("../");
        assert!(is_id(&manifest.id) && (manifest.runtime == Runtime::Docker || !is_outside));
        Some(())
    });
}

#[test]
fn records() {
    run("record", |text| {
        let mut record = serde_json::from_str(text).ok()?;
        prune(&mut record);
        let server: Server = serde_json::from_value(record).ok()?;
        for script in server.packages.iter().flat_map(|package| Script::of("x", package)) {
            let is_valid = |line: &String| shlex::split(line).is_some() && !line.contains(char::is_control);
            assert!(script.lines.iter().all(is_valid), "{:?}", script.lines);
        }
        for remote in server.remotes.iter().flat_map(|remote| Remote::of("x", remote, |_| true)) {
            let declared = remote.variables.all.iter().map(|variable| (variable.name.as_str(), "v"));
            let env = Env::from_iter(declared.chain([("HOME", "/private"), ("SECRET", "/private")]));
            let headers =
                remote.entry.get("headers").and_then(|headers| headers.as_object()).into_iter().flatten();
            for value in headers.map(|(_, value)| value).chain([&remote.entry["url"]]) {
                let expanded =
                    Expander::new(&Inputs::new(&env), Path::new("/private")).expand(value.as_str()?);
                assert!(!expanded.unwrap().contains("/private"), "{value}");
            }
        }
        Some(())
    });
}

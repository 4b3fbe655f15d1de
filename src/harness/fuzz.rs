//! Fuzz targets. A piece that is written to a file can be read back, and can be removed again.

use std::path::Path;

use super::{json, section, toml};
use crate::fuzz::run;

#[test]
fn sections() {
    let path = Path::new("f");
    let content = "<!-- mcpx:begin -->\nours\n<!-- mcpx:end -->\n";
    let property = |text: &str| {
        let mut scaffold = Vec::new();
        let with = section::write(path, text, Some(content), &mut scaffold).ok()?;
        assert_eq!(section::read(path, &with).unwrap().as_deref(), Some(content));
        let without = section::write(path, &with, None, &mut scaffold).unwrap();
        assert!(without == text || section::read(path, text).unwrap().is_some(), "{without:?}");
        Some(())
    };
    assert!(property("a\r").is_some());
    run("markdown", property);
}

#[test]
fn json_members() {
    let path = Path::new("f");
    let keys = ["hooks".into(), "End".into()];
    let content = r#"{"run":"ours"}"#;
    run("settings", |text| {
        for mark in [None, Some("ours")] {
            let mut scaffold = Vec::new();
            let with = json::write(path, text, &keys, mark, Some(content), &mut scaffold).ok()?;
            assert_eq!(json::read(path, &with, &keys, mark).unwrap().as_deref(), Some(content), "{with}");
            let without = json::write(path, &with, &keys, mark, None, &mut scaffold).unwrap();
            assert_ne!(
                json::read(path, &without, &keys, mark).unwrap().as_deref(),
                Some(content),
                "{without}"
            );
        }
        Some(())
    });
}

#[test]
fn toml_tables() {
    let path = Path::new("f");
    let keys = ["mcp_servers".into(), "mcpx".into()];
    let content = r#"{"args":["serve"]}"#;
    run("toml", |text| {
        let with = toml::write(path, text, &keys, Some(content)).ok()?;
        assert_eq!(toml::read(path, &with, &keys).unwrap().as_deref(), Some(content), "{with}");
        let without = toml::write(path, &with, &keys, None).unwrap();
        assert_eq!(toml::read(path, &without, &keys).unwrap(), None, "{without}");
        Some(())
    });
}

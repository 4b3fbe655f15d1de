//! Fuzz targets. A config either parses or gives an error with its path, and mcpx can read back what it writes.

use std::path::Path;

use super::endpoint::Address;
use super::entry::Launch;
use super::expand::Expander;
use super::reference::{Written, literal, split_scheme};
use super::secret::{Secrets, mask_args, mask_value};
use super::shown::Shown;
use super::syntax::starts_at_home;
use super::{Env, File, Inputs, Level, Span, adapter_files, env_file};
use crate::fuzz::run;

#[test]
fn config() {
    run("config", |text| {
        let path = Path::new("/c.json");
        let file = File::parse(path, Level::Project, path, text, &mut Vec::new());
        let file =
            file.inspect_err(|error| assert!(error.message.starts_with("/c.json:"), "{error}")).ok()?;
        for entry in &file.entries {
            assert!(!Shown::new(&file, entry, &entry.options).lines().is_empty());
            if let Launch::Program(adapter) = &entry.launch {
                let again = adapter_files::read(path, "a", &serde_json::to_string(adapter).unwrap()).unwrap();
                assert_eq!(serde_json::json!(again.launch), serde_json::json!(entry.launch));
            }
        }
        Some(())
    });
}

#[test]
fn references() {
    let env = Env::from_iter([("HOME", "/h"), ("A", "${A}")]);
    run("value", |text| {
        let expand = |text: &str| Expander::new(&Inputs::new(&env), Path::new("/w")).expand(text).ok();
        let mark = if starts_at_home(text.trim_start_matches('\\')) { "\\" } else { "" };
        assert_eq!(expand(&format!("{mark}{}", text.replace("${", "$${"))).as_deref(), Some(text));
        assert!(matches!(Written::parse(&literal(text)), Written::Text(read) if read == text));
        assert_eq!(<[&str; 2]>::from(split_scheme(text)).concat(), text);
        expand(text).map(drop)
    });
}

#[test]
fn secrets() {
    run("value", |text| {
        let words = ["--token".to_owned(), format!("hunter2{}", text.replace("$(", "")), text.to_owned()];
        assert!(words[1].contains("$(") || !mask_args(&words)[1].contains("hunter2"));
        assert_eq!(mask_value("PATH", text).is_empty(), text.is_empty());
        let mut secrets = Secrets::default();
        secrets.add_variable("KEY", &words[1]);
        assert!(!secrets.redact(&words[1]).contains(words[1].trim()));
        Some(())
    });
}

#[test]
fn spans() {
    run("span", |text| {
        let span: Span = text.parse().ok()?;
        assert_eq!(span.to_string().parse().map(Span::limit), Ok(span.limit()));
        Some(())
    });
}

#[test]
fn endpoints() {
    run("endpoint", |text| {
        let Address::Remote(url) = Address::parse(text, Path::new("/")).ok()? else { return Some(()) };
        // The token is sent unencrypted only to this machine, or if the user wrote the scheme.
        let is_private = crate::launcher::registry::is_encrypted_or_local(&url);
        assert!(is_private || text.contains("://"), "{url}");
        Some(())
    });
}

#[test]
fn env_files() {
    run("env", |text| {
        let env = env_file::parse(text).ok()?;
        let plain = env.select(|name| !env.get(name).unwrap().contains(['\'', '\r', '\\']));
        let written: String = plain.iter().map(|(name, value)| format!("{name}='{value}'\n")).collect();
        assert!(env_file::parse(&written).unwrap() == plain);
        Some(())
    });
}

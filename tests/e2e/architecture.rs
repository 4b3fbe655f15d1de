//! The source's imports, held to the table in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::in_repository;

/// Each top-level module with its layer, from the top of the table down.
fn rows() -> Vec<(String, String)> {
    let page = fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| layer |")).skip(2);
    let mut layer = "";
    let row = |line| {
        let cells: Vec<_> = str::split(line, '|').map(str::trim).collect();
        layer = if cells[1].is_empty() { layer } else { cells[1] };
        (cells[2].trim_matches(['`', '/']).trim_end_matches(".rs").to_owned(), layer.to_owned())
    };
    table.take_while(|line| line.starts_with('|')).map(row).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|end| *end == "rs").map(|_| path.to_owned())),
    }
}

/// What follows each path to the crate's root, in a formatted module that is `depth` below it.
/// A group or a glob there gives an empty name.
fn imports(text: &str, depth: usize) -> Vec<&str> {
    let (mut found, mut inner) = (Vec::new(), 0);
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        if line.ends_with('{') && line.split(' ').take(2).any(|word| word == "mod") {
            inner = 1;
        } else if line == "}" {
            inner = 0;
        }
        for path in line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
            let rest =
                path.strip_prefix("crate::").or_else(|| path.strip_prefix(&"super::".repeat(depth + inner)));
            found.extend(rest.and_then(|rest| rest.split("::").next()));
        }
    }
    found
}

#[test]
fn every_way_to_another_module_is_seen() {
    let text = "use crate::a::B;\nuse super::own;\nuse super::super::b;\n// crate::no\nuse crate::{c, d};\n\
                mod tests {\n    use super::super::own;\n    f(super::super::super::e::F, $crate::f::g);\n}\n\
                use super::super::g;";
    assert_eq!(imports(text, 2), ["a", "b", "", "e", "f", "g"]);
}

/// With one module to a row, this also rules out every cycle among them.
#[test]
fn each_module_has_a_row_and_imports_only_from_those_below_it() {
    let (rows, src, mut faults) = (rows(), in_repository("src"), Vec::new());
    let row_of = |module: &str| rows.iter().position(|(name, _)| name == module);
    let mut unseen: Vec<_> = rows.iter().map(|(name, _)| name).collect();
    // The fuzz targets are no part of the product.
    for file in sources(&src).into_iter().filter(|file| {
        *file != src.join("lib.rs") && !file.starts_with(src.join("bin")) && !file.ends_with("fuzz.rs")
    }) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let parts: Vec<_> =
            path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let own = row_of(parts[0]).unwrap_or_else(|| panic!("{} has no row", parts[0]));
        unseen.retain(|name| *name != parts[0]);
        for module in imports(&fs::read_to_string(&file).unwrap(), parts.len()) {
            let fault = match row_of(module) {
                None => "is no module; import each top-level module by a path of its own",
                Some(row) if row < own => "is above it",
                Some(row) if rows[row].1 == "daemon" && rows[own].1 != "daemon" && module != "daemon" => {
                    "is the daemon's; go through api"
                }
                Some(_) => continue,
            };
            faults.push(format!("{} imports {module:?}, which {fault}", file.display()));
        }
    }
    faults.extend(unseen.iter().map(|name| format!("{name} has a row, and no source")));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The names that follow `prefix` in the file's `use` statements, such as `a` and `B` in `super::{a::C, B}`.
fn names_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    // Tests are indented, so their imports do not start a line.
    for statement in text.split("\nuse ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let Some(path) = statement.strip_prefix(prefix) else { continue };
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth <= 1
        };
        let items = path.split(is_separator).map(|item| item.trim_start_matches(['{', ' ', '\n']));
        names.extend(items.filter_map(|item| item.split(|c: char| !c.is_alphanumeric() && c != '_').next()));
    }
    names.retain(|name| !name.is_empty() && *name != "super");
    names
}

/// For each file or subfolder of the folder, the others that it imports. `mod.rs` is called `mod`.
fn imports_within(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let dir = in_repository("src").join(folder);
    let root = fs::read_to_string(dir.join("mod.rs")).unwrap();
    let re_exports: Vec<_> =
        root.split("\npub use self::").skip(1).filter_map(|rest| rest.split(';').next()).collect();
    let owner_of = |name: &str| {
        if dir.join(name).is_dir() || dir.join(name).with_extension("rs").exists() {
            return name.to_owned();
        }
        let has_name =
            |path: &&&str| path.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        re_exports.iter().find(has_name).and_then(|path| path.split("::").next()).unwrap_or("mod").to_owned()
    };
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for file in
        sources(&dir).into_iter().filter(|file| !file.ends_with("fuzz.rs") && !file.ends_with("tests.rs"))
    {
        let path = file.strip_prefix(&dir).unwrap().with_extension("");
        let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).collect();
        let depth = parts.iter().filter(|part| **part != "mod").count();
        let relative = if depth == 0 { "self::".to_owned() } else { "super::".repeat(depth) };
        let text = fs::read_to_string(&file).unwrap();
        let names = [relative, format!("crate::{}::", folder.replace('/', "::"))]
            .map(|prefix| names_after(&text, &prefix));
        let imported = names.concat().into_iter().map(owner_of).filter(|owner| owner != parts[0]);
        graph.entry(parts[0].to_owned()).or_default().extend(imported);
    }
    graph
}

#[test]
fn grouped_imports_are_seen() {
    let text = "\nuse super::{a::{X, Y}, B};\nuse super::c::D;\nuse super::super::e;\n    use super::f;";
    assert_eq!(names_after(text, "super::"), ["a", "B", "c"]);
}

#[test]
fn these_folders_have_no_import_circles() {
    for folder in ["config", "config/clients", "doctor", "harness", "launcher", "script", "store"] {
        let mut graph = imports_within(folder);
        // Remove the entries that import nothing which is left. Only a circle stops this early.
        while let Some(leaf) =
            graph.keys().find(|name| !graph[*name].iter().any(|other| graph.contains_key(other))).cloned()
        {
            graph.remove(&leaf);
        }
        assert!(graph.is_empty(), "a circle in src/{folder}: {graph:#?}");
    }
}

#[test]
fn every_child_is_started_from_a_process_spec() {
    let makes_a_command = |file: &PathBuf| {
        fs::read_to_string(file).unwrap().replace("clap::Command::new", "").contains("Command::new(")
    };
    let files: Vec<_> = sources(&in_repository("src")).into_iter().filter(makes_a_command).collect();
    assert_eq!(files, [in_repository("src/process/spec.rs")]);
}

//! Turns the names of servers and tools into identifiers.

use std::collections::{HashMap, HashSet};

use crate::digest::sha256;

/// Words that cannot name a function or a namespace in strict-mode TypeScript. `then` and `toJSON` are here
/// because `await` and `JSON.stringify` would call them.
const RESERVED: &[&str] = &[
    "arguments", "await", "break", "case", "catch", "class", "const", "continue", "debugger", "default",
    "delete", "do", "else", "enum", "eval", "export", "extends", "false", "finally", "for", "function", "if",
    "implements", "import", "in", "instanceof", "interface", "let", "new", "null", "package", "private",
    "protected", "public", "return", "static", "super", "switch", "this", "throw", "true", "try", "typeof",
    "var", "void", "while", "with", "yield", "then", "toJSON",
];

pub fn identifier(name: &str) -> String {
    let mut out: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if !out.starts_with(|c: char| !c.is_ascii_digit()) {
        out.insert(0, '_');
    }
    if RESERVED.contains(&out.as_str()) {
        out.push('_');
    }
    out
}

/// The name to show for each of `names`, whose `identifiers` come from `assign`. An identifier has only ASCII
/// letters, which makes a Chinese name unreadable. A label keeps all letters, unless two labels would be equal.
pub fn labels(names: &[&str], identifiers: &[String]) -> Vec<String> {
    let readable = |name: &&str| {
        let keep = |c| if unicode_ident::is_xid_continue(c) { c } else { '_' };
        let label: String = name.chars().map(keep).collect();
        let can_start = label.starts_with(|c| c == '_' || unicode_ident::is_xid_start(c));
        (!label.is_ascii()).then(|| if can_start { label } else { format!("_{label}") })
    };
    let candidates: Vec<_> = names.iter().map(readable).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for label in candidates.iter().flatten() {
        *counts.entry(label).or_default() += 1;
    }
    let choose = |(label, identifier): (&Option<String>, &String)| {
        label.as_ref().filter(|label| counts[label.as_str()] == 1).unwrap_or(identifier).clone()
    };
    candidates.iter().zip(identifiers).map(choose).collect()
}

/// Gives each name a unique identifier. The names must be distinct.
///
/// A name that is already an identifier stays unchanged. Other names that collide get a suffix from a hash of
/// the name, so the result does not depend on the order of the list.
pub fn assign(names: &[&str]) -> Vec<String> {
    let plain: Vec<String> = names.iter().map(|name| identifier(name)).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for identifier in &plain {
        *counts.entry(identifier).or_default() += 1;
    }
    let mut taken: HashSet<String> = plain.iter().cloned().collect();
    let mut assigned = plain.clone();
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_by_key(|&index| names[index]);
    for index in
        order.into_iter().filter(|&index| counts[plain[index].as_str()] > 1 && plain[index] != names[index])
    {
        assigned[index] = format!("{}_{}", plain[index], &sha256(names[index].as_bytes())[..4]);
        while !taken.insert(assigned[index].clone()) {
            assigned[index].push('_');
        }
    }
    assigned
}

/// Makes equal names unique by adding a number. It remembers the last number for each name, so thousands of
/// equal names are still fast.
#[derive(Default)]
pub struct Numbering(HashMap<String, usize>);

impl Numbering {
    /// Tries `base`, then `base` with `separator` and a number from 2 upward, until `try_reserve` accepts a
    /// name.
    pub fn name(&mut self, base: &str, separator: &str, mut try_reserve: impl FnMut(&str) -> bool) -> String {
        let mut name = base.to_owned();
        let last = self.0.entry(base.to_owned()).or_insert(1);
        while !try_reserve(&name) {
            *last += 1;
            name = format!("{base}{separator}{last}");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_become_identifiers() {
        let names = ["delete", "2fa", "get-user", "get_user", "a.b c", "", "天气"];
        assert_eq!(assign(&names), ["delete_", "_2fa", "get_user_5d95", "get_user", "a_b_c", "_", "__"]);
    }

    #[test]
    fn labels_keep_letters_unless_they_would_collide() {
        let names = ["查询 天气", "12306火车", "a-b", "天-气", "天 气"];
        let identifiers = assign(&names);
        assert_eq!(labels(&names, &identifiers)[..3], ["查询_天气", "_12306火车", "a_b"]);
        assert_eq!(labels(&names, &identifiers)[3..], identifiers[3..]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn assigned_names_are_valid_distinct_and_independent_of_order(
            set in prop::collection::btree_set("[do1_.é-]{0,3}", 0..40),
        ) {
            let mut names: Vec<&str> = set.iter().map(String::as_str).collect();
            let mut assigned = assign(&names);
            prop_assert!(assigned.iter().all(|name| identifier(name) == *name));
            prop_assert_eq!(assigned.iter().collect::<HashSet<_>>().len(), names.len());
            names.reverse();
            assigned.reverse();
            prop_assert_eq!(assign(&names), assigned);
        }
    }
}

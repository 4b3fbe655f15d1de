//! Turns the names of servers and tools into identifiers.

use std::collections::{HashMap, HashSet};

use crate::digest::sha256;

/// Words that cannot name a function or a namespace in strict-mode TypeScript, and the two that
/// `await` and `JSON.stringify` would call.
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

/// A distinct identifier for each of these distinct names.
///
/// A name that already is an identifier keeps it. Others that collide get a suffix made from their
/// own name, so none depends on the order of the list.
pub fn assign(names: &[&str]) -> Vec<String> {
    let plain: Vec<String> = names.iter().map(|name| identifier(name)).collect();
    let mut claims: HashMap<&str, usize> = HashMap::new();
    plain.iter().for_each(|identifier| *claims.entry(identifier).or_default() += 1);
    let mut taken: HashSet<String> = plain.iter().cloned().collect();
    let mut assigned = plain.clone();
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_by_key(|&at| names[at]);
    for at in order.into_iter().filter(|&at| claims[plain[at].as_str()] > 1 && plain[at] != names[at]) {
        assigned[at] = format!("{}_{}", plain[at], &sha256(names[at].as_bytes())[..4]);
        while !taken.insert(assigned[at].clone()) {
            assigned[at].push('_');
        }
    }
    assigned
}

/// Tells equal names apart by a number. It goes on from the last that it gave, so thousands of them cost little.
#[derive(Default)]
pub struct Numbering(HashMap<String, usize>);

impl Numbering {
    /// The first of `base`, and of `base` with `joint` and a number from 2, that `take` accepts.
    pub fn name(&mut self, base: &str, joint: &str, mut take: impl FnMut(&str) -> bool) -> String {
        let mut name = base.to_owned();
        let last = self.0.entry(base.to_owned()).or_insert(1);
        while !take(&name) {
            *last += 1;
            name = format!("{base}{joint}{last}");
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

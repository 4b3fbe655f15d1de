//! The names under which servers' own tools, prompts and resources are offered.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::api::operations::{Items, Offer};
use crate::digest::sha256;

/// What hosts and the models behind them accept.
const MAX_NAME: usize = 64;
/// Goes before a URI that two servers have, with the namespace and a colon.
const SCHEME: &str = "mcpx:";

type Item = Map<String, Value>;

pub struct Directory {
    namespaces: Vec<String>,
    pub tools: Section,
    pub prompts: Section,
    pub resources: Section,
    pub templates: Section,
}

/// By the name that the host sees.
pub struct Section(IndexMap<String, Entry>);

pub struct Entry {
    pub namespace: String,
    /// The server's own name or URI for it.
    pub own: String,
    item: Item,
}

impl Directory {
    /// With `is_alone`, names stay as they are.
    pub fn new(offers: Vec<Offer>, is_alone: bool) -> Self {
        let namespaces = offers.iter().map(|offer| offer.namespace.clone()).collect();
        let section = |key, pick: fn(&Offer) -> &Items, rename: fn(&[Entry]) -> Vec<String>| {
            let mut entries = Vec::new();
            for offer in &offers {
                entries.extend(pick(offer).iter().filter_map(|item| {
                    Some(Entry {
                        namespace: offer.namespace.clone(),
                        own: item.get(key)?.as_str()?.to_owned(),
                        item,
                    })
                }));
            }
            let names = if is_alone {
                entries.iter().map(|entry| entry.own.clone()).collect()
            } else {
                rename(&entries)
            };
            let renamed = |(name, mut entry): (String, Entry)| {
                entry.item.insert(String::from(key), name.as_str().into());
                (name, entry)
            };
            Section(names.into_iter().zip(entries).map(renamed).collect())
        };
        Self {
            namespaces,
            tools: section("name", |offer| &offer.tools, names),
            prompts: section("name", |offer| &offer.prompts, names),
            resources: section("uri", |offer| &offer.resources, uris),
            templates: section("uriTemplate", |offer| &offer.templates, uris),
        }
    }

    /// The namespaces that may have a resource, likeliest first, and its URI there.
    pub fn holders<'a>(&self, uri: &'a str) -> (Vec<String>, &'a str) {
        let marked = uri.strip_prefix(SCHEME).and_then(|rest| rest.split_once(':'));
        if let Some((namespace, own)) =
            marked.filter(|(namespace, _)| self.namespaces.iter().any(|known| known == namespace))
        {
            return (vec![namespace.to_owned()], own);
        }
        if let Some(entry) = self.resources.get(uri).or(self.templates.get(uri)) {
            return (vec![entry.namespace.clone()], uri);
        }
        let fits = |entry: &&Entry| uri.starts_with(entry.own.split('{').next().unwrap_or_default());
        let mut holders: indexmap::IndexSet<_> =
            self.templates.0.values().filter(fits).map(|entry| entry.namespace.clone()).collect();
        // A link in a result need not be listed anywhere. Its scheme says who might know it.
        let has_its_scheme = |entry: &&Entry| entry.own.split(':').next() == uri.split(':').next();
        holders.extend(
            self.resources
                .0
                .values()
                .chain(self.templates.0.values())
                .filter(has_its_scheme)
                .map(|entry| entry.namespace.clone()),
        );
        (
            if self.namespaces.len() == 1 { self.namespaces.clone() } else { holders.into_iter().collect() },
            uri,
        )
    }
}

impl Section {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    pub fn listed(&self) -> Vec<&Item> {
        self.0.values().map(|entry| &entry.item).collect()
    }
}

/// `NS__NAME`. One that had to change, or could be another's, ends in a hash; so none depends on the rest of the list.
fn names(entries: &[Entry]) -> Vec<String> {
    let name = |Entry { namespace, own, .. }: &Entry| {
        let whole = format!("{namespace}__{own}");
        let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let is_ambiguous = namespace.contains("__") || namespace.ends_with('_');
        if plain == whole && whole.len() <= MAX_NAME && !is_ambiguous {
            return whole;
        }
        let hash = &sha256(format!("{namespace}\0{own}").as_bytes())[..8];
        format!("{}_{hash}", &plain[..plain.len().min(MAX_NAME - 9)])
    };
    entries.iter().map(name).collect()
}

fn uris(entries: &[Entry]) -> Vec<String> {
    let mut owners: std::collections::HashMap<&str, Vec<&str>> = Default::default();
    entries.iter().for_each(|entry| owners.entry(&entry.own).or_default().push(&entry.namespace));
    let is_shared = |entry: &Entry| owners[entry.own.as_str()].iter().any(|owner| *owner != entry.namespace);
    entries
        .iter()
        .map(|entry| {
            if is_shared(entry) {
                format!("{SCHEME}{}:{}", entry.namespace, entry.own)
            } else {
                entry.own.clone()
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn names_are_valid_and_never_collide(pairs in prop::collection::btree_set(("[a_]{1,4}", "(x{70})?[a_.é-]{0,3}"), 0..60)) {
            let entries: Vec<_> = pairs.into_iter().map(|(namespace, own)| Entry { namespace, own, item: Item::new() }).collect();
            let names = names(&entries);
            let is_valid = |name: &String| (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            prop_assert!(names.iter().all(is_valid));
            prop_assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), entries.len());
        }
    }
}

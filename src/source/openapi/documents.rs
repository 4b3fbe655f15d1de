//! A spec and the files that it refers to, each read when it is first needed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::fetch::Fetcher;
use super::yaml;
use crate::config::document::Document;
use crate::display::clip;
use crate::resolve::Service;

const MAX_CHAIN: usize = 32;
/// Of the place of an `$id` or an `$anchor`.
const MAX_POINTER: usize = 1024;

pub struct Documents<'a> {
    fetcher: &'a Fetcher<'a>,
    root: Value,
    /// A place for each further file, so that one can be added while others are borrowed.
    shelf: Vec<OnceCell<(Url, Value)>>,
    places: RefCell<HashMap<Url, Result<usize, String>>>,
    size: Cell<usize>,
    /// What the aliases of the further files have added.
    copied: Cell<usize>,
    /// For each file that has been searched, the pointer to each `$id` and `$anchor`.
    names: RefCell<HashMap<Url, Names>>,
}

type Names = HashMap<(&'static str, String), String>;

/// A value, with the file that its references are relative to.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub file: &'a Url,
}

pub fn parse(text: &str, copied: &Cell<usize>) -> Result<Value, String> {
    match text.trim_start() {
        start if start.starts_with('<') => Err("it is HTML or XML".into()),
        start if start.starts_with(['{', '/']) => serde_json::from_str(text).or_else(|cause| {
            let loosely =
                Document::parse(Path::new(""), text).ok().and_then(|it| Some(it.root().ok()?.json()));
            loosely.ok_or_else(|| format!("it is not valid JSON: {cause}"))
        }),
        _ => yaml::parse(text, copied).map_err(|cause| format!("it is not valid YAML: {cause}")),
    }
}

impl<'a> Documents<'a> {
    pub fn new(fetcher: &'a Fetcher, root: Value) -> Self {
        let shelf = (1..Service::MAX_FILES).map(|_| OnceCell::new()).collect();
        let (places, size, copied, names) = Default::default();
        Self { fetcher, root, shelf, places, size, copied, names }
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, file: &self.fetcher.spec }
    }

    pub fn is_one_file(&self) -> bool {
        self.places.borrow().is_empty()
    }

    /// What a Reference Object stands for. Anything else is itself.
    pub fn resolve<'s>(&'s self, mut node: Node<'s>) -> Result<Node<'s>, String> {
        for _ in 0..MAX_CHAIN {
            match node.reference() {
                Some(reference) => node = self.follow(node, reference)?,
                None => return Ok(node),
            }
        }
        Err(format!("its $ref loops, or is a chain of more than {MAX_CHAIN}"))
    }

    pub fn follow<'s>(&'s self, from: Node<'s>, reference: &str) -> Result<Node<'s>, String> {
        let (name, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let found = || {
            let own = self.file(from.file)?;
            let file = match name {
                "" => own,
                _ => (self.file(&from.file.join(name).map_err(|cause| cause.to_string())?)).or_else(
                    |cause| self.named(own, "$id", name).map(|value| Node { value, ..own }).ok_or(cause),
                )?,
            };
            let value = match percent_decode_str(fragment).decode_utf8_lossy() {
                pointer if pointer.is_empty() || pointer.starts_with('/') => file.value.pointer(&pointer),
                anchor => self.named(file, "$anchor", &anchor),
            };
            value.map(|value| Node { value, ..file }).ok_or_else(|| "there is nothing there".to_owned())
        };
        found().map_err(|cause| format!("cannot follow $ref {}: {cause}", clip(reference, 200)))
    }

    /// The schema that calls itself so, by `$id` or `$anchor`.
    fn named<'s>(&self, file: Node<'s>, keyword: &'static str, name: &str) -> Option<&'s Value> {
        let mut all = self.names.borrow_mut();
        let names = all.entry(file.file.clone()).or_insert_with(|| {
            let mut names = Names::new();
            gather_names(file.value, "", &mut names);
            names
        });
        file.value.pointer(names.get(&(keyword, name.to_owned()))?)
    }

    fn file(&self, url: &Url) -> Result<Node<'_>, String> {
        if *url == self.fetcher.spec {
            return Ok(self.root());
        }
        let mut places = self.places.borrow_mut();
        let free = places.len();
        let read = || {
            let too_much = || format!("a spec may have {} files, of 64 MiB together", Service::MAX_FILES);
            let place =
                self.shelf.get(free).filter(|_| self.size.get() <= Service::MAX_FILE).ok_or_else(too_much)?;
            let fetched = self.fetcher.fetch(url, None).map_err(|error| error.message)?;
            let text = fetched.map(|fetched| fetched.text).unwrap_or_default();
            self.size.update(|size| size + text.len());
            let value = parse(&text, &self.copied)?;
            place.get_or_init(|| (url.clone(), value));
            Ok(free)
        };
        let at = places.entry(url.clone()).or_insert_with(read).clone()?;
        let (file, value) = self.shelf[at].get().expect("filled when its place was given");
        Ok(Node { value, file })
    }
}

fn gather_names(value: &Value, pointer: &str, names: &mut Names) {
    for (keyword, name) in ["$id", "$anchor"].into_iter().filter_map(|key| Some((key, value[key].as_str()?)))
    {
        names.entry((keyword, name.to_owned())).or_insert_with(|| pointer.to_owned());
    }
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(at, it)| (at.to_string(), it));
    for (step, inner) in members.chain(items).filter(|(step, _)| pointer.len() + step.len() < MAX_POINTER) {
        gather_names(inner, &format!("{pointer}/{step}"), names);
    }
}

impl<'a> Node<'a> {
    /// `Null` where there is no such member.
    pub fn get(self, key: &str) -> Self {
        Self { value: &self.value[key], ..self }
    }

    pub fn has(self, key: &str) -> bool {
        !self.value[key].is_null()
    }

    pub fn text(self, key: &str) -> &'a str {
        self.value[key].as_str().unwrap_or_default()
    }

    /// YAML 1.1 and careless generators have more ways than one to say so.
    pub fn is_on(self, key: &str) -> bool {
        self.value[key] == true || ["true", "yes", "on"].contains(&&*self.text(key).to_lowercase())
    }

    pub fn reference(self) -> Option<&'a str> {
        self.value["$ref"].as_str()
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let members = self.value.as_object().into_iter().flatten();
        members.map(move |(key, value)| (key.as_str(), Self { value, ..self }))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.value.as_array().into_iter().flatten().map(move |value| Self { value, ..self })
    }

    pub fn texts(self) -> impl Iterator<Item = &'a str> {
        self.items().filter_map(|item| item.value.as_str())
    }

    /// This, unless it is absent.
    pub fn or(self, other: Self) -> Self {
        if self.value.is_null() { other } else { self }
    }
}

/// A string as it is, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

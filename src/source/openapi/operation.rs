//! Reads one operation: the tool that it is listed as, and what it takes to send it.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use url::Url;

use super::body::{self, Body, is_json};
use super::documents::Node;
use super::schemas::{Direction, Schemas, described};
use super::security::{Credential, Security};
use super::style::Style;
use crate::error::Result;

/// OpenAPI says to ignore the first three as parameters. The others say where a request goes, and where it ends.
const RESERVED_HEADERS: &str = "accept content-type authorization \
    host content-length transfer-encoding connection upgrade te trailer expect proxy-authorization";

pub fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(name))
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

impl Place {
    pub fn read(word: &str) -> Option<Self> {
        let places = [
            ("path", Self::Path),
            ("query", Self::Query),
            ("header", Self::Header),
            ("cookie", Self::Cookie),
        ];
        places.into_iter().find(|(name, _)| *name == word).map(|(_, place)| place)
    }
}

pub struct Parameter {
    /// Its name among the tool's arguments.
    pub argument: String,
    pub name: String,
    pub place: Place,
    pub style: Style,
}

pub struct Operation {
    pub method: &'static str,
    pub server: Result<Url>,
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub accept: String,
    pub credentials: Vec<Credential>,
}

/// Where an operation is written.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub method: &'static str,
    pub path: &'a str,
    pub item: Node<'a>,
    pub node: Node<'a>,
}

/// A tool's input schema, while it is put together.
#[derive(Default)]
pub struct Arguments {
    pub properties: Map<String, Value>,
    required: Vec<String>,
    /// The schema of further arguments, if it is said.
    pub further: Option<Value>,
}

impl Arguments {
    /// Gives the name that it gets, which has `place` in it if `name` is taken.
    pub fn add(&mut self, name: &str, place: &str, schema: Value, is_required: bool) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{name}_{place}");
        }
        self.properties.insert(name.clone(), schema);
        self.required.extend(is_required.then(|| name.clone()));
        name
    }

    pub fn schema(self) -> Value {
        let required = (!self.required.is_empty()).then(|| ("required", self.required.into()));
        let members = [("type", "object".into()), ("properties", Value::from(self.properties))];
        members
            .into_iter()
            .chain(required)
            .chain(self.further.map(|it| ("additionalProperties", it)))
            .collect()
    }
}

/// The names in a path's templates.
pub fn templates(path: &str) -> impl Iterator<Item = &str> {
    path.split(['{', '}']).skip(1).step_by(2)
}

impl<'a> Site<'a> {
    pub fn read(
        self,
        name: &str,
        server: Result<Url>,
        schemas: &mut Schemas<'a>,
        security: &Security,
    ) -> Result<(Operation, Value), String> {
        let Self { method, item, node, .. } = self;
        // Some specs tell two operations on one path apart by a fragment.
        let path = self.path.split('#').next().unwrap_or_default();
        if !node.value.is_object() {
            return Err("it is not an object".into());
        }
        let mut declared = IndexMap::new();
        for written in [item, node].into_iter().flat_map(|holder| holder.get("parameters").items()) {
            let parameter = schemas.documents.resolve(written)?;
            let about = written.get("description").or(parameter.get("description")).value.as_str();
            let name = Some(parameter.get("name").value)
                .filter(|name| !name.is_null())
                .ok_or("a parameter has no name")?;
            let key = (parameter.text("in"), super::documents::plain(name));
            declared.insert(key, (parameter, about.unwrap_or_default()));
        }
        // A template that is not declared is still needed.
        for name in templates(path) {
            declared.entry(("path", name.to_owned())).or_insert((Node { value: &Value::Null, ..node }, ""));
        }
        declared.sort_by_cached_key(|(place, _), _| Place::read(place));
        let mut arguments = Arguments { further: Some(false.into()), ..Arguments::default() };
        let mut parameters = Vec::new();
        for ((word, name), &(parameter, about)) in &declared {
            let place = match Place::read(word) {
                Some(Place::Path) if !templates(path).any(|template| template == name) => continue,
                Some(Place::Header) if is_reserved_header(name) => continue,
                Some(Place::Header) if http::HeaderName::try_from(name).is_err() => {
                    return Err(format!("{name:?} is no name for a header"));
                }
                Some(place) if security.supplies(place, name) => continue,
                Some(place) => place,
                None if ["body", "formData"].contains(word) => continue,
                None => {
                    return Err(format!(
                        "the parameter {name} is in {word:?}, which is no place that mcpx knows"
                    ));
                }
            };
            let content = parameter.get("content").members().next().map(|(_, media)| media.get("schema"));
            let schema = match content.unwrap_or(parameter.get("schema").or(parameter)) {
                schema if schema.value.is_null() => json!({"type": "string"}),
                schema => schemas.convert(schema, Direction::Request),
            };
            let is_required = place == Place::Path || parameter.is_on("required");
            let argument = arguments.add(name, word, described(schema, about), is_required);
            let usual = if matches!(place, Place::Query | Place::Cookie) { "form" } else { "simple" };
            parameters.push(Parameter {
                argument,
                name: name.clone(),
                place,
                style: Style::read(parameter, usual),
            });
        }
        let declared: Vec<_> = declared.into_values().map(|(parameter, _)| parameter).collect();
        let body = body::read(node, &declared, schemas, &mut arguments)?;
        let (accept, output) = self.result(schemas);
        let mut tool =
            json!({"name": name, "description": self.description(), "inputSchema": arguments.schema()});
        if !node.text("summary").trim().is_empty() {
            tool["title"] = node.text("summary").trim().into();
        }
        if let Some(output) = output {
            tool["outputSchema"] = output;
        }
        if ["GET", "HEAD", "OPTIONS", "QUERY"].contains(&method) {
            tool["annotations"] = json!({"readOnlyHint": true});
        }
        let credentials = security.of(node);
        Ok((Operation { method, server, path: path.to_owned(), parameters, body, accept, credentials }, tool))
    }

    fn description(self) -> String {
        let said = |key| self.node.get(key).or(self.item.get(key)).value.as_str().unwrap_or_default().trim();
        let summary = said("summary").trim_end_matches('.');
        let parts = [
            self.node.is_on("deprecated").then(|| "Deprecated.".to_owned()),
            (!said("description").starts_with(summary)).then(|| format!("{summary}.")),
            Some(said("description").to_owned()),
            Some(format!("\n\n{} {}", self.method, self.path)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ").replace(" \n", "\n").trim().to_owned()
    }

    /// The `Accept` header, and the schema of a successful result if every one has a known type.
    fn result(self, schemas: &mut Schemas<'a>) -> (String, Option<Value>) {
        let documents = schemas.documents;
        let all = self.node.get("responses");
        let mut responses: Vec<_> = all.members().filter(|(status, _)| status.starts_with('2')).collect();
        // Beside a success, `default` is the failures.
        responses.extend(all.members().find(|(status, _)| responses.is_empty() && *status == "default"));
        let produces = self.node.get("produces").or(documents.root().get("produces"));
        let mut accepted = indexmap::IndexSet::new();
        let mut kinds = Vec::new();
        let mut seen = HashSet::new();
        for (status, response) in responses {
            let response = documents.resolve(response).unwrap_or(response);
            let mut media: Vec<_> =
                response.get("content").members().map(|(name, it)| (name, it.get("schema"))).collect();
            if response.has("schema") {
                media.extend(produces.texts().map(|name| (name, response.get("schema"))));
                media.extend(media.is_empty().then(|| ("*/*", response.get("schema"))));
            }
            let json = media.iter().filter(|(name, _)| is_json(name) || *name == "*/*");
            let json = json.min_by_key(|(name, _)| *name != "application/json");
            accepted.extend(json.map_or(&media[..], std::slice::from_ref).iter().map(|(name, _)| *name));
            let kind = match json {
                _ if status == "204" || self.method == "HEAD" => json!({"type": "null"}),
                Some(&(_, schema)) if !body::is_file(schemas, schema) => {
                    schemas.convert(schema, Direction::Response)
                }
                None if !media.is_empty() && media.iter().all(|(name, _)| name.starts_with("text/")) => {
                    json!({"type": "string"})
                }
                _ => json!({}),
            };
            kinds.extend(seen.insert(kind.to_string()).then_some(kind));
        }
        let accept = accepted.into_iter().map(|name| if name == "*/*" { USUAL_ACCEPT } else { name });
        let accept = Some(accept.collect::<Vec<_>>().join(", ")).filter(|accept| !accept.is_empty());
        let output = match kinds.len() {
            _ if seen.contains("{}") => None,
            0 | 1 => kinds.pop(),
            _ => Some(json!({"anyOf": kinds})),
        };
        (accept.unwrap_or_else(|| USUAL_ACCEPT.into()), output)
    }
}

const USUAL_ACCEPT: &str = "application/json, */*;q=0.8";

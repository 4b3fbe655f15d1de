//! Reads one operation of a spec, and produces its tool and the data needed to build its requests.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};
use url::Url;

use super::arguments::Arguments;
use super::body::{self, Body};
use super::documents::Node;
use super::headers::is_json;
use super::location::{Location, is_reserved_header};
use super::schemas::{Direction, Schemas, with_description};
use super::security::{Credential, Security};
use super::style::Style;
use crate::error::Result;

pub struct Parameter {
    /// The name of the tool's argument for this parameter.
    pub argument: String,
    pub name: String,
    pub location: Location,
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

/// One operation as the spec declares it: its path item, and its own node.
#[derive(Clone, Copy)]
pub struct OperationSpec<'a> {
    pub method: &'static str,
    pub path: &'a str,
    pub item: Node<'a>,
    pub node: Node<'a>,
}

/// Each parameter's node and description, keyed by its location and its name.
type DeclaredParameters<'a> = IndexMap<(&'a str, String), (Node<'a>, &'a str)>;

/// Lists the names in braces in a path.
pub fn path_variables(path: &str) -> impl Iterator<Item = &str> {
    path.split(['{', '}']).skip(1).step_by(2)
}

impl<'a> OperationSpec<'a> {
    pub fn read(
        self,
        name: &str,
        server: Result<Url>,
        schemas: &mut Schemas<'a>,
        security: &Security,
    ) -> Result<(Operation, Value), String> {
        let Self { method, node, .. } = self;
        // Some specs add a fragment to distinguish two operations on the same path.
        let path = self.path.split('#').next().unwrap_or_default();
        if !node.value.is_object() {
            return Err("it is not an object".into());
        }
        let declared = self.declared_parameters(path, schemas)?;
        let mut arguments = Arguments { additional: Some(false.into()), ..Arguments::default() };
        let mut parameters = Vec::new();
        for ((location_name, name), &(parameter, description)) in &declared {
            let location = match Location::read(location_name) {
                Some(Location::Path) if !path_variables(path).any(|variable| variable == name) => continue,
                Some(Location::Header) if is_reserved_header(name) => continue,
                Some(Location::Header) if http::HeaderName::try_from(name).is_err() => {
                    return Err(format!("{name:?} is no name for a header"));
                }
                Some(location) if security.supplies(location, name) => continue,
                Some(location) => location,
                None if ["body", "formData"].contains(location_name) => continue,
                None => {
                    return Err(format!(
                        "the parameter {name} is in {location_name:?}, which is no place that mcpx knows"
                    ));
                }
            };
            let content = parameter.get("content").members().next().map(|(_, media)| media.get("schema"));
            let schema = match content.unwrap_or(parameter.get("schema").or(parameter)) {
                schema if schema.value.is_null() => json!({"type": "string"}),
                schema => schemas.convert(schema, Direction::Request),
            };
            let is_required = location == Location::Path || parameter.is_true("required");
            let argument =
                arguments.add(name, location_name, with_description(schema, description), is_required);
            let default_style =
                if matches!(location, Location::Query | Location::Cookie) { "form" } else { "simple" };
            parameters.push(Parameter {
                argument,
                name: name.clone(),
                location,
                style: Style::read(parameter, default_style),
            });
        }
        let declared: Vec<_> = declared.into_values().map(|(parameter, _)| parameter).collect();
        let body = body::read(node, &declared, schemas, &mut arguments)?;
        let (accept, output) = self.accept_and_output(schemas);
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

    /// Merges the parameters of the path item and of the operation, and sorts them by location.
    fn declared_parameters(
        self,
        path: &str,
        schemas: &Schemas<'a>,
    ) -> Result<DeclaredParameters<'a>, String> {
        let Self { item, node, .. } = self;
        let mut declared = IndexMap::new();
        for written in [item, node].into_iter().flat_map(|holder| holder.get("parameters").items()) {
            let parameter = schemas.documents.resolve(written)?;
            let description = written.get("description").or(parameter.get("description")).value.as_str();
            let name = parameter.get("name").value;
            if name.is_null() {
                return Err("a parameter has no name".into());
            }
            let key = (parameter.text("in"), super::documents::to_text(name));
            declared.insert(key, (parameter, description.unwrap_or_default()));
        }
        // A name in the path needs an argument even if the spec does not declare it.
        for name in path_variables(path) {
            declared.entry(("path", name.to_owned())).or_insert((Node { value: &Value::Null, ..node }, ""));
        }
        declared.sort_by_cached_key(|(location, _), _| Location::read(location));
        Ok(declared)
    }

    fn description(self) -> String {
        let text = |key| self.node.get(key).or(self.item.get(key)).value.as_str().unwrap_or_default().trim();
        let summary = text("summary").trim_end_matches('.');
        let mut parts = Vec::new();
        if self.node.is_true("deprecated") {
            parts.push("Deprecated.".to_owned());
        }
        if !text("description").starts_with(summary) {
            parts.push(format!("{summary}."));
        }
        parts.push(text("description").to_owned());
        parts.push(format!("\n\n{} {}", self.method, self.path));
        parts.join(" ").replace(" \n", "\n").trim().to_owned()
    }

    /// Returns the `Accept` header, and the output schema if every successful response has a known type.
    fn accept_and_output(self, schemas: &mut Schemas<'a>) -> (String, Option<Value>) {
        let documents = schemas.documents;
        let all = self.node.get("responses");
        let mut responses: Vec<_> = all.members().filter(|(status, _)| status.starts_with('2')).collect();
        // If a success is declared, `default` describes the failures.
        if responses.is_empty() {
            responses.extend(all.members().find(|(status, _)| *status == "default"));
        }
        let produces = self.node.get("produces").or(documents.root().get("produces"));
        let mut accepted = indexmap::IndexSet::new();
        let mut kinds = Vec::new();
        let mut seen = HashSet::new();
        for (status, response) in responses {
            let response = documents.resolve(response).unwrap_or(response);
            let mut media: Vec<_> =
                response.get("content").members().map(|(name, media)| (name, media.get("schema"))).collect();
            if response.has("schema") {
                media.extend(produces.texts().map(|name| (name, response.get("schema"))));
                if media.is_empty() {
                    media.push(("*/*", response.get("schema")));
                }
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
            if seen.insert(kind.to_string()) {
                kinds.push(kind);
            }
        }
        let accept = accepted.into_iter().map(|name| if name == "*/*" { DEFAULT_ACCEPT } else { name });
        let accept = Some(accept.collect::<Vec<_>>().join(", ")).filter(|accept| !accept.is_empty());
        let output = match kinds.len() {
            _ if seen.contains("{}") => None,
            0 | 1 => kinds.pop(),
            _ => Some(json!({"anyOf": kinds})),
        };
        (accept.unwrap_or_else(|| DEFAULT_ACCEPT.into()), output)
    }
}

const DEFAULT_ACCEPT: &str = "application/json, */*;q=0.8";

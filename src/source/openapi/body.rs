//! Reads an operation's request body, and adds it to the tool's arguments.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::documents::Node;
use super::operation::Arguments;
use super::schemas::{Direction, Fields, Schemas, described};
use super::style::Style;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// The first that an operation takes is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Json,
    Form,
    Multipart,
    /// Sent as it is given.
    Raw,
}

pub struct Body {
    pub format: Format,
    pub media_type: String,
    /// The one argument that holds it. With none, its fields are the arguments that are no parameters.
    pub argument: Option<String>,
    pub is_required: bool,
    pub encodings: HashMap<String, Encoding>,
}

/// How one field of a form is sent.
#[derive(Default)]
pub struct Encoding {
    pub style: Option<Style>,
    pub media_type: Option<String>,
    pub is_file: bool,
}

pub fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    essence.ends_with("/json") || essence.ends_with("+json")
}

pub fn is_file<'a>(schemas: &Schemas<'a>, schema: Node<'a>) -> bool {
    alternatives(schemas, schema).any(|it| {
        it.text("format") == "binary"
            || it.text("type") == "file"
            || it.has("contentMediaType")
                && !it.has("contentEncoding")
                && !is_json(it.text("contentMediaType"))
    })
}

/// A schema and its branches, since one that is optional is often written as a choice with `null`.
fn alternatives<'a>(schemas: &Schemas<'a>, schema: Node<'a>) -> impl Iterator<Item = Node<'a>> {
    let documents = schemas.documents;
    let resolved = move |node| documents.resolve(node).unwrap_or(node);
    let schema = resolved(schema);
    ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .flat_map(move |key| schema.get(key).items())
        .map(resolved)
        .chain([schema])
}

/// `parameters` are the operation's, among which Swagger has the body.
pub fn read<'a>(
    operation: Node<'a>,
    parameters: &[Node<'a>],
    schemas: &mut Schemas<'a>,
    arguments: &mut Arguments,
) -> Result<Option<Body>, String> {
    let placed = |place| parameters.iter().copied().filter(move |parameter| parameter.text("in") == place);
    let consumes = operation.get("consumes").or(schemas.documents.root().get("consumes"));
    let declared = placed("body").next().unwrap_or(schemas.documents.resolve(operation.get("requestBody"))?);
    let mut media: Vec<_> = declared.get("content").members().collect();
    if declared.has("schema") {
        media.extend(consumes.texts().map(|name| (name, declared)));
        media.extend(media.is_empty().then_some(("application/json", declared)));
    }
    let format = |name: &str, schema| match name.to_lowercase() {
        name if name.starts_with(FORM) => Format::Form,
        name if name.starts_with("multipart/") => Format::Multipart,
        name if (is_json(&name) || name == "*/*") && !is_file(schemas, schema) => Format::Json,
        _ => Format::Raw,
    };
    let offers = media.into_iter().map(|(name, media)| (format(name, media.get("schema")), name, media));
    let chosen = offers.min_by_key(|(format, name, _)| (*format, *name != "application/json"));
    let (format, name, media, fields) = match chosen {
        Some((format, name, media)) => (format, name, media, schemas.fields(media.get("schema"))),
        None if placed("formData").next().is_none() => return Ok(None),
        None => {
            let fields = Fields {
                properties: placed("formData").map(|field| (field.text("name"), vec![field])).collect(),
                required: placed("formData")
                    .filter(|it| it.is_on("required"))
                    .map(|it| it.text("name"))
                    .collect(),
                parts: Vec::new(),
            };
            let takes = |name| consumes.texts().any(|taken| taken.starts_with(name));
            if placed("formData").any(|field| is_file(schemas, field)) || takes(MULTIPART) && !takes(FORM) {
                (Format::Multipart, MULTIPART, declared, fields)
            } else {
                (Format::Form, FORM, declared, fields)
            }
        }
    };
    let media_type = match format {
        Format::Json if name.contains('*') => "application/json",
        _ if name.contains('*') => "application/octet-stream",
        _ => name,
    };
    let is_required = declared.is_on("required") || chosen.is_none() && !fields.required.is_empty();
    let mut body = Body {
        format,
        media_type: media_type.into(),
        argument: None,
        is_required,
        encodings: HashMap::new(),
    };
    let is_free = fields.properties.keys().all(|name| !arguments.properties.contains_key(*name))
        && (!fields.properties.is_empty() || arguments.properties.is_empty());
    let schema = match format {
        Format::Raw if name.starts_with("text/") || name.contains("xml") => json!({"type": "string"}),
        Format::Raw => schemas.upload(),
        _ if is_free && is_one_object(schemas, &fields) => {
            body.spread(&fields, media, schemas, arguments, is_required);
            return Ok(Some(body));
        }
        Format::Form | Format::Multipart if is_one_object(schemas, &fields) => {
            let mut own = Arguments::default();
            body.spread(&fields, media, schemas, &mut own, true);
            own.schema()
        }
        Format::Json => schemas.convert(media.get("schema"), Direction::Request),
        Format::Form | Format::Multipart => {
            let branches = fields
                .parts
                .iter()
                .flat_map(|part| part.get("oneOf").items().chain(part.get("anyOf").items()));
            let mut choices = Vec::new();
            for branch in branches.map(|branch| schemas.fields(branch)).collect::<Vec<_>>() {
                let mut own = Arguments::default();
                body.spread(&fields, media, schemas, &mut own, true);
                body.spread(&branch, media, schemas, &mut own, true);
                choices.push(own.schema());
            }
            if choices.is_empty() { json!({"type": "object"}) } else { json!({"anyOf": choices}) }
        }
    };
    let about = match format {
        Format::Raw => format!("{} Sent as {name}.", declared.text("description")),
        _ => declared.text("description").to_owned(),
    };
    body.argument = Some(arguments.add("body", "content", described(schema, about.trim()), is_required));
    Ok(Some(body))
}

/// Whether its fields say all that a caller needs to know. A choice that only narrows them is left to the service.
fn is_one_object<'a>(schemas: &Schemas<'a>, fields: &Fields<'a>) -> bool {
    let mut branches =
        fields.parts.iter().flat_map(|part| part.get("oneOf").items().chain(part.get("anyOf").items()));
    let only_narrows = |branch| {
        let own = schemas.fields(branch);
        !fields.properties.is_empty()
            && own.properties.keys().all(|name| fields.properties.contains_key(name))
    };
    (!fields.properties.is_empty() || fields.parts.iter().any(|part| part.text("type") == "object"))
        && fields.parts.iter().all(|part| ["", "object"].contains(&part.text("type")))
        && branches.all(only_narrows)
}

impl Body {
    /// Makes each field an argument, and notes how it is sent.
    fn spread<'a>(
        &mut self,
        fields: &Fields<'a>,
        media: Node<'a>,
        schemas: &mut Schemas<'a>,
        arguments: &mut Arguments,
        is_required: bool,
    ) {
        for (&name, declarations) in &fields.properties {
            if arguments.properties.contains_key(name)
                || declarations.iter().any(|it| schemas.hides(*it, Direction::Request))
            {
                continue;
            }
            let field = declarations[0];
            let is_multipart = self.format == Format::Multipart;
            let is_one = is_multipart && is_file(schemas, field);
            let are_many =
                is_multipart && alternatives(schemas, field).any(|it| is_file(schemas, it.get("items")));
            let schema = match declarations[..] {
                _ if are_many => json!({"type": "array", "items": schemas.upload()}),
                _ if is_one => schemas.upload(),
                [_] => schemas.convert(field, Direction::Request),
                _ => {
                    json!({"allOf": declarations.iter().map(|it| schemas.convert(*it, Direction::Request)).collect::<Value>()})
                }
            };
            let schema = described(schema, field.text("description"));
            arguments.add(name, "body", schema, is_required && fields.required.contains(name));
            let encoding =
                if field.text("in") == "formData" { field } else { media.get("encoding").get(name) };
            let has_style = ["style", "explode", "allowReserved", "in"].iter().any(|key| encoding.has(key));
            let media_type = encoding
                .text("contentType")
                .split(',')
                .next()
                .filter(|it| !it.is_empty() && !it.contains('*'));
            let style = has_style.then(|| Style::read(encoding, "form"));
            let media_type = media_type.map(str::to_owned);
            if self.format != Format::Json {
                self.encodings
                    .insert(name.to_owned(), Encoding { style, media_type, is_file: is_one || are_many });
            }
        }
        let further =
            fields.parts.iter().map(|part| part.get("additionalProperties")).find(|it| !it.value.is_null());
        let is_open =
            fields.parts.iter().any(|part| part.has("patternProperties") || !part.has("properties"));
        arguments.further = match further {
            Some(_) if fields.parts.iter().any(|part| part.has("patternProperties")) => Some(json!({})),
            Some(further) => Some(schemas.convert(further, Direction::Request)),
            None => (is_open && fields.properties.is_empty()).then(|| json!({})),
        };
    }
}

//! Maps WIT's types to JSON schemas, and its values to and from JSON.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use wasmtime::component::{Type, Val};
use wasmtime::error::Context;
use wasmtime::{Result, bail, format_err};

/// The longest `list<u8>`. In this process, it takes dozens of times its size.
pub const MAX_BYTES: usize = 8 << 20;

/// WIT writes `unit-price`, which a script would have to quote.
pub fn identifier(name: &str) -> String {
    name.replace('-', "_")
}

type FieldComments = HashMap<String, String>;

pub struct Schemas<'a> {
    pub field_comments: Vec<(&'a Type, &'a FieldComments)>,
}

/// A `result` is written like a variant with the cases `ok` and `err`.
fn cases(ty: &Type) -> Vec<(&str, Option<Type>)> {
    match ty {
        Type::Variant(variant) => variant.cases().map(|case| (case.name, case.ty)).collect(),
        Type::Result(result) => vec![("ok", result.ok()), ("err", result.err())],
        _ => Vec::new(),
    }
}

impl Schemas<'_> {
    /// `None` if JSON cannot hold the type.
    pub fn of(&self, ty: &Type) -> Option<Value> {
        Some(match ty {
            Type::Bool => json!({"type": "boolean"}),
            Type::S8 | Type::S16 | Type::S32 | Type::S64 => json!({"type": "integer"}),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => json!({"type": "integer", "minimum": 0}),
            Type::Float32 | Type::Float64 => json!({"type": "number"}),
            Type::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Type::String => json!({"type": "string"}),
            Type::List(list) if list.ty() == Type::U8 => {
                json!({"type": "string", "description": "In base64."})
            }
            Type::List(list) => json!({"type": "array", "items": self.of(&list.ty())?}),
            Type::Record(record) => {
                let comments = self.field_comments.iter().find(|(known, _)| *known == ty);
                self.of_fields(
                    record.fields().map(|field| (field.name, field.ty)),
                    comments.map(|(_, all)| *all),
                )?
            }
            Type::Tuple(tuple) => {
                let items: Vec<_> = tuple.types().map(|item| self.of(&item)).collect::<Option<_>>()?;
                json!({"type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items})
            }
            Type::Enum(names) => json!({"type": "string", "enum": Vec::from_iter(names.names())}),
            Type::Flags(names) => {
                json!({"type": "array", "items": {"type": "string", "enum": Vec::from_iter(names.names())}})
            }
            Type::Option(option) => json!({"anyOf": [self.of(&option.ty())?, {"type": "null"}]}),
            Type::Variant(_) | Type::Result(_) => {
                let case = |(name, payload): (&str, Option<Type>)| match payload {
                    Some(payload) => self.of_fields([(name, payload)].into_iter(), None),
                    None => Some(json!({"const": name})),
                };
                json!({"anyOf": cases(ty).into_iter().map(case).collect::<Option<Vec<_>>>()?})
            }
            _ => return None,
        })
    }

    /// The schema of a record, or of a function's parameters. An `option` may be left out.
    pub fn of_fields<'n>(
        &self,
        fields: impl Iterator<Item = (&'n str, Type)>,
        comments: Option<&FieldComments>,
    ) -> Option<Value> {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for (name, ty) in fields {
            let mut schema = self.of(&ty)?;
            if let Some(comment) = comments.and_then(|comments| comments.get(name)) {
                schema["description"] = comment.as_str().into();
            }
            properties.insert(identifier(name), schema);
            if !matches!(ty, Type::Option(_)) {
                required.push(identifier(name));
            }
        }
        Some(json!({"type": "object", "properties": properties, "required": required}))
    }
}

pub fn fields_from_json<'n>(
    json: &Value,
    fields: impl Iterator<Item = (&'n str, Type)>,
) -> Result<Vec<(String, Val)>> {
    let field = |(name, ty): (&str, Type)| {
        let key = identifier(name);
        Ok((name.to_owned(), from_json(&json[&key], &ty).context(key)?))
    };
    let fields: Vec<_> = fields.map(field).collect::<Result<_>>()?;
    let known = Vec::from_iter(fields.iter().map(|(name, _)| identifier(name)));
    match json.as_object().into_iter().flat_map(Map::keys).find(|key| !known.contains(key)) {
        Some(key) => bail!("{key} is none of its fields, which are: {}", known.join(", ")),
        None => Ok(fields),
    }
}

fn from_json(json: &Value, ty: &Type) -> Result<Val> {
    fn read<T: DeserializeOwned>(json: &Value) -> Result<T> {
        T::deserialize(json).map_err(|_| format_err!("expected a {}", std::any::type_name::<T>()))
    }
    let text = || json.as_str().context("expected a string");
    let items = || json.as_array().context("expected a list");
    Ok(match ty {
        Type::Bool => Val::Bool(read(json)?),
        Type::S8 => Val::S8(read(json)?),
        Type::U8 => Val::U8(read(json)?),
        Type::S16 => Val::S16(read(json)?),
        Type::U16 => Val::U16(read(json)?),
        Type::S32 => Val::S32(read(json)?),
        Type::U32 => Val::U32(read(json)?),
        Type::S64 => Val::S64(read(json)?),
        Type::U64 => Val::U64(read(json)?),
        Type::Float32 => Val::Float32(read(json)?),
        Type::Float64 => Val::Float64(read(json)?),
        Type::Char => Val::Char(read(json)?),
        Type::String => Val::String(text()?.into()),
        Type::List(list) if list.ty() == Type::U8 => {
            let bytes = BASE64.decode(text()?).context("expected base64")?;
            if bytes.len() > MAX_BYTES {
                bail!("it is over the limit of {} MiB; pass it in a file", MAX_BYTES >> 20);
            }
            Val::List(bytes.into_iter().map(Val::U8).collect())
        }
        Type::List(list) => {
            Val::List(items()?.iter().map(|item| from_json(item, &list.ty())).collect::<Result<_>>()?)
        }
        Type::Record(record) => {
            Val::Record(fields_from_json(json, record.fields().map(|field| (field.name, field.ty)))?)
        }
        Type::Tuple(tuple) if items()?.len() == tuple.types().len() => Val::Tuple(
            items()?
                .iter()
                .zip(tuple.types())
                .map(|(item, ty)| from_json(item, &ty))
                .collect::<Result<_>>()?,
        ),
        Type::Enum(names) => Val::Enum(one_of(json, names.names())?),
        Type::Flags(names) => {
            Val::Flags(items()?.iter().map(|item| one_of(item, names.names())).collect::<Result<_>>()?)
        }
        Type::Option(_) if json.is_null() => Val::Option(None),
        Type::Option(option) => Val::Option(Some(from_json(json, &option.ty())?.into())),
        Type::Variant(_) | Type::Result(_) => case_from_json(json, ty)?,
        _ => bail!("it does not fit its type"),
    })
}

fn one_of<'n>(json: &Value, mut names: impl Iterator<Item = &'n str>) -> Result<String> {
    names.find(|name| json == name).map(str::to_owned).context("it is none of its type's names")
}

fn case_from_json(json: &Value, ty: &Type) -> Result<Val> {
    for (name, payload) in cases(ty) {
        let payload = match (payload, json.get(identifier(name))) {
            (Some(ty), Some(payload)) => Some(from_json(payload, &ty)?.into()),
            (None, _) if json == name => None,
            _ => continue,
        };
        return Ok(match ty {
            Type::Result(_) => Val::Result(if name == "ok" { Ok(payload) } else { Err(payload) }),
            _ => Val::Variant(name.into(), payload),
        });
    }
    bail!("it is none of its type's cases")
}

pub fn to_json(value: Val, ty: &Type) -> Value {
    let case = |name: &str, payload: Option<Box<Val>>| {
        let payload_type = cases(ty).into_iter().find(|(case, _)| *case == name).and_then(|(_, ty)| ty);
        payload
            .zip(payload_type)
            .map_or(json!(name), |(payload, ty)| json!({identifier(name): to_json(*payload, &ty)}))
    };
    match (value, ty) {
        (Val::Bool(value), _) => value.into(),
        (Val::S8(value), _) => value.into(),
        (Val::U8(value), _) => value.into(),
        (Val::S16(value), _) => value.into(),
        (Val::U16(value), _) => value.into(),
        (Val::S32(value), _) => value.into(),
        (Val::U32(value), _) => value.into(),
        (Val::S64(value), _) => value.into(),
        (Val::U64(value), _) => value.into(),
        (Val::Float32(value), _) => value.into(),
        (Val::Float64(value), _) => value.into(),
        (Val::Char(value), _) => value.to_string().into(),
        (Val::String(text) | Val::Enum(text), _) => text.into(),
        (Val::Flags(names), _) => names.into(),
        (Val::List(items), Type::List(list)) if list.ty() == Type::U8 => {
            let bytes =
                items.into_iter().filter_map(|item| if let Val::U8(byte) = item { Some(byte) } else { None });
            BASE64.encode(Vec::from_iter(bytes)).into()
        }
        (Val::List(items), Type::List(list)) => {
            items.into_iter().map(|item| to_json(item, &list.ty())).collect()
        }
        (Val::Tuple(items), Type::Tuple(tuple)) => {
            items.into_iter().zip(tuple.types()).map(|(item, ty)| to_json(item, &ty)).collect()
        }
        (Val::Record(fields), Type::Record(record)) => {
            let fields = fields.into_iter().zip(record.fields());
            fields.map(|((name, value), field)| (identifier(&name), to_json(value, &field.ty))).collect()
        }
        (Val::Option(Some(value)), Type::Option(option)) => to_json(*value, &option.ty()),
        (Val::Variant(name, payload), _) => case(&name, payload),
        (Val::Result(Ok(payload)), _) => case("ok", payload),
        (Val::Result(Err(payload)), _) => case("err", payload),
        _ => Value::Null,
    }
}

//! Makes the HTTP request of a call. Its checks hold whether or not the arguments were validated.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::percent_decode_str;
use reqwest::{Client, RequestBuilder};
use serde_json::{Map, Value};
use url::Url;

use super::documents::plain;
use super::operation::{Operation, Place};
use super::payload;
use super::style::encode;
use crate::config::api::Api;
use crate::error::{Error, Kind, Result};

fn refuse(cause: String) -> Error {
    Error::new(Kind::Arguments, format!("bad arguments: {cause}"))
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let pair = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
    let (name, value) =
        pair.ok_or_else(|| format!("the header {name} cannot hold a line break or a control character"))?;
    headers.insert(name, value);
    Ok(())
}

pub fn configured_headers(api: &Api) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut filled = api.headers.iter().filter(|(_, value)| !value.is_empty());
    filled
        .try_for_each(|(name, value)| set(&mut headers, name, value))
        .map_err(Error::config)
        .map(|()| headers)
}

/// `api` is given if its headers and credentials may go to this server.
pub fn build(
    client: &Client,
    operation: &Operation,
    server: &Url,
    api: Option<&Api>,
    args: Value,
) -> Result<RequestBuilder> {
    let mut args = if let Value::Object(args) = args { args } else { Map::new() };
    let mut path = operation.path.clone();
    let mut headers = HeaderMap::new();
    let mut query = Vec::new();
    let mut cookies = Vec::new();
    set(&mut headers, "accept", &operation.accept).map_err(Error::config)?;
    for parameter in &operation.parameters {
        let name = &parameter.name;
        let style = parameter.style;
        match (parameter.place, args.shift_remove(&parameter.argument).unwrap_or_default()) {
            (Place::Path, value) if !stays_in_place(&value) => {
                return Err(refuse(format!(
                    "{} is a part of the path, so it cannot be empty, nor hold . or .. as a segment",
                    parameter.argument
                )));
            }
            (Place::Path, value) => {
                path = path.replace(&format!("{{{name}}}"), &style.text(name, &value, encode))
            }
            (_, Value::Null) => {}
            (Place::Query, value) => query.extend(style.encoded_pairs(name, &value)),
            (Place::Header, value) if name.eq_ignore_ascii_case("cookie") => {
                cookies.extend(split(Some(&plain(&value)), ';'))
            }
            (Place::Header, value) => {
                set(&mut headers, name, &style.text(name, &value, str::to_owned)).map_err(refuse)?
            }
            (Place::Cookie, value) => cookies.extend(
                style.pairs(name, &value, encode).into_iter().map(|(key, value)| (encode(&key), value)),
            ),
        }
    }
    let body = content(operation, args).map_err(refuse)?;
    if let Some((media_type, _)) = &body {
        set(&mut headers, "content-type", media_type).map_err(refuse)?;
    }

    let (path, fixed) = path.split_once('?').map_or((&*path, None), |(path, fixed)| (path, Some(fixed)));
    let mut own_query = [split(server.query(), '&'), split(fixed, '&')].concat();
    let mut configured = api.map(configured_headers).transpose()?.unwrap_or_default();
    let mut own_cookies =
        split(configured.remove(header::COOKIE).as_ref().and_then(|it| it.to_str().ok()), ';');
    // Only the writer of a multipart body knows its boundary.
    if body.as_ref().is_some_and(|(media_type, _)| media_type.starts_with("multipart/")) {
        configured.remove(header::CONTENT_TYPE);
    }
    for credential in operation.credentials.iter().filter(|_| api.is_some()) {
        let name = &credential.name;
        let value = &credential.value;
        match credential.place {
            Place::Query => own_query.push((encode(name), encode(value))),
            Place::Cookie => own_cookies.push((name.clone(), value.clone())),
            _ => set(&mut configured, name, value).map_err(Error::config)?,
        }
    }
    headers.extend(configured);
    if let Some(cookies) = join(cookies, own_cookies, "; ")? {
        set(&mut headers, "cookie", &cookies).map_err(refuse)?;
    }
    if path.split(['/', '\\']).any(is_dots) {
        return Err(refuse("the path would have . or .. as a segment".into()));
    }
    let mut url = server.clone();
    url.set_path(&format!(
        "{}/{}",
        server.path().trim_end_matches('/'),
        path.strip_prefix('/').unwrap_or(path)
    ));
    url.set_query(join(query, own_query, "&")?.as_deref());

    let body = body.map(|(_, bytes)| bytes).unwrap_or_default();
    // Some servers refuse these without a length.
    if body.is_empty() && ["POST", "PUT", "PATCH"].contains(&operation.method) {
        headers.insert(header::CONTENT_LENGTH, 0.into());
    }
    Ok(client.request(operation.method.parse().expect("one of METHODS"), url).headers(headers).body(body))
}

/// The body that the arguments which are no parameters make.
fn content(operation: &Operation, mut args: Map<String, Value>) -> Result<Option<(String, Vec<u8>)>, String> {
    let value = operation.body.as_ref().and_then(|body| match &body.argument {
        Some(name) => args.shift_remove(name),
        None => (body.is_required || !args.is_empty()).then(|| std::mem::take(&mut args).into()),
    });
    if let Some(name) = args.keys().next() {
        return Err(format!("{name:?} is no parameter, so the request has no place for it"));
    }
    operation.body.as_ref().zip(value).map(|(body, value)| payload::write(body, &value)).transpose()
}

/// Slashes are encoded, but some servers decode a path before they resolve it, and some do so twice.
fn stays_in_place(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty() && items.iter().all(stays_in_place),
        Value::Object(members) => {
            !members.is_empty()
                && members
                    .iter()
                    .all(|(key, value)| stays_in_place(&key.as_str().into()) && stays_in_place(value))
        }
        _ => {
            let text = decoded(&decoded(&plain(value)));
            !text.trim_matches(['/', '\\']).is_empty() && !text.split(['/', '\\']).any(is_dots)
        }
    }
}

fn is_dots(segment: &str) -> bool {
    matches!(decoded(segment).split(';').next().unwrap_or_default().trim(), "." | "..")
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn split(text: Option<&str>, separator: char) -> Vec<(String, String)> {
    let fields = text.unwrap_or_default().split(separator).map(str::trim).filter(|field| !field.is_empty());
    fields
        .map(|field| field.split_once('=').unwrap_or((field, "")))
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}

/// The arguments' pairs and then the config's. An object's keys become names, so they could repeat one of those.
fn join(given: Vec<(String, String)>, own: Vec<(String, String)>, separator: &str) -> Result<Option<String>> {
    let is_own =
        |name: &str| own.iter().any(|(own, _)| decoded(own).eq_ignore_ascii_case(decoded(name).trim()));
    if let Some((name, _)) = given.iter().find(|(name, _)| is_own(name)) {
        return Err(refuse(format!("{name} is set already, and no argument can change it")));
    }
    let pairs: Vec<_> = given.iter().chain(&own).map(|(name, value)| format!("{name}={value}")).collect();
    Ok((!pairs.is_empty()).then(|| pairs.join(separator)))
}

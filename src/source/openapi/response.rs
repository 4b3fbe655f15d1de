//! Receives a service's HTTP response, and converts it to a tool's result.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, StatusCode, header};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::headers::is_json;
use crate::catalog::names::identifier;
use crate::config::secret::Secrets;
use crate::display::clip;
use crate::error::{Error, Result};
use crate::source::reply;
use crate::web;

/// How much of a failed response's body is shown.
const MAX_SHOWN: usize = 4000;

pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Sends the request and reads the response. Errors never include the URL, because it may contain an API key.
pub async fn receive(request: reqwest::RequestBuilder, limit: usize) -> Result<Response> {
    let describe = |cause: reqwest::Error| {
        let is_unsent = cause.is_connect() || cause.is_builder();
        let origin = web::origin_of(&cause);
        let error = web::describe(&cause.without_url());
        if is_unsent {
            error.about(format!("cannot reach {origin}")).hint("check the address, and that the service runs")
        } else {
            error.about("the connection broke, and the request may have been acted on")
        }
    };
    let mut response = request.send().await.map_err(describe)?;
    let status = response.status();
    let body = web::body(&mut response, limit).await.map_err(describe)?.ok_or_else(|| {
        Error::failed(format!("its reply, HTTP {status}, is larger than the limit of {} MiB", limit >> 20))
    })?;
    Ok(Response { status, headers: std::mem::take(response.headers_mut()), body })
}

impl Response {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// `auth_hint` is added to the error if the service answers 401 or 403.
    pub fn into_result(self, tool: &str, auth_hint: &str, secrets: &Secrets) -> Box<RawValue> {
        let media_type = self.header(header::CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let (base_type, options) = media_type.split_once(';').unwrap_or((&media_type, ""));
        let text = self.decode(base_type, options);
        let result = match text {
            _ if !self.status.is_success() => {
                let body_text = text.unwrap_or_else(|| String::from_utf8_lossy(&self.body));
                let body_text = if body_text.contains('\0') {
                    format!("{} bytes of {base_type}", self.body.len()).into()
                } else {
                    body_text
                };
                reply::failure(&self.failure(&body_text, auth_hint, secrets))
            }
            _ if self.body.is_empty() && !base_type.starts_with("text/")
                || self.status == StatusCode::NO_CONTENT =>
            {
                reply::structured(Value::Null)
            }
            Some(text)
                if is_json(base_type)
                    && let Some(value) = crate::json_size::parse(&text) =>
            {
                reply::structured(value)
            }
            Some(text) => reply::text(&text),
            None => {
                let media_type =
                    if base_type.is_empty() { "application/octet-stream" } else { base_type.trim() };
                reply::binary(&format!("file:///{}", identifier(tool)), media_type, &self.body)
            }
        };
        let headers = self.headers.keys().filter(|name| *name != header::SET_COOKIE).map(|name| {
            let values: Vec<_> = self.headers.get_all(name).iter().flat_map(|value| value.to_str()).collect();
            (name.as_str(), secrets.redact(&values.join(", ")))
        });
        reply::with_meta(
            &result,
            "mcpx/http",
            &json!({"status": self.status.as_u16(), "headers": headers.collect::<Value>()}),
        )
    }

    /// Decodes the body as text. Returns `None` if the body is binary.
    fn decode(&self, base_type: &str, options: &str) -> Option<Cow<'_, str>> {
        let label = options.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
        let charset =
            label.and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
        let text_types = ["text/", "json", "/xml", "+xml", "yaml", "javascript", "urlencoded"];
        let has_text_type = text_types.iter().any(|part| base_type.contains(part));
        let may_be_text =
            has_text_type || charset.is_some() || base_type.is_empty() || !self.status.is_success();
        if !may_be_text {
            return None;
        }
        let (text, _, has_errors) = charset.unwrap_or(encoding_rs::UTF_8).decode(&self.body);
        (!has_errors && !text.contains('\0')).then_some(text)
    }

    fn failure(&self, body_text: &str, auth_hint: &str, secrets: &Secrets) -> String {
        let advice = match (self.status, self.header(header::LOCATION), self.header(header::RETRY_AFTER)) {
            (status, Some(target), _) if status.is_redirection() => {
                format!("it redirects to {target}; mcpx follows only a few redirects, within one origin")
            }
            (_, _, Some(wait)) => format!("Retry-After: {wait}"),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, ..) => auth_hint.to_owned(),
            _ => String::new(),
        };
        // Redact before clipping. A secret that was cut in half would not be recognized.
        let body_text = clip(secrets.redact(body_text).trim(), MAX_SHOWN);
        let colon = if body_text.is_empty() { "" } else { ": " };
        format!("HTTP {}{colon}{body_text}\n{}", self.status, secrets.redact(&advice)).trim_end().to_owned()
    }
}

//! Receives a service's reply, and makes a tool's result of it.

use http::{HeaderMap, HeaderName, StatusCode, header};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::body::is_json;
use crate::catalog::names::identifier;
use crate::config::secret::Secrets;
use crate::display::clip;
use crate::error::{Error, Result};
use crate::source::reply;
use crate::web;

/// Of a failure's body.
const MAX_SHOWN: usize = 4000;

pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

/// No error has the URL in it, since a key may be in that.
pub async fn receive(request: reqwest::RequestBuilder, limit: usize) -> Result<Response> {
    let describe = |cause: reqwest::Error| {
        let is_unsent = cause.is_connect() || cause.is_builder();
        let place = web::origin_of(&cause);
        let error = web::describe(&cause.without_url());
        if is_unsent {
            error.about(format!("cannot reach {place}")).hint("check the address, and that the service runs")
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

    /// `if_refused` is what to tell a caller whose credentials are missed.
    pub fn into_result(self, tool: &str, if_refused: &str, secrets: &Secrets) -> Box<RawValue> {
        let media_type = self.header(header::CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let (essence, options) = media_type.split_once(';').unwrap_or((&media_type, ""));
        let charset = options.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
        let charset =
            charset.and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
        let is_text = ["text/", "json", "/xml", "+xml", "yaml", "javascript", "urlencoded"]
            .iter()
            .any(|part| essence.contains(part));
        let text = (is_text || charset.is_some() || essence.is_empty() || !self.status.is_success())
            .then(|| charset.unwrap_or(encoding_rs::UTF_8).decode(&self.body))
            .and_then(|(text, _, is_broken)| (!is_broken && !text.contains('\0')).then_some(text));
        let result = match text {
            _ if !self.status.is_success() => {
                let said = text.unwrap_or_else(|| String::from_utf8_lossy(&self.body));
                let said = if said.contains('\0') {
                    format!("{} bytes of {essence}", self.body.len()).into()
                } else {
                    said
                };
                reply::failure(&self.failure(&said, if_refused, secrets))
            }
            _ if self.body.is_empty() && !essence.starts_with("text/")
                || self.status == StatusCode::NO_CONTENT =>
            {
                reply::structured(Value::Null)
            }
            Some(text)
                if is_json(essence)
                    && let Ok(value) = serde_json::from_str(&text) =>
            {
                reply::structured(value)
            }
            Some(text) => reply::text(&text),
            None => {
                let media_type = if essence.is_empty() { "application/octet-stream" } else { essence.trim() };
                reply::binary(&format!("file:///{}", identifier(tool)), media_type, &self.body)
            }
        };
        let shown = self.headers.keys().filter(|name| *name != header::SET_COOKIE).map(|name| {
            let values: Vec<_> = self.headers.get_all(name).iter().flat_map(|value| value.to_str()).collect();
            (name.as_str(), secrets.redact(&values.join(", ")))
        });
        reply::with_meta(
            &result,
            "mcpx/http",
            &json!({"status": self.status.as_u16(), "headers": shown.collect::<Value>()}),
        )
    }

    fn failure(&self, said: &str, if_refused: &str, secrets: &Secrets) -> String {
        let advice = match (self.status, self.header(header::LOCATION), self.header(header::RETRY_AFTER)) {
            (status, Some(target), _) if status.is_redirection() => {
                format!("it redirects to {target}; mcpx follows only a few redirects, within one origin")
            }
            (_, _, Some(wait)) => format!("Retry-After: {wait}"),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, ..) => if_refused.to_owned(),
            _ => String::new(),
        };
        // A secret has to be whole when it is looked for, so it is struck out before anything is cut.
        let said = clip(secrets.redact(said).trim(), MAX_SHOWN);
        let colon = if said.is_empty() { "" } else { ": " };
        format!("HTTP {}{colon}{said}\n{}", self.status, secrets.redact(&advice)).trim_end().to_owned()
    }
}

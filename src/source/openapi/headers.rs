//! Builds HTTP headers, and classifies content types.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::config::api::Api;
use crate::error::{Error, Result};

pub fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let invalid = || format!("the header {name} cannot hold a line break or a control character");
    let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| invalid())?;
    let name = HeaderName::try_from(name).map_err(|_| invalid())?;
    headers.insert(name, value);
    Ok(())
}

pub fn configured_headers(api: &Api) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in api.headers.iter().filter(|(_, value)| !value.is_empty()) {
        set_header(&mut headers, name, value).map_err(Error::config)?;
    }
    Ok(headers)
}

pub fn is_json(media_type: &str) -> bool {
    let base_type = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    base_type.ends_with("/json") || base_type.ends_with("+json")
}

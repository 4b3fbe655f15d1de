//! A host's message is taken as stateless only if its headers agree, and any result fits any revision.

use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::headers;
use crate::config::choices::Revision;
use crate::gateway::{revision, rpc};

/// The input is a request, with its `headers` and its `result` as further members.
#[test]
fn messages() {
    crate::fuzz::run("request", |text| {
        let message = rpc::parse(text.as_bytes())
            .inspect_err(|refusal| assert!(refusal["error"]["code"].is_i64()))
            .ok()?;
        let header = |(name, value): (&String, &Value)| {
            Some((name.parse::<HeaderName>().ok()?, value.as_str()?.parse().ok()?))
        };
        let given: HeaderMap = message["headers"].as_object()?.iter().filter_map(header).collect();
        let method = message["method"].as_str()?;
        if matches!(headers::revision(&given, &message), Ok(Revision::STATELESS)) && rpc::is_request(&message)
        {
            assert_eq!(headers::get(&given, "mcp-method"), Some(method));
        }
        for revision in Revision::ALL.iter().copied() {
            let fitted = revision::result(method, message["result"].clone(), revision);
            assert_eq!(revision::result(method, fitted.clone(), revision), fitted);
            if message.is_object() {
                assert!(revision::question(message.clone(), revision)["params"].is_object());
            }
        }
        Some(())
    });
}

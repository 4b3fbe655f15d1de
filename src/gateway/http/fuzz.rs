//! Checks that a request counts as stateless only if its headers agree with its body, and that any
//! result can be adapted to any revision.

use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::headers;
use crate::api::repair_json;
use crate::config::choices::Revision;
use crate::gateway::revision;
use crate::gateway::rpc::{Incoming, RequestError};

/// The input is a request, with its `headers` and its `result` as further members.
#[test]
fn messages() {
    crate::fuzz::run("request", |text| {
        let incoming = Incoming::parse(text.as_bytes())
            .inspect_err(|error| assert!(matches!(error, RequestError::Rpc(_))))
            .ok()?;
        let message: Value = serde_json::from_str(&repair_json(text.into())).unwrap();
        let header = |(name, value): (&String, &Value)| {
            Some((name.parse::<HeaderName>().ok()?, value.as_str()?.parse().ok()?))
        };
        let request_headers: HeaderMap = message["headers"].as_object()?.iter().filter_map(header).collect();
        let method = message["method"].as_str()?;
        if matches!(headers::revision(&request_headers, &incoming), Ok(Revision::STATELESS))
            && incoming.is_request()
        {
            assert_eq!(headers::get(&request_headers, "mcp-method"), Some(method));
        }
        for revision in Revision::ALL.iter().copied() {
            let adapted = revision::adapt_result(method, message["result"].clone(), revision);
            assert_eq!(revision::adapt_result(method, adapted.clone(), revision), adapted);
            if message.is_object() {
                assert!(revision::adapt_question(message.clone(), revision)["params"].is_object());
            }
        }
        Some(())
    });
}

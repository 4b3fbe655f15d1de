//! Reads from a caller's `OTEL_*` variables where its spans go.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::config::Env;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_DELAY: Duration = Duration::from_secs(5);
const GRPC_PATH: &str = "opentelemetry.proto.collector.trace.v1.TraceService/Export";

/// Spans with equal targets are sent together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub url: String,
    pub is_grpc: bool,
    pub headers: Vec<(String, String)>,
    pub resource: Vec<(String, String)>,
    pub ca_file: Option<String>,
    pub client_cert: Option<String>,
    pub client_key: Option<String>,
    pub timeout: Duration,
    /// How long a span waits for others.
    pub delay: Duration,
}

impl Target {
    /// `None` unless the caller has named an endpoint, and has not switched traces off.
    pub fn of(env: &Env) -> Option<Self> {
        let own_endpoint = env.non_empty("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
        let endpoint = own_endpoint.or_else(|| env.non_empty("OTEL_EXPORTER_OTLP_ENDPOINT"))?;
        let is_disabled =
            env.get("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let exporters = env.non_empty("OTEL_TRACES_EXPORTER").unwrap_or("otlp");
        if is_disabled || !exporters.split(',').any(|name| name.trim() == "otlp") {
            return None;
        }
        let option = |name: &str| {
            let for_traces = env.non_empty(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
            for_traces.or_else(|| env.non_empty(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let millis = |text: Option<&str>| Some(Duration::from_millis(text?.parse().ok()?));
        let is_grpc = option("PROTOCOL") == Some("grpc");
        let base = endpoint.trim_end_matches('/');
        let url = match own_endpoint {
            _ if is_grpc && base.contains("://") => format!("{base}/{GRPC_PATH}"),
            _ if is_grpc && option("INSECURE") == Some("true") => format!("http://{base}/{GRPC_PATH}"),
            _ if is_grpc => format!("https://{base}/{GRPC_PATH}"),
            Some(url) => url.to_owned(),
            None => format!("{base}/v1/traces"),
        };
        Some(Self {
            url,
            is_grpc,
            headers: pairs(option("HEADERS")),
            resource: resource(env),
            ca_file: option("CERTIFICATE").map(Into::into),
            client_cert: option("CLIENT_CERTIFICATE").map(Into::into),
            client_key: option("CLIENT_KEY").map(Into::into),
            timeout: millis(option("TIMEOUT")).filter(|time| !time.is_zero()).unwrap_or(DEFAULT_TIMEOUT),
            delay: millis(env.get("OTEL_BSP_SCHEDULE_DELAY")).unwrap_or(DEFAULT_DELAY),
        })
    }
}

fn resource(env: &Env) -> Vec<(String, String)> {
    let mut attributes = indexmap::IndexMap::from([("service.name".to_owned(), "mcpx".to_owned())]);
    attributes.extend(pairs(env.get("OTEL_RESOURCE_ATTRIBUTES")));
    attributes
        .extend(env.non_empty("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name.to_owned())));
    attributes.into_iter().collect()
}

/// Reads `name=value,name=value`, with percent-encoded values.
fn pairs(text: Option<&str>) -> Vec<(String, String)> {
    let pair = |item: &str| {
        let (name, value) = item.split_once('=')?;
        Some((name.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
    };
    text.unwrap_or_default().split(',').filter_map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &[(&str, &str)]) -> Option<String> {
        let all = [("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c:4318/base/")].iter().chain(variables);
        Target::of(&all.copied().collect()).map(|target| target.url)
    }

    #[test]
    fn the_url_follows_the_usual_variables() {
        assert_eq!(url(&[]).unwrap(), "http://c:4318/base/v1/traces");
        assert_eq!(url(&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://t/in")]).unwrap(), "http://t/in");
        assert!(url(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap().ends_with("TraceService/Export"));
        for off in [
            ("OTEL_SDK_DISABLED", "TRUE"),
            ("OTEL_TRACES_EXPORTER", "none"),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
        ] {
            assert_eq!(url(&[off]), None, "{off:?}");
        }
    }
}

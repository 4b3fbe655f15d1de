//! Collects spans, and sends them to each caller's collector in batches, over OTLP.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::span::{Trace, attribute};
use super::target::Target;
use crate::blocking;
use crate::config::Env;
use crate::config::entry::TlsFiles;
use crate::display::count;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::web;

const BATCH_SIZE: usize = 512;
/// When this many batches are waiting or being sent, further spans are dropped.
const MAX_BATCHES: usize = 32;
const MAX_REPLY_SIZE: usize = 64 << 10;
/// How long a stopping daemon waits for its last spans to be taken.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Exporter {
    open_batches: Mutex<HashMap<Target, Arc<Batch>>>,
    tasks: TaskTracker,
    flushing: CancellationToken,
}

struct Batch {
    spans: Mutex<Vec<Span>>,
    /// Cancelled when the batch takes no more spans.
    closed: CancellationToken,
}

impl Exporter {
    /// `span` is called only if the trace is exported.
    pub fn export(&self, trace: &Trace, span: impl FnOnce() -> Span) {
        let Some(target) = &trace.target else { return };
        let mut batches = lock(&self.open_batches);
        batches.retain(|_, batch| !batch.closed.is_cancelled());
        if !batches.contains_key(target) && self.tasks.len() < MAX_BATCHES {
            let batch = Arc::new(Batch { spans: Mutex::default(), closed: self.flushing.child_token() });
            self.tasks.spawn(send_when_due(batch.clone(), target.clone(), trace.env.clone()));
            batches.insert(target.clone(), batch);
        }
        let Some(batch) = batches.get(target) else { return };
        let mut spans = lock(&batch.spans);
        spans.push(span());
        if spans.len() >= BATCH_SIZE {
            batch.closed.cancel();
        }
    }

    pub async fn flush(&self) {
        self.flushing.cancel();
        self.tasks.close();
        let _ = timeout(FLUSH_TIMEOUT, self.tasks.wait()).await;
    }
}

async fn send_when_due(batch: Arc<Batch>, target: Target, env: Env) {
    let _ = timeout(target.delay, batch.closed.cancelled()).await;
    batch.closed.cancel();
    let spans = std::mem::take(&mut *lock(&batch.spans));
    let lost = count(spans.len(), "span");
    if let Err(error) = send(spans, target, env).await {
        tracing::warn!("cannot export {lost}: {}", error.in_one_line());
    }
}

async fn send(spans: Vec<Span>, target: Target, env: Env) -> Result<()> {
    let request = blocking::run(move || request(spans, &target, &env)).await?;
    let response =
        request.send().await.map_err(|cause| web::describe(&cause).about(web::origin_of(&cause)))?;
    let (head, body) = http::Response::from(response).into_parts();
    let body = Limited::new(body, MAX_REPLY_SIZE).collect().await.unwrap_or_default();
    // A gRPC server puts its status in the trailers, or in the headers if it sends nothing else.
    let grpc_status = body.trailers().unwrap_or(&head.headers).get("grpc-status");
    match grpc_status.filter(|status| *status != "0") {
        Some(status) => Err(Error::failed(format!("the collector answered with gRPC status {status:?}"))),
        None if head.status.is_success() => Ok(()),
        None => Err(Error::failed(format!("the collector answered {}", head.status))),
    }
}

/// This may block.
fn request(spans: Vec<Span>, target: &Target, env: &Env) -> Result<reqwest::RequestBuilder> {
    let Target { ca_file, client_cert, client_key, .. } = target.clone();
    let builder = web::builder_with_tls(&target.url, env, &TlsFiles { ca_file, client_cert, client_key })
        .map_err(|error| error.about("OTEL_EXPORTER_OTLP_ENDPOINT"))?
        .timeout(target.timeout);
    let message = encode(spans, target);
    let mut request = if target.is_grpc {
        // A gRPC message follows a flag for compression and its length.
        let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = web::build(builder.http2_prior_knowledge())?.post(&target.url);
        request.header(CONTENT_TYPE, "application/grpc").header("te", "trailers").body(body)
    } else {
        web::build(builder)?.post(&target.url).header(CONTENT_TYPE, "application/x-protobuf").body(message)
    };
    for (name, value) in &target.headers {
        request = request.header(name, value);
    }
    Ok(request)
}

fn encode(spans: Vec<Span>, target: &Target) -> Vec<u8> {
    let attributes = target.resource.iter().map(|(key, value)| attribute(key, value)).collect();
    let scope = InstrumentationScope {
        name: "mcpx".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    };
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

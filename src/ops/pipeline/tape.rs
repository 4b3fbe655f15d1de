//! The stage that gives a caller who records the lines for its tape, with the secrets struck out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::job::PipelineJob;
use super::request::{Outgoing, Reply};
use crate::api::Notice;
use crate::api::tape::{Line, TapedCall, TapedServer};
use crate::blocking;
use crate::catalog::{Catalog, Listing, View};
use crate::config::credentials::{Striker, StruckValues};
use crate::error::{Error, Result};
use crate::json_size;
use crate::lock::lock;
use crate::ops::RequestContext;
use crate::pool::Lease;
use crate::resolve::{Server, Servers};
use crate::source::Request;

/// A listing that has been forgotten is only sent once more, which does no harm.
const MAX_REMEMBERED: usize = 1024;

/// What is known of the tapes that are being recorded.
#[derive(Default)]
pub struct Recordings(Mutex<IndexMap<String, Recording>>);

#[derive(Default)]
struct Recording {
    /// For each namespace, the catalog that the tape has.
    catalogs: HashMap<String, Weak<Catalog>>,
    struck: StruckValues,
}

impl Recordings {
    /// Notes the catalog. Returns whether the tape lacks it, and what has been struck out of the tape so far.
    fn note(&self, tape: &str, namespace: &str, catalog: &Arc<Catalog>) -> (bool, StruckValues) {
        let mut all = lock(&self.0);
        if all.len() >= MAX_REMEMBERED {
            all.shift_remove_index(0);
        }
        let recording = all.entry(tape.to_owned()).or_default();
        let catalog = Arc::downgrade(catalog);
        let before = recording.catalogs.insert(namespace.to_owned(), catalog.clone());
        (before.is_none_or(|before| !before.ptr_eq(&catalog)), recording.struck.clone())
    }
}

/// What has to be kept of a request until its outcome is known.
pub struct Noted {
    request: Request,
    catalog: Arc<Catalog>,
    sent: u64,
}

/// `None` unless the caller records.
pub fn note_request(job: &PipelineJob, lease: &Lease, outgoing: &Outgoing) -> Option<Box<Noted>> {
    job.request_context.caller.tape.as_ref().filter(|_| !job.is_inside_hooks)?;
    let Outgoing::Send(request) = outgoing else { return None };
    note(job, &job.server.present(lease.catalog()), || request.clone())
}

/// A tape has what the caller saw, so that its replay needs neither the overrides nor the plugins.
pub fn note(
    job: &PipelineJob,
    catalog: &Arc<Catalog>,
    request: impl FnOnce() -> Request,
) -> Option<Box<Noted>> {
    job.request_context.caller.tape.as_ref()?;
    let sent = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    Some(Box::new(Noted { request: request(), catalog: catalog.clone(), sent }))
}

/// A host lists every server that is passed through, so its replay needs even those that it never calls.
pub async fn add_listing(
    ctx: &RequestContext,
    servers: &Arc<Servers>,
    server: &Server,
    catalog: &Arc<Catalog>,
) {
    let Some(tape) = &ctx.caller.tape else { return };
    let (true, _) = ctx.core.recordings.note(tape, &server.label, catalog) else { return };
    let striker = ctx.striker(servers);
    let servers = servers.clone();
    let catalog = catalog.clone();
    let position = server.position;
    let write = move || Line::Server(server_line(servers.at(position).view(&catalog), &striker)).text();
    let _ = ctx.notices.send(Notice::Tape { line: blocking::run(write).await }).await;
}

pub async fn add(job: &PipelineJob<'_>, noted: Option<Box<Noted>>, outcome: &Result<Reply>) {
    let ctx = job.request_context;
    let (Some(noted), Some(tape)) = (noted, &ctx.caller.tape) else { return };
    if ctx.cancel.is_cancelled() {
        return;
    }
    let Noted { request, catalog, sent } = *noted;
    let (lacks_listing, struck) = ctx.core.recordings.note(tape, &job.server.label, &catalog);
    let outcome = outcome.as_ref().map(|reply| reply.result.clone()).map_err(Error::clone);
    let striker = ctx.striker(job.servers);
    let servers = job.servers.clone();
    let position = job.server.position;
    let write = move || {
        let view = servers.at(position).view(&catalog);
        let server = lacks_listing.then(|| Ok(Line::Server(server_line(view, &striker))));
        let call = call_line(view, request, sent, outcome, &striker.remembering(struck)).transpose();
        server.into_iter().chain(call).map(|line| Ok(line?.text())).collect::<Vec<Result<_>>>()
    };
    // A secret in one answer must be known before a later call is struck.
    for line in Box::pin(job.in_order(blocking::run(write))).await {
        match line {
            Ok(line) => drop(ctx.notices.send(Notice::Tape { line }).await),
            Err(error) => ctx.warn(format!("a call is left off the tape: {}", error.message)).await,
        }
    }
}

fn struck(mut value: Value, striker: &Striker) -> Box<RawValue> {
    striker.value(&mut value);
    to_raw_value(&value).expect("made of JSON")
}

fn server_line(view: View, striker: &Striker) -> TapedServer {
    let all_struck = |items: &[Box<RawValue>]| {
        crate::catalog::parsed(items).map(|item| struck(item.into(), striker)).collect()
    };
    let listing = Listing {
        instructions: view.instructions.map(|text| striker.text(text)),
        tools: view.tools().map(|tool| struck(tool.as_listed().into(), striker)).collect(),
        resources: all_struck(&view.catalog.resources),
        templates: all_struck(&view.catalog.templates),
        prompts: all_struck(&view.catalog.prompts),
        ..Listing::default()
    };
    TapedServer {
        namespace: view.label.to_owned(),
        name: view.server.to_owned(),
        description: striker.text(view.description),
        listing,
    }
}

fn call_line(
    view: View,
    request: Request,
    sent: u64,
    outcome: Result<Box<RawValue>>,
    striker: &Striker,
) -> Result<Option<Line>> {
    let is_tool = matches!(request, Request::Tool { .. });
    let Some((method, mut name, mut args)) = request.for_tape()? else { return Ok(None) };
    if let Some(tool) = view.catalog.tools.iter().find(|tool| is_tool && tool.real().name == name) {
        name.clone_from(&tool.name);
        if let Value::Object(args) = &mut args {
            args.retain(|key, _| tool.fixed_args().all(|(fixed, _)| fixed != key));
        }
    }
    striker.value(&mut args);
    let mut call = TapedCall {
        namespace: view.label.to_owned(),
        method: method.into(),
        name: striker.text(&name),
        args,
        sent,
        result: None,
        error: None,
    };
    match outcome {
        Ok(result) => {
            let value = json_size::parse(result.get());
            call.result = Some(struck(
                value.ok_or_else(|| Error::failed("its result is too large to parse"))?,
                striker,
            ));
        }
        Err(mut error) => {
            // The replay puts the server's name in front again.
            let message = error.message.strip_prefix(&format!("{}: ", view.server)).unwrap_or(&error.message);
            error.message = striker.text(message);
            error.data.iter_mut().for_each(|data| striker.value(data));
            call.error = Some(error);
        }
    }
    Ok(Some(Line::Call(call)))
}

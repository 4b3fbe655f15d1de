//! The stage that gives a caller who records the lines for its tape, with the secrets struck out.

use std::sync::{Arc, Mutex, Weak};

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::job::PipelineJob;
use super::request::{Outgoing, Reply};
use crate::api::Notice;
use crate::api::tape::{Line, TapedCall, TapedServer};
use crate::blocking;
use crate::catalog::{Catalog, Listing, View};
use crate::config::credentials::Striker;
use crate::error::{Error, Result};
use crate::json_size;
use crate::lock::lock;
use crate::pool::Lease;
use crate::source::Request;

/// A listing that has been forgotten is only sent once more, which does no harm.
const MAX_REMEMBERED: usize = 1024;

/// For each tape and namespace, the catalog that the tape has.
#[derive(Default)]
pub struct TapedListings(Mutex<IndexMap<(String, String), Weak<Catalog>>>);

impl TapedListings {
    /// Notes the catalog, and returns whether the tape lacks it.
    fn is_new(&self, tape: &str, namespace: &str, catalog: &Arc<Catalog>) -> bool {
        let mut known = lock(&self.0);
        if known.len() >= MAX_REMEMBERED {
            known.shift_remove_index(0);
        }
        let catalog = Arc::downgrade(catalog);
        let before = known.insert((tape.to_owned(), namespace.to_owned()), catalog.clone());
        before.is_none_or(|before| !before.ptr_eq(&catalog))
    }
}

/// What has to be kept of a request until its outcome is known.
pub struct Noted {
    request: Request,
    catalog: Arc<Catalog>,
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
    Some(Box::new(Noted { request: request(), catalog: catalog.clone() }))
}

pub async fn add(job: &PipelineJob<'_>, noted: Option<Box<Noted>>, outcome: &Result<Reply>) {
    let ctx = job.request_context;
    let (Some(noted), Some(tape)) = (noted, &ctx.caller.tape) else { return };
    if ctx.cancel.is_cancelled() {
        return;
    }
    let Noted { request, catalog } = *noted;
    let lacks_listing = ctx.core.taped_listings.is_new(tape, &job.server.label, &catalog);
    let outcome = outcome.as_ref().map(|reply| reply.result.clone()).map_err(Error::clone);
    let striker = ctx.striker(job.servers);
    let servers = job.servers.clone();
    let position = job.server.position;
    let write = move || {
        let view = servers.at(position).view(&catalog);
        let server = lacks_listing.then(|| Ok(Line::Server(server_line(view, &striker))));
        let call = call_line(view, request, outcome, &striker).transpose();
        server.into_iter().chain(call).map(|line| Ok(line?.text())).collect::<Vec<Result<_>>>()
    };
    // The tape must have equal calls in the order of their answers.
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

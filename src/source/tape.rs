//! A tape as a source: it answers each request with what was recorded for it, and reaches no server.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Context, Endpoint, Request, Source, StartFuture, StartOptions};
use crate::api::tape::{self, Line, TapedCall};
use crate::blocking;
use crate::catalog::Listing;
use crate::config::Env;
use crate::config::credentials::Striker;
use crate::config::secret::MASK;
use crate::display::{clip, count};
use crate::error::{Error, Kind, Result};

/// An error shows this many characters of a call's arguments.
const MAX_SHOWN: usize = 1000;

#[derive(Clone)]
pub struct TapeEndpoint {
    pub path: PathBuf,
    pub namespace: String,
    /// Has a file for each call that has been used.
    pub state: PathBuf,
}

impl Endpoint for TapeEndpoint {
    fn identity(&self, _: Option<&Path>) -> serde_json::Result<Value> {
        Ok(json!({"Tape": [self.path.to_string_lossy(), self.namespace]}))
    }

    fn start<'a>(&'a self, _: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        let endpoint = self.clone();
        Box::pin(async move {
            Ok(Arc::new(context.with_deadline(blocking::run(|| Tape::load(endpoint))).await??) as _)
        })
    }

    fn describe(&self, _: &Env) -> Result<String> {
        Ok("answered from a tape".into())
    }

    fn missing_tool_note(&self) -> &'static str {
        " on the tape"
    }
}

struct Tape {
    endpoint: TapeEndpoint,
    listing: Listing,
    /// Each with the index of its line.
    calls: Vec<(usize, TapedCall)>,
}

impl Request {
    /// The method, the name and the arguments that identify it on a tape. Tasks and watches are not taped. This
    /// may take a while.
    pub fn for_tape(self) -> Result<Option<(&'static str, String, Value)>> {
        Ok(Some(match self {
            Self::Tool { name, args, .. } => ("tools/call", name, args.into_value()?),
            Self::Prompt { name, args } => ("prompts/get", name, args.into_value()?),
            Self::Resource { uri } => ("resources/read", uri, json!({})),
            Self::Complete(params) => ("completion/complete", String::new(), params.into()),
            Self::Watch { .. } | Self::Task { .. } | Self::Hook { .. } => return Ok(None),
        }))
    }
}

impl Tape {
    fn load(endpoint: TapeEndpoint) -> Result<Self> {
        let mut listing = Listing::default();
        let mut calls = Vec::new();
        for (index, line) in tape::read(&endpoint.path)?.into_iter().enumerate() {
            match line {
                // A server's tools may have changed while it was recorded. The newest form of each comes first.
                Line::Server(mut server) if server.namespace == endpoint.namespace => {
                    server.listing.tools.append(&mut listing.tools);
                    listing = server.listing;
                }
                Line::Call(call) if call.namespace == endpoint.namespace => calls.push((index, call)),
                _ => {}
            }
        }
        Ok(Self { endpoint, listing, calls })
    }

    /// Equal requests get their answers in the order in which they were sent.
    fn answer(&self, request: Request, caller_env: &Env) -> Result<Box<RawValue>> {
        let untaped = || Error::failed("a tape has no tasks and no subscriptions");
        let (method, name, args) = request.for_tape()?.ok_or_else(untaped)?;
        let is_match = |call: &TapedCall| {
            call.method == method && fits_text(&call.name, &name) && fits(&call.args, &args)
        };
        let mut matches: Vec<_> = self.calls.iter().filter(|(_, call)| is_match(call)).collect();
        // A call that is the same comes before one that fits only because a secret was struck out of it.
        matches.sort_by_key(|(_, call)| (call.args != args, call.sent));
        let take = |index: usize| File::create_new(self.endpoint.state.join(format!("used-{index}"))).is_ok();
        match matches.iter().find(|(index, _)| take(*index)) {
            Some((_, TapedCall { error: Some(error), .. })) => Err(error.clone()),
            // A user may have laid the tape out over several lines, and a reply is one line.
            Some((_, call)) => {
                Ok(serde_json::value::to_raw_value(&json!(call.result)).expect("made of JSON"))
            }
            None => {
                let args = Striker::new([], caller_env).json_or_text(&args.to_string(), MAX_SHOWN);
                Err(self.missing(&name, &args, matches.len()))
            }
        }
    }

    fn missing(&self, name: &str, args: &Value, times_recorded: usize) -> Error {
        let shown = |name: &str, args: &Value| clip(&format!("{name} {args}"), MAX_SHOWN);
        let asked = shown(name, args);
        let distance = |call: &&TapedCall| {
            (call.name != name, strsim::levenshtein(&asked, &shown(&call.name, &call.args)))
        };
        let message = match self.calls.iter().map(|(_, call)| call).min_by_key(distance) {
            _ if times_recorded > 0 => {
                format!(
                    "this call is on the tape {}, and is made again: {asked}",
                    count(times_recorded, "time")
                )
            }
            Some(nearest) => format!(
                "this call is not on the tape\n  called:  {asked}\n  nearest: {}",
                shown(&nearest.name, &nearest.args)
            ),
            None => format!("this call is not on the tape: {asked}"),
        };
        Error::new(Kind::NotFound, message).hint("if the change is intended, run it again with --record")
    }
}

/// Whether `actual` is what was recorded. The order of an object's members does not matter.
fn fits(recorded: &Value, actual: &Value) -> bool {
    match (recorded, actual) {
        (Value::String(recorded), Value::String(actual)) => fits_text(recorded, actual),
        (Value::Array(recorded), Value::Array(actual)) => {
            recorded.len() == actual.len() && recorded.iter().zip(actual).all(|(a, b)| fits(a, b))
        }
        (Value::Object(recorded), Value::Object(actual)) => {
            recorded.len() == actual.len()
                && recorded.iter().all(|(name, a)| actual.get(name).is_some_and(|b| fits(a, b)))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => recorded == actual,
    }
}

/// A struck-out secret stands for any text, since a replay has other credentials or none.
fn fits_text(recorded: &str, actual: &str) -> bool {
    let Some((start, rest)) = recorded.split_once(MASK) else { return recorded == actual };
    let (middle, end) = rest.rsplit_once(MASK).unwrap_or(("", rest));
    let between = actual.strip_prefix(start).and_then(|actual| actual.strip_suffix(end));
    between
        .and_then(|text| middle.split(MASK).try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

impl Source for Tape {
    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        ready(Ok(self.listing.clone())).boxed()
    }

    /// A replay has a daemon of its own, so this holds up no other caller. Working in place keeps the calls' order.
    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        let env = context.requester.as_ref().map(|requester| requester.caller.env.clone());
        ready(self.answer(request, &env.unwrap_or_default())).boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_struck_out_may_differ() {
        let recorded = json!({"url": "https://a:****@db/****/x", "ids": [1, 2], "password": "****"});
        for (url, ids, is_fit) in [
            ("https://a:other@db/key/x", [1, 2], true),
            ("https://a:@db//x", [1, 2], true),
            ("https://a:other@db/key/x", [2, 1], false),
            ("https://a:other@elsewhere/key/x", [1, 2], false),
            ("https://a:other@db/key/y", [1, 2], false),
        ] {
            assert_eq!(
                fits(&recorded, &json!({"password": "", "ids": ids, "url": url})),
                is_fit,
                "{url} {ids:?}"
            );
        }
    }
}

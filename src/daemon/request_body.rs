//! Parses the body of a request for an operation, within bounds on memory.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::operations::Call;
use crate::api::{MESSAGE_LIMIT, Operation, REQUEST_LIMIT, Request};
use crate::error::{Error, Result};
use crate::json_size::{self, JsonSize};

/// Returns the caller's JSON, and the operation's params.
pub fn parse<O: Operation>(body: &[u8]) -> Result<(Option<Box<RawValue>>, O)> {
    let body = if body.is_empty() { b"{}" } else { body };
    // A call's arguments stay text here, so their values do not count.
    if let Err(error) = json_size::check("the request", body)
        && (O::NAME != Call::NAME || values_beside_arguments(body)? > json_size::MAX_VALUES)
    {
        return Err(error);
    }
    let Request { caller, params }: Request<Box<RawValue>, O> =
        serde_json::from_slice(body).map_err(malformed)?;
    if caller.as_ref().is_some_and(|caller| caller.get().len() > REQUEST_LIMIT - MESSAGE_LIMIT) {
        return Err(Error::usage("the request's caller is larger than the limit of 4 MiB"));
    }
    Ok((caller, params.map_or_else(|| serde_json::from_str("{}"), Ok).map_err(malformed)?))
}

fn values_beside_arguments(body: &[u8]) -> Result<usize> {
    #[derive(Deserialize)]
    struct Params<'a> {
        #[serde(borrow)]
        args: Option<&'a RawValue>,
    }
    let request: Request<&RawValue, Params> = serde_json::from_slice(body).map_err(malformed)?;
    let args = request.params.and_then(|params| params.args).map_or("", RawValue::get);
    Ok(JsonSize::of(body).values - JsonSize::of(args.as_bytes()).values)
}

pub fn malformed(cause: serde_json::Error) -> Error {
    Error::usage(format!("malformed request: {cause}"))
}

//! Serves `/v1/tools/NS/TOOL` and the like. Each request becomes an ordinary `call` operation.

use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::json;

use super::reply;
use crate::api::operations::{Call, Offers};
use crate::api::tool_routes::{self, DIRECTORY_HEADER, Form, SESSION_HEADER};
use crate::api::{self, Body, Caller, Client, ToolResult, Transport};
use crate::error::{Error, Kind, Result};

pub struct ToolRoute {
    pub form: Form,
    /// The parts of the path after the route's own: the namespace, and then the tool.
    pub segments: Vec<String>,
    /// Whether the request came over the daemon's socket.
    pub is_local: bool,
    pub default_caller: Caller,
    pub transport: Transport,
}

impl ToolRoute {
    pub async fn answer(self, request: Request<Incoming>) -> Response<Body> {
        let (status, body) = match run(self, request).await {
            Ok(body) => (StatusCode::OK, body),
            Err(error) => (reply::status(error.kind), json!({"error": error}).to_string()),
        };
        let response =
            Response::builder().status(status).header(http::header::CONTENT_TYPE, "application/json");
        response.body(Full::from(body).boxed_unsync()).expect("fixed headers")
    }
}

async fn run(route: ToolRoute, request: Request<Incoming>) -> Result<String> {
    let ToolRoute { form, segments, is_local, default_caller, transport } = route;
    let (head, body) = request.into_parts();
    let body = api::read_body(body).await?;
    let client = Client::new(&caller(default_caller, &head.headers, is_local)?, transport)?;
    let tool = match (&head.method, &segments[..]) {
        (&Method::GET, [] | [_]) => {
            let offers = client.send(&Offers::tools(segments.to_vec())).await?;
            return Ok(tool_routes::document(&offers, form, None).to_string());
        }
        (&Method::POST, [_, _]) => segments.join("."),
        _ => {
            return Err(Error::new(
                Kind::NotFound,
                format!("there is no route {} {}", head.method, head.uri.path()),
            )
            .hint("POST /v1/tools/NS/TOOL calls a tool, and GET /v1/tools describes them all"));
        }
    };
    let args = (!body.trim_ascii().is_empty()).then(|| serde_json::from_slice(&body)).transpose();
    let args = args.map_err(|cause| {
        Error::usage(format!("the body is not JSON: {cause}")).hint("send the arguments as one object")
    })?;
    drop(body);
    let raw = client.send(&Call { tool: tool.clone(), args, ..Call::default() }).await?;
    if form == Form::Envelope {
        return Ok(Box::<str>::from(raw).into());
    }
    let result = ToolResult::new(&raw);
    match result.failure() {
        Some(message) => Err(Error::new(Kind::Tool, message).about(tool)),
        None => Ok(result.unwrapped().json().into_owned()),
    }
}

fn caller(default_caller: Caller, headers: &HeaderMap, is_local: bool) -> Result<Caller> {
    let header = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let default_caller =
        Caller { session: header(SESSION_HEADER), route: Some("/v1/tools".into()), ..default_caller };
    match header(DIRECTORY_HEADER) {
        None => Ok(default_caller),
        Some(dir) if is_local => Ok(Caller { cwd: dir.into(), ..default_caller }),
        Some(_) => Err(Error::usage(format!("{DIRECTORY_HEADER} works only on the daemon's socket"))
            .hint("leave it out")),
    }
}

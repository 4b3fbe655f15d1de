//! Sends the user to a browser, and waits for it to come back from a login.

use std::convert::Infallible;

use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub const CALLBACK: &str = "/callback";

/// The address is on the screen too, so it does not matter if there is no browser.
pub fn open(url: &str) {
    let url = url.to_owned();
    // A browser in the terminal does not return.
    std::thread::spawn(move || webbrowser::open(&url));
}

/// The path and query that the browser comes back with. Any other request is not from this login.
pub async fn callback(listener: TcpListener, visited: &str) -> String {
    let state = |url: &str| {
        url::form_urlencoded::parse(url.split_once('?')?.1.as_bytes())
            .find(|(key, _)| key == "state")
            .map(|(_, state)| state.into_owned())
    };
    let expected = state(visited);
    let (arrived, mut arrivals) = mpsc::channel(1);
    loop {
        let stream = tokio::select! {
            Some(target) = arrivals.recv() => return target,
            Ok((stream, _)) = listener.accept() => stream,
        };
        let expected = expected.clone();
        let arrived = arrived.clone();
        tokio::spawn(async move {
            let target = std::sync::OnceLock::new();
            let answer = service_fn(|request: http::Request<_>| {
                let is_ours =
                    request.uri().path() == CALLBACK && state(&request.uri().to_string()) == expected;
                let _ = is_ours.then(|| target.set(request.uri().to_string()));
                let text = if is_ours {
                    "You can close this tab, and go back to the terminal."
                } else {
                    "This is not the login that mcpx waits for."
                };
                std::future::ready(Ok::<_, Infallible>(http::Response::new(Full::new(text.as_bytes()))))
            });
            let _ =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer).await;
            target.into_inner().map(|target| arrived.try_send(target))
        });
    }
}

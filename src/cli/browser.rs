//! Opens a URL in the user's browser, and receives the redirect at the end of a login.

use std::convert::Infallible;
use std::sync::OnceLock;

use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

pub const CALLBACK: &str = "/callback";

/// Ignores failure, because the caller also prints the URL.
pub fn open(url: &str) {
    let url = url.to_owned();
    // With a text-mode browser, this call blocks until the user quits it.
    std::thread::spawn(move || webbrowser::open(&url));
}

/// Waits for the redirect that belongs to `login_url`, and returns its path and query.
pub async fn callback(listener: TcpListener, login_url: &str) -> String {
    let expected_state = state_parameter(login_url);
    let (sender, mut redirects) = mpsc::channel(1);
    loop {
        let stream = tokio::select! {
            Some(redirect) = redirects.recv() => return redirect,
            Ok((stream, _)) = listener.accept() => stream,
        };
        let expected_state = expected_state.clone();
        let sender = sender.clone();
        tokio::spawn(async move {
            if let Some(redirect) = answer_request(stream, expected_state).await {
                let _ = sender.try_send(redirect);
            }
        });
    }
}

/// Answers one request. Returns its path and query if it is the expected redirect.
async fn answer_request(stream: TcpStream, expected_state: Option<String>) -> Option<String> {
    let redirect = OnceLock::new();
    let service = service_fn(|request: http::Request<_>| {
        let target = request.uri().to_string();
        let text = if request.uri().path() == CALLBACK && state_parameter(&target) == expected_state {
            let _ = redirect.set(target);
            "You can close this tab, and go back to the terminal."
        } else {
            "This is not the login that mcpx waits for."
        };
        std::future::ready(Ok::<_, Infallible>(http::Response::new(Full::new(text.as_bytes()))))
    });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
    redirect.into_inner()
}

fn state_parameter(url: &str) -> Option<String> {
    let (_, query) = url.split_once('?')?;
    let (_, state) = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "state")?;
    Some(state.into_owned())
}

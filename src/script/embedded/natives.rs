//! The Rust side of the engine's built-in modules: files, the process, URLs and text encodings.
//!
//! A script has no other access to the operating system, so its permissions are enforced here.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use encoding_rs::Encoding;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Url, form_urlencoded, quirks};

use crate::api::script::{Output, Stream};
use crate::config::choices::Permissions;
use crate::script::host::Host;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Request {
    Process,
    Stdout(Content),
    Stderr(Content),
    ExitCode(u8),
    Exit,
    ReadText(PathBuf),
    ReadBytes(PathBuf),
    Exists(PathBuf),
    List(PathBuf),
    Write { path: PathBuf, content: Content, append: bool },
    MakeDirectory { path: PathBuf, recursive: Option<bool> },
    Remove { path: PathBuf, recursive: Option<bool>, force: Option<bool> },
    Url { url: String, base: Option<String>, change: Option<(String, String)> },
    ParseQuery(String),
    WriteQuery(Vec<(String, String)>),
    Encode(String),
    EncodingName(String),
    Decode { base64: String, encoding: String, fatal: bool, keeps_bom: bool },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Content {
    Text(String),
    Base64(String),
}

/// An exception to throw in the script, with the error code that Node would give it.
#[derive(Serialize)]
struct Exception {
    code: String,
    message: String,
}

fn invalid(message: impl ToString) -> Exception {
    Exception { code: "ERR_INVALID_ARG".into(), message: message.to_string() }
}

impl Content {
    fn bytes(self) -> Result<Vec<u8>, Exception> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Base64(text) => BASE64.decode(text).map_err(invalid),
        }
    }
}

/// Handles one request from native.js. The request and the reply are JSON.
pub fn answer(host: &Host, request: &str) -> String {
    let outcome = serde_json::from_str(request).map_err(invalid).and_then(|request| run(host, request));
    serde_json::to_string(&outcome).expect("made of JSON")
}

fn run(host: &Host, request: Request) -> Result<Value, Exception> {
    let permissions = host.globals.permissions;
    let reading = Access::Read(permissions);
    let writing = Access::Write(permissions);
    let print = |stream, content: Content| Ok(host.write(Output::Bytes(stream, content.bytes()?)).into());
    let read = |path: &Path| {
        // Apply the memory limit here, because the engine's allocator does not see this buffer.
        let limit = (host.globals.memory_limit as u64) << 20;
        let mut bytes = Vec::new();
        // If stdin is a socket, it cannot be opened by its path.
        let file: Box<dyn io::Read> =
            if path == "/dev/stdin" { Box::new(io::stdin()) } else { Box::new(fs::File::open(path)?) };
        io::copy(&mut io::Read::take(file, limit), &mut bytes).map(|_| bytes)
    };
    match request {
        Request::Process => {
            let argv =
                ["mcpx", &host.setup.path].into_iter().chain(host.setup.args.iter().map(String::as_str));
            let env = host.setup.env.as_ref().unwrap_or(&host.env);
            Ok(json!({"argv": argv.collect::<Vec<_>>(), "env": env, "cwd": host.cwd}))
        }
        Request::Stdout(content) => print(Stream::Stdout, content),
        Request::Stderr(content) => print(Stream::Stderr, content),
        Request::ExitCode(code) => Ok(host.state.set_exit_code(code).into()),
        Request::Exit => Ok(host.state.end(Ok(None)).into()),
        Request::ReadText(path) => {
            reading.run(&path, || Ok(String::from_utf8_lossy(&read(&path)?).into_owned()))
        }
        Request::ReadBytes(path) => reading.run(&path, || Ok(BASE64.encode(read(&path)?))),
        Request::Exists(path) => reading.run(&path, || Ok(path.exists())),
        Request::List(path) => reading.run(&path, || {
            let names =
                fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        }),
        Request::Write { path, content, append } => {
            let bytes = content.bytes()?;
            let mut options = fs::File::options();
            writing.run(&path, || {
                options
                    .create(true)
                    .write(true)
                    .append(append)
                    .truncate(!append)
                    .open(&path)?
                    .write_all(&bytes)
            })
        }
        Request::MakeDirectory { path, recursive } => {
            writing.run(&path, || fs::DirBuilder::new().recursive(recursive == Some(true)).create(&path))
        }
        Request::Remove { path, recursive, force } => writing.run(&path, || {
            let is_tree = recursive == Some(true) && path.is_dir();
            let removed = if is_tree { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            match removed {
                Err(cause) if cause.kind() == ErrorKind::NotFound && force == Some(true) => Ok(()),
                outcome => outcome,
            }
        }),
        Request::Url { url, base, change } => {
            url_parts(&url, base, change).map_err(|_| invalid("Invalid URL"))
        }
        Request::ParseQuery(query) => Ok(json!(form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>())),
        Request::WriteQuery(pairs) => {
            Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into())
        }
        Request::Encode(text) => Ok(BASE64.encode(text).into()),
        Request::EncodingName(label) => Ok(encoding(&label)?.name().to_lowercase().into()),
        Request::Decode { base64, encoding: label, fatal, keeps_bom } => {
            let decode = if keeps_bom {
                Encoding::decode_without_bom_handling
            } else {
                Encoding::decode_with_bom_removal
            };
            match decode(encoding(&label)?, &Content::Base64(base64).bytes()?) {
                (_, true) if fatal => Err(invalid(format!("the data is not valid {label}"))),
                (text, _) => Ok(text.into()),
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Access {
    Read(Permissions),
    Write(Permissions),
}

impl Access {
    /// Runs `work` if the permissions allow this access to `path`.
    fn run<T: Into<Value>>(
        self,
        path: &Path,
        work: impl FnOnce() -> io::Result<T>,
    ) -> Result<Value, Exception> {
        let (is_allowed, verb, permissions) = match self {
            Self::Read(permissions) => (permissions.allows_reading(), "read", permissions),
            Self::Write(permissions) => (permissions == Permissions::All, "write", permissions),
        };
        if !is_allowed {
            let message =
                format!("the permissions {permissions} do not let a script {verb} {}", path.display());
            return Err(Exception { code: "ERR_ACCESS_DENIED".into(), message });
        }
        work().map(Into::into).map_err(|cause| {
            let errno = cause.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw);
            Exception { code: format!("{errno:?}"), message: format!("{errno}: {}", path.display()) }
        })
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, Exception> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| invalid(format!("no encoding is named {label}")))
}

fn url_parts(
    url: &str,
    base: Option<String>,
    change: Option<(String, String)>,
) -> Result<Value, url::ParseError> {
    let base = base.as_deref().map(Url::parse).transpose()?;
    let url = &mut Url::options().base_url(base.as_ref()).parse(url)?;
    // As in a browser, setting a part to an invalid value leaves it unchanged.
    match change.as_ref().map_or(("", ""), |(part, value)| (part.as_str(), value.as_str())) {
        ("href", value) => quirks::set_href(url, value)?,
        ("protocol", value) => _ = quirks::set_protocol(url, value),
        ("username", value) => _ = quirks::set_username(url, value),
        ("password", value) => _ = quirks::set_password(url, value),
        ("host", value) => _ = quirks::set_host(url, value),
        ("hostname", value) => _ = quirks::set_hostname(url, value),
        ("port", value) => _ = quirks::set_port(url, value),
        ("pathname", value) => quirks::set_pathname(url, value),
        ("search", value) => quirks::set_search(url, value),
        ("hash", value) => quirks::set_hash(url, value),
        _ => {}
    }
    Ok(json!({
        "href": quirks::href(url), "origin": quirks::origin(url), "protocol": quirks::protocol(url),
        "username": quirks::username(url), "password": quirks::password(url), "host": quirks::host(url),
        "hostname": quirks::hostname(url), "port": quirks::port(url), "pathname": quirks::pathname(url),
        "search": quirks::search(url), "hash": quirks::hash(url),
    }))
}

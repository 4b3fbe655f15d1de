//! What the engine's built-in modules ask of Rust: files, the process, URLs and text coding.
//!
//! This is a script's only way to the system, so its permissions are enforced here.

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

use crate::config::choices::Permissions;
use crate::script::host::Host;
use crate::script::{Output, Stream};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Native {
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

/// An exception, with Node's code for it.
#[derive(Serialize)]
struct Thrown {
    code: String,
    message: String,
}

fn invalid(message: impl ToString) -> Thrown {
    Thrown { code: "ERR_INVALID_ARG".into(), message: message.to_string() }
}

impl Content {
    fn bytes(self) -> Result<Vec<u8>, Thrown> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Base64(text) => BASE64.decode(text).map_err(invalid),
        }
    }
}

/// Both are JSON.
pub fn answer(host: &Host, request: &str) -> String {
    let outcome = serde_json::from_str(request).map_err(invalid).and_then(|native| run(host, native));
    serde_json::to_string(&outcome).expect("made of JSON")
}

fn run(host: &Host, native: Native) -> Result<Value, Thrown> {
    let permissions = host.globals.permissions;
    let reading = Access::Read(permissions);
    let writing = Access::Write(permissions);
    let print = |stream, content: Content| Ok(host.write(Output::Bytes(stream, content.bytes()?)).into());
    let read = |path: &Path| {
        // The bytes are held here before the engine can count them.
        let limit = (host.globals.memory_limit as u64) << 20;
        let mut bytes = Vec::new();
        // If it is a socket, it cannot be opened by name.
        let file: Box<dyn io::Read> =
            if path == "/dev/stdin" { Box::new(io::stdin()) } else { Box::new(fs::File::open(path)?) };
        io::copy(&mut io::Read::take(file, limit), &mut bytes).map(|_| bytes)
    };
    match native {
        Native::Process => {
            let argv =
                ["mcpx", &host.setup.path].into_iter().chain(host.setup.args.iter().map(String::as_str));
            let env = host.setup.env.as_ref().unwrap_or(&host.env);
            Ok(json!({"argv": argv.collect::<Vec<_>>(), "env": env, "cwd": host.cwd}))
        }
        Native::Stdout(content) => print(Stream::Stdout, content),
        Native::Stderr(content) => print(Stream::Stderr, content),
        Native::ExitCode(code) => Ok(host.exit_code.replace(code).into()),
        Native::Exit => Ok(host.end(Ok(None)).into()),
        Native::ReadText(path) => {
            reading.to(&path, || Ok(String::from_utf8_lossy(&read(&path)?).into_owned()))
        }
        Native::ReadBytes(path) => reading.to(&path, || Ok(BASE64.encode(read(&path)?))),
        Native::Exists(path) => reading.to(&path, || Ok(path.exists())),
        Native::List(path) => reading.to(&path, || {
            let names =
                fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        }),
        Native::Write { path, content, append } => {
            let bytes = content.bytes()?;
            let mut options = fs::File::options();
            writing.to(&path, || {
                options
                    .create(true)
                    .write(true)
                    .append(append)
                    .truncate(!append)
                    .open(&path)?
                    .write_all(&bytes)
            })
        }
        Native::MakeDirectory { path, recursive } => {
            writing.to(&path, || fs::DirBuilder::new().recursive(recursive == Some(true)).create(&path))
        }
        Native::Remove { path, recursive, force } => writing.to(&path, || {
            let whole = recursive == Some(true) && path.is_dir();
            match if whole { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Err(cause) if cause.kind() == ErrorKind::NotFound && force == Some(true) => Ok(()),
                outcome => outcome,
            }
        }),
        Native::Url { url, base, change } => {
            url_parts(&url, base, change).map_err(|_| invalid("Invalid URL"))
        }
        Native::ParseQuery(query) => Ok(json!(form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>())),
        Native::WriteQuery(pairs) => {
            Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into())
        }
        Native::Encode(text) => Ok(BASE64.encode(text).into()),
        Native::EncodingName(label) => Ok(encoding(&label)?.name().to_lowercase().into()),
        Native::Decode { base64, encoding: label, fatal, keeps_bom } => {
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
    fn to<T: Into<Value>>(self, path: &Path, work: impl FnOnce() -> io::Result<T>) -> Result<Value, Thrown> {
        let (is_allowed, verb, permissions) = match self {
            Self::Read(permissions) => (permissions.allows_reading(), "read", permissions),
            Self::Write(permissions) => (permissions == Permissions::All, "write", permissions),
        };
        if !is_allowed {
            let message =
                format!("the permissions {permissions} do not let a script {verb} {}", path.display());
            return Err(Thrown { code: "ERR_ACCESS_DENIED".into(), message });
        }
        work().map(Into::into).map_err(|cause| {
            let errno = cause.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw);
            Thrown { code: format!("{errno:?}"), message: format!("{errno}: {}", path.display()) }
        })
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, Thrown> {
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
    // As on the web, a part that cannot take a value keeps its own.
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

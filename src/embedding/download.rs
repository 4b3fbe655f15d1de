//! Downloads a model from the Hugging Face hub, at one commit, and checks each file against its hash.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Response, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha1::{Digest, Sha1};

use super::model::{DEFAULT_MODEL, HubModel, RECEIPT, Receipt, TOKENIZER, WEIGHTS};
use crate::config::entry::TlsFiles;
use crate::config::{Inputs, files, paths};
use crate::digest::{hex, sha256_of};
use crate::error::{Error, Kind, Result};
use crate::web;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_FILE_SIZE: u64 = 2 << 30;
const MAX_LISTING_SIZE: usize = 16 << 20;

/// The default model is pinned here, so it is the same for everyone, whatever the hub says.
const DEFAULT_COMMIT: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_FILES: [(&str, u64, &str); 2] = [
    (WEIGHTS[0], 22_972_370, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
    (TOKENIZER, 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
];

/// A file, as the hub lists it.
#[derive(Clone, Deserialize)]
struct HubFile {
    path: String,
    #[serde(default)]
    size: u64,
    /// Its hash in git.
    oid: String,
    /// A large file is kept outside git, and has this too.
    lfs: Option<LargeFile>,
}

#[derive(Clone, Deserialize)]
struct LargeFile {
    /// Its SHA-256 hash.
    oid: String,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

/// Downloads the model into `folder`, which is replaced only once every file has been checked.
///
/// `progress` gets the number of bytes that have arrived, and the total.
pub async fn download(
    model: &HubModel,
    folder: &Path,
    inputs: &Inputs<'_>,
    progress: impl Fn(u64, u64),
) -> Result<()> {
    let hub = Hub::new(inputs, &model.repository)?;
    let (commit, wanted) = hub.resolve(model.revision.as_deref()).await?;
    let parent = folder.parent().unwrap_or(folder);
    files::create_private_dir(parent)?;
    // One download runs at a time, so it can reuse the folder that an interrupted one left.
    let _lock = files::lock_dir(parent)?;
    let draft = parent.join(".download");
    let _ = fs::remove_dir_all(&draft);
    files::create_private_dir(&draft.join("onnx"))?;
    let total = wanted.iter().map(|file| file.size).sum();
    let mut done = 0;
    let mut receipt =
        Receipt { version: 1, repository: model.repository.clone(), commit, files: Default::default() };
    for file in wanted {
        let path = draft.join(&file.path);
        let cached = hub.cache.join("snapshots").join(&receipt.commit).join(&file.path);
        let hash = match fs::copy(cached, &path).ok().and_then(|_| file.check(&path).ok()) {
            Some(hash) => hash,
            None => {
                hub.save(&receipt.commit, &file, &path, |bytes| progress(done + bytes, total)).await?;
                file.check(&path)?
            }
        };
        done += file.size;
        receipt.files.insert(file.path, hash);
    }
    let receipt = serde_json::to_vec_pretty(&receipt).expect("made of strings");
    files::write_atomically(&draft.join(RECEIPT), &receipt)?;
    let _ = fs::remove_dir_all(folder);
    fs::rename(&draft, folder).map_err(|cause| Error::file("create", folder, cause))
}

impl HubFile {
    /// Returns the SHA-256 hash of the file at `path`, if that is this file.
    fn check(&self, path: &Path) -> Result<String> {
        let unreadable = |cause| Error::file("read", path, cause);
        let hash = File::open(path).and_then(sha256_of).map_err(unreadable)?;
        let is_same = match &self.lfs {
            Some(large) => large.oid == hash,
            None => self.oid == git_hash(&fs::read(path).map_err(unreadable)?),
        };
        if !is_same {
            return Err(Error::failed(format!(
                "the downloaded {} does not have the expected hash",
                self.path
            ))
            .hint("try again; if a proxy or HF_ENDPOINT is in use, it may be changing the file"));
        }
        Ok(hash)
    }
}

fn git_hash(content: &[u8]) -> String {
    hex(&Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize())
}

/// One repository on the hub, reached as the hub's own variables say.
struct Hub<'a> {
    repository: &'a str,
    client: reqwest::Client,
    endpoint: &'a str,
    token: Option<String>,
    is_offline: bool,
    /// The repository's folder in the cache that the hub's other clients fill.
    cache: PathBuf,
}

impl<'a> Hub<'a> {
    fn new(inputs: &Inputs<'a>, repository: &'a str) -> Result<Self> {
        let path = |variable| inputs.non_empty(variable).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| paths::home(inputs).join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        let cache = path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub"));
        let saved_token =
            || files::read_config(&path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok()?;
        let token = inputs.non_empty("HF_TOKEN").map(str::to_owned).or_else(saved_token);
        let offline = inputs.var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        let seconds = inputs.var("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let timeout = seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        let endpoint = inputs.non_empty("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/');
        let builder = web::builder_with_tls(endpoint, inputs.env(), &TlsFiles::default())
            .map_err(|error| error.about("the hub"))?
            // Large files are on another host. reqwest does not send the token there.
            .redirect(redirect::Policy::limited(web::MAX_REDIRECTS))
            .connect_timeout(timeout)
            .read_timeout(timeout);
        Ok(Self {
            repository,
            client: web::build(builder)?,
            endpoint,
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            is_offline: ["1", "on", "yes", "true"].contains(&offline.as_str()),
            cache: cache.join(format!("models--{}", repository.replace('/', "--"))),
        })
    }

    /// Returns the commit that `revision` stands for, and the files to take from it.
    async fn resolve(&self, revision: Option<&str>) -> Result<(String, Vec<HubFile>)> {
        let repository = self.repository;
        if repository == DEFAULT_MODEL && revision.is_none() {
            let pinned = |(path, size, hash): (&str, u64, &str)| HubFile {
                path: path.into(),
                size,
                oid: String::new(),
                lfs: Some(LargeFile { oid: hash.into() }),
            };
            return Ok((DEFAULT_COMMIT.into(), DEFAULT_FILES.map(pinned).into()));
        }
        let revision = revision.unwrap_or("main");
        let Revision { sha } = self.get_json(&format!("api/models/{repository}/revision/{revision}")).await?;
        if !sha.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(Error::failed("the hub's answer names no commit").hint("check HF_ENDPOINT"));
        }
        let listed: Vec<HubFile> =
            self.get_json(&format!("api/models/{repository}/tree/{sha}?recursive=true")).await?;
        let find = |name: &str| listed.iter().find(|file| file.path == name).cloned();
        let (Some(weights), Some(tokenizer)) = (WEIGHTS.into_iter().find_map(find), find(TOKENIZER)) else {
            return Err(Error::config(format!(
                "{repository} lacks {TOKENIZER}, or weights in the ONNX format"
            ))
            .hint(format!("set search.model to a repository that has both, such as {DEFAULT_MODEL}")));
        };
        if weights.size.saturating_add(tokenizer.size) > MAX_FILE_SIZE {
            return Err(Error::failed(format!(
                "{repository} is larger than the limit of {} GiB",
                MAX_FILE_SIZE >> 30
            ))
            .hint("set search.model to a smaller model"));
        }
        Ok((sha, vec![weights, tokenizer]))
    }

    async fn save(&self, commit: &str, file: &HubFile, path: &Path, progress: impl Fn(u64)) -> Result<()> {
        let mut response = self.get(&format!("{}/resolve/{commit}/{}", self.repository, file.path)).await?;
        let unwritable = |cause| Error::file("write", path, cause);
        let mut output = File::create(path).map_err(unwritable)?;
        let mut size = 0;
        // A file that is longer than it should be fails its check, so the rest is not worth reading.
        while size <= file.size
            && let Some(chunk) = response.chunk().await.map_err(network_error)?
        {
            output.write_all(&chunk).map_err(unwritable)?;
            size += chunk.len() as u64;
            progress(size);
        }
        Ok(())
    }

    async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let body = web::body(&mut self.get(path).await?, MAX_LISTING_SIZE).await.map_err(network_error)?;
        serde_json::from_slice(&body.unwrap_or_default()).map_err(|_| {
            Error::failed("the hub's answer is not what its API defines").hint("check HF_ENDPOINT")
        })
    }

    async fn get(&self, path: &str) -> Result<Response> {
        let repository = self.repository;
        if self.is_offline {
            return Err(Error::failed(format!("cannot download {repository}, since HF_HUB_OFFLINE is set"))
                .hint("unset it, or set search.model to a folder that has the model"));
        }
        let mut request = self.client.get(format!("{}/{path}", self.endpoint));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(network_error)?;
        let message = format!("the hub answered {} for {repository}", response.status());
        match response.status() {
            status if status.is_success() => Ok(response),
            // The hub does not tell a private repository from a missing one.
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                Err(Error::new(Kind::NotFound, message)
                    .hint("check the name in search.model; a private model needs a valid HF_TOKEN"))
            }
            _ => Err(Error::failed(message).hint("try again later")),
        }
    }
}

fn network_error(error: reqwest::Error) -> Error {
    web::describe(&error)
        .about(format!("cannot download from {}", web::origin_of(&error)))
        .or_hint("check the network; HF_ENDPOINT can name a mirror of the hub")
}

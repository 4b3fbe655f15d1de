//! An entry of `apis`, with its references expanded and its spec located.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use url::Url;

use super::Deferred;
use crate::config::api::{ANY, Api, is_url};
use crate::config::expand::Expander;
use crate::config::secret::Secrets;
use crate::config::{Env, Inputs, Repository, paths};
use crate::error::{Error, Result};

#[derive(Clone, Serialize)]
pub struct Service {
    /// Its `spec` is a URL, also for a file.
    pub api: Api,
    /// The directory that a local spec's other files must be in.
    root: PathBuf,
    /// The size and time of each local file, so that an edit makes another definition.
    stamps: BTreeMap<PathBuf, (u64, i64, i64)>,
}

/// What a credential is called among the lookups, and in errors.
fn label(scheme: &str) -> String {
    if scheme == ANY { "auth".into() } else { format!("auth.{scheme}") }
}

impl Service {
    pub const MAX_FILE: usize = 64 << 20;
    pub const MAX_FILES: usize = 4000;

    pub(super) fn new(
        written: &Api,
        dir: &Path,
        expander: &mut Expander,
        deferred: &mut Deferred,
        inherited: &Env,
    ) -> Result<Self> {
        let mut api = written.clone();
        let variables = api.variables.iter_mut().map(|(_, value)| value);
        for text in variables.chain([&mut api.spec]).chain(&mut api.base_url) {
            *text = expander.expand(text)?;
            if is_url(text) {
                expander.secrets.add_args(std::slice::from_ref(text));
            }
        }
        api.headers = deferred.headers(expander, &written.headers, dir, inherited)?;
        for (scheme, credential) in &mut api.auth {
            let labelled = [(label(scheme), credential.clone())];
            *credential = deferred.headers(expander, &labelled, dir, inherited)?.remove(0).1;
        }
        if api.base_url.as_ref().is_some_and(|url| !is_url(url) || Url::parse(url).is_err()) {
            return Err(Error::config("its baseUrl is not valid").hint("write it as https://HOST/PATH"));
        }
        let mut service = Self { api, root: PathBuf::new(), stamps: BTreeMap::new() };
        if !is_url(&service.api.spec) {
            service.locate(expander.inputs, dir)?;
        }
        Ok(service)
    }

    /// For reading the spec of an entry that is not written yet, whose credentials may not be at hand.
    pub async fn preview(written: &Api, dir: &Path, caller: &Env) -> Result<(Self, Secrets)> {
        let blank = |pairs: &[(String, String)]| {
            pairs.iter().map(|(name, _)| (name.clone(), String::new())).collect()
        };
        let inputs = Inputs::new(caller);
        let resolve = async |headers| {
            let api = Api { headers, auth: blank(&written.auth), ..written.clone() };
            let mut expander = Expander::new(&inputs, dir);
            let mut deferred = Deferred::default();
            let service = Self::new(&api, dir, &mut expander, &mut deferred, &Env::default())?;
            let endpoint = super::Endpoint::Api(service.into());
            match deferred.fill(endpoint, &super::base_environment(caller)).await? {
                super::Endpoint::Api(service) => Ok::<_, Error>((*service, expander.secrets)),
                _ => unreachable!("filling keeps the kind"),
            }
        };
        // Only a request for the spec has a use for them.
        if is_url(&Expander::new(&inputs, dir).expand(&written.spec)?)
            && let Ok(resolved) = resolve(written.headers.clone()).await
        {
            Ok(resolved)
        } else {
            resolve(blank(&written.headers)).await
        }
    }

    /// Adds what was looked up for a header or a credential.
    pub(super) fn complete(&mut self, name: &str, value: &str) {
        let headers = self.api.headers.iter_mut().filter(|(header, _)| header == name);
        let credentials = self.api.auth.iter_mut().filter(|(scheme, _)| label(scheme) == name);
        headers.chain(credentials).for_each(|(_, text)| *text += value);
    }

    fn locate(&mut self, inputs: &Inputs, dir: &Path) -> Result<()> {
        let given = Url::parse(&self.api.spec).ok().and_then(|url| url.to_file_path().ok());
        let given = given.unwrap_or_else(|| dir.join(&self.api.spec));
        let found = inputs.exists(&given).then(|| given.canonicalize().ok()).flatten();
        let found = found
            .filter(|path| path.is_file())
            .and_then(|path| Some((Url::from_file_path(&path).ok()?, path)));
        let (url, path) = found.ok_or_else(|| {
            Error::config(format!("there is no file at {}", given.display()))
                .hint("its spec has to be a file, or an http or https URL")
        })?;
        let folder = path.parent().unwrap_or(&path);
        let home = inputs.real_dir(&paths::home(inputs));
        let worktree = Repository::around(inputs, folder).map(|repository| repository.worktree);
        self.root = worktree.filter(|top| Some(top) != home.as_ref()).unwrap_or_else(|| folder.to_owned());
        self.api.spec = url.to_string();
        let mut waiting = vec![(url, path)];
        while let Some((url, path)) = waiting.pop().filter(|_| self.stamps.len() < Self::MAX_FILES) {
            let Some(stat) = fs::metadata(&path).ok().filter(|_| !self.stamps.contains_key(&path)) else {
                continue;
            };
            let text = (stat.len() <= Self::MAX_FILE as u64).then(|| fs::read(&path).ok()).flatten();
            self.stamps.insert(path, (stat.len(), stat.ctime(), stat.ctime_nsec()));
            for url in mentioned(&text.unwrap_or_default()).filter_map(|name| url.join(name).ok()) {
                let exists = url.to_file_path().is_ok_and(|path| inputs.exists(&path));
                waiting.extend(self.neighbour(&url).ok().filter(|_| exists).map(|path| (url, path)));
            }
        }
        Ok(())
    }

    /// The file that a local spec means by this URL, if it may read it.
    pub fn neighbour(&self, url: &Url) -> Result<PathBuf, String> {
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file");
        let path = path.ok_or("a local spec may refer only to files")?;
        match path.canonicalize().map_err(|cause| cause.to_string())? {
            path if !path.starts_with(&self.root) => Err(format!("it is outside {}", self.root.display())),
            path if !path.is_file() => Err("it is not a regular file".into()),
            path => Ok(path),
        }
    }
}

/// The files that a document's `$ref`s seem to name. A scan takes a hundredth of the time of a parse.
fn mentioned(text: &[u8]) -> impl Iterator<Item = &str> {
    memchr::memmem::find_iter(text, b"$ref").filter_map(|at| {
        let rest = &text[at + 4..];
        let start = rest.iter().position(|byte| !b"\"': \t\r\n>|-".contains(byte))?;
        let length = rest[start..].iter().take(1024).position(|byte| b"#\"',}\r\n".contains(byte));
        let name = str::from_utf8(&rest[start..][..length.unwrap_or((rest.len() - start).min(1024))]).ok()?;
        Some(name.trim()).filter(|name| !name.is_empty())
    })
}

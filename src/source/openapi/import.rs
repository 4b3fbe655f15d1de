//! Reads a whole spec: picks the operations that are wanted, names them, and lists them.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use serde_json::value::to_raw_value;
use url::Url;

use super::documents::{self, Documents, plain};
use super::fetch::Fetcher;
use super::operation::{Operation, Site};
use super::schemas::Schemas;
use super::security::Security;
use super::servers::Servers;
use super::style::encode;
use crate::api::{MESSAGE_LIMIT, too_large};
use crate::catalog::Listing;
use crate::catalog::names::{Numbering, identifier};
use crate::config::api::{Api, METHODS};
use crate::config::secret::Secrets;
use crate::config::{Env, Patterns};
use crate::error::{Error, Result};
use crate::resolve::Service;
use crate::source::Context;

pub struct Import {
    pub listing: Listing,
    pub(super) operations: HashMap<String, Operation>,
    /// Where requests go, but for the operations that have a server of their own.
    pub server: Result<Url>,
    /// Whether the config says so, and not the spec alone.
    pub is_pinned: bool,
    pub report: Report,
    /// Those given, with the forms in which the credentials are sent.
    pub(super) secrets: Secrets,
    /// Only if it stands for the whole spec.
    pub(super) etag: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub offered: usize,
    /// How many have each method that is not allowed.
    pub other_methods: BTreeMap<&'static str, usize>,
    /// How many `include` and `exclude` leave out.
    pub excluded: usize,
    /// Each operation that cannot be used, with the cause.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

impl Import {
    /// On a thread of its own, since a large spec takes long. `None` if it still has this entity tag.
    pub async fn load(
        service: &Service,
        env: &Env,
        secrets: &Secrets,
        etag: Option<String>,
        context: &Context,
    ) -> Result<Option<Self>> {
        let service = service.clone();
        let env = env.clone();
        let secrets = secrets.clone();
        let own = context.clone();
        let load = move || {
            let fetcher = Fetcher::new(&service, &env, &own)?;
            let name = shown(&fetcher.spec);
            let fetched = fetcher.fetch(&fetcher.spec, etag.as_deref());
            let Some(fetched) = fetched.map_err(|error| error.about(format!("cannot read {name}")))? else {
                return Ok(None);
            };
            let root = documents::parse(&fetched.text, &0.into())
                .and_then(|root| check_version(&root).map(|()| root));
            let root = root.map_err(|cause| {
                Error::config(format!("cannot use {name}: {cause}"))
                    .hint("a spec is OpenAPI 3 or Swagger 2.0, in JSON or YAML; it is often at /openapi.json")
            })?;
            let documents = Documents::new(&fetcher, root);
            let import = Self::read(&service.api, &documents, secrets)?;
            Ok(Some(Self { etag: fetched.etag.filter(|_| documents.is_one_file()), ..import }))
        };
        context
            .bound(tokio::task::spawn_blocking(load))
            .await?
            .map_err(|cause| Error::failed(cause.to_string()))?
    }

    fn read<'a>(api: &'a Api, documents: &'a Documents<'a>, mut secrets: Secrets) -> Result<Self> {
        let root = documents.root();
        let mut report = Report::default();
        let sites = sites(documents, &mut report.skipped);
        if sites.is_empty() {
            let cause = match report.skipped.first() {
                Some(cause) => cause,
                None if root.has("webhooks") => "only webhooks, which no one calls",
                None => "nothing is under paths",
            };
            return Err(Error::config(format!("{} has no operations: {cause}", shown(root.file))));
        }
        let servers = Servers::new(api, root)?;
        servers.check_variables(sites.iter().flat_map(|site| [site.item, site.node]))?;
        let security = Security::new(api, documents, sites.iter().any(|site| site.node.has("security")))?;
        let sent = security.credentials.values().flat_map(|it| [it.value.clone(), encode(&it.value)]);
        let passwords = api.auth.iter().filter_map(|(_, secret)| Some(secret.split_once(':')?.1.to_owned()));
        sent.chain(passwords).for_each(|form| secrets.add_variable("secret", &form));

        let mut schemas = Schemas::new(
            documents,
            !root.has("swagger") && !plain(&root.value["openapi"]).starts_with("3.0"),
        );
        let patterns = |written: &[String]| Patterns::new(written.to_vec()).map_err(Error::config);
        let include = patterns(&api.include)?;
        let exclude = patterns(&api.exclude)?;
        let mut operations = HashMap::new();
        let mut tools = Vec::new();
        let mut size = 0;
        for (site, name) in sites.iter().zip(names(&sites)) {
            let route = format!("{} {}", site.method, site.path);
            let function = identifier(&name);
            let handles =
                || [&name, &function, site.path, &route].into_iter().chain(site.node.get("tags").texts());
            let is_among = |patterns: &Patterns| handles().any(|handle| patterns.matches(handle));
            if !(api.include.is_empty() || is_among(&include)) || is_among(&exclude) {
                report.excluded += 1;
            } else if !api.allows(site.method) {
                *report.other_methods.entry(site.method).or_default() += 1;
            } else {
                let holder = if site.node.get("servers").items().count() > 0 { site.node } else { site.item };
                match site.read(&name, servers.of(holder.get("servers")), &mut schemas, &security) {
                    Ok((operation, tool)) => {
                        let tool = to_raw_value(&tool).expect("made of JSON");
                        // Any number of operations may refer to one large part.
                        size += tool.get().len();
                        if size > MESSAGE_LIMIT {
                            return Err(too_large("its list of tools").hint("choose fewer with include"));
                        }
                        tools.push(tool);
                        operations.insert(name, operation);
                    }
                    Err(cause) => report.skipped.push(format!("{route}: {cause}")),
                }
            }
        }
        let title = Some(root.get("info").text("title").trim().to_owned()).filter(|title| !title.is_empty());
        let listing = Listing { title, tools, shared: schemas.finish(), ..Listing::default() };
        (report.offered, report.warnings) = (operations.len(), schemas.warnings.into_iter().collect());
        let is_pinned = servers.is_pinned();
        Ok(Self { listing, operations, server: servers.usual, is_pinned, report, secrets, etag: None })
    }
}

/// A file's path, or a URL without the parts that may be secret.
fn shown(url: &Url) -> String {
    match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path.display().to_string(),
        _ => url.origin().ascii_serialization() + url.path(),
    }
}

fn check_version(root: &serde_json::Value) -> Result<(), String> {
    let version = |key| root.get(key).map(plain);
    match (version("openapi"), version("swagger").or(version("swaggerVersion"))) {
        (Some(version), _) if version == "3" || version.starts_with("3.") => Ok(()),
        (None, Some(version)) if version == "2" || version.starts_with("2.") => Ok(()),
        (Some(version), _) => Err(format!("it is OpenAPI {}", crate::display::clip(&version, 20))),
        (None, Some(version)) => Err(format!("it is Swagger {}", crate::display::clip(&version, 20))),
        _ if root.is_null() => Err("it is empty".into()),
        _ if root.get("asyncapi").is_some() => Err("it is AsyncAPI".into()),
        _ if root["info"].get("_postman_id").is_some() => Err("it is a Postman collection".into()),
        _ => Err("it has no \"openapi\" or \"swagger\" at its top".into()),
    }
}

fn sites<'a>(documents: &'a Documents, skipped: &mut Vec<String>) -> Vec<Site<'a>> {
    let mut resolve = |subject: &str, node| {
        documents.resolve(node).map_err(|cause| skipped.push(format!("{subject}: {cause}"))).ok()
    };
    let mut sites = Vec::new();
    let paths = resolve("paths", documents.root().get("paths"));
    for (path, written) in
        paths.into_iter().flat_map(|paths| paths.members()).filter(|(path, _)| !path.starts_with("x-"))
    {
        let Some(item) = resolve(path, written) else { continue };
        let beside = written.members().filter(|(key, _)| !item.has(key));
        for (key, node) in item.members().chain(beside) {
            let Some(method) = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(key)) else {
                continue;
            };
            sites.extend(resolve(&format!("{method} {path}"), node).map(|node| Site {
                method,
                path,
                item,
                node,
            }));
        }
    }
    sites
}

/// Each one's id, or else its method and path. What is left out has a name too, so that none changes with the filters.
fn names(sites: &[Site]) -> Vec<String> {
    let id = |site: &Site| {
        Some(site.node.get("operationId").value)
            .filter(|id| !id.is_null())
            .map(|id| plain(id).trim().to_owned())
            .filter(|id| !id.is_empty())
    };
    let ids: HashSet<_> = sites.iter().filter_map(id).collect();
    let mut taken = HashSet::new();
    let mut numbering = Numbering::default();
    let name = |site: &Site| {
        let words = site.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let made = || words.fold(site.method.to_lowercase(), |name, word| format!("{name}_{word}"));
        let own = id(site);
        let base = id(site).unwrap_or_else(made);
        numbering.name(&base, "_", |name| {
            (own.as_deref() == Some(name) || !ids.contains(name)) && taken.insert(name.to_owned())
        })
    };
    sites.iter().map(name).collect()
}

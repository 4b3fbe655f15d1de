//! Where a spec's operations are sent, and which of those places may have the credentials.

use url::Url;

use super::documents::{Node, plain};
use crate::config::api::Api;
use crate::error::{Error, Result, nearest};

const MAX_URL: usize = 8 << 10;

pub struct Servers<'a> {
    api: &'a Api,
    root: Node<'a>,
    /// That of the operations with none of their own.
    pub usual: Result<Url>,
}

impl<'a> Servers<'a> {
    pub fn new(api: &'a Api, root: Node<'a>) -> Result<Self> {
        let usual = match &api.base_url {
            Some(url) => absolute(root.file, url),
            None if root.has("swagger") => absolute(root.file, &swagger_url(root)),
            None => {
                let urls = root.get("servers").items().map(|server| filled(api, server));
                let urls = urls.collect::<Result<Vec<_>>>()?;
                let mut usable = urls.iter().flat_map(|url| absolute(root.file, url));
                usable.next().map_or_else(|| absolute(root.file, urls.first().map_or("/", |url| url)), Ok)
            }
        };
        Ok(Self { api, root, usual })
    }

    /// Fails on a variable that none of these servers, nor the spec's own, has.
    pub fn check_variables(&self, others: impl Iterator<Item = Node<'a>>) -> Result<()> {
        let servers = others.chain([self.root]).flat_map(|holder| holder.get("servers").items());
        let templates = servers.flat_map(|server| server.text("url").split(['{', '}']).skip(1).step_by(2));
        let known: Vec<_> = templates.collect();
        self.api.variables.iter().find(|(name, _)| !known.contains(&&**name)).map_or(Ok(()), |(name, _)| {
            Err(Error::config(format!("no server of its spec has a variable {name}"))
                .suggest(&nearest(name, known), "remove it from variables"))
        })
    }

    /// For an operation, or a path, with these `servers`.
    pub fn of(&self, servers: Node) -> Result<Url> {
        let is_usual =
            |own: Node| self.root.get("servers").items().any(|server| server.text("url") == own.text("url"));
        match servers.items().next().filter(|_| !servers.items().any(is_usual)) {
            Some(server) => {
                let base = self.usual.as_ref().ok().filter(|_| self.api.base_url.is_some());
                absolute(base.unwrap_or(self.root.file), &filled(self.api, server)?)
            }
            None => self.usual.clone(),
        }
    }

    /// Whether the config itself names the origin of the usual server. Trust does not cover the spec.
    pub fn is_pinned(&self) -> bool {
        self.api.base_url.is_some()
            || self.usual.as_ref().is_ok_and(|url| url.origin() == self.root.file.origin())
    }
}

fn swagger_url(root: Node) -> String {
    let path = root.text("basePath").trim_start_matches('/');
    let schemes: Vec<_> = root.get("schemes").texts().collect();
    let is_plain =
        if schemes.is_empty() { root.file.scheme() == "http" } else { !schemes.contains(&"https") };
    match root.text("host") {
        "" => format!("/{path}"),
        host => format!("{}://{host}/{path}", if is_plain { "http" } else { "https" }),
    }
}

/// A server's URL, with its variables filled in. A value that was put in is not scanned again.
fn filled(api: &Api, server: Node) -> Result<String> {
    for (name, value) in &api.variables {
        let choices: Vec<_> =
            server.get("variables").get(name).get("enum").items().map(|it| plain(it.value)).collect();
        if !choices.is_empty() && !choices.contains(value) {
            return Err(Error::config(format!("the variable {name} must be one of {}", choices.join(", "))));
        }
    }
    let value = |name: &str| {
        let given = api.variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        let default = server.get("variables").get(name).get("default").value;
        given.or_else(|| (!default.is_null()).then(|| plain(default)))
    };
    let mut url = String::new();
    for piece in server.text("url").split_inclusive('}') {
        let template = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once('{'));
        url += &template
            .and_then(|(before, name)| Some(before.to_owned() + &value(name)?))
            .unwrap_or(piece.into());
        if url.len() > MAX_URL {
            return Err(Error::config(format!(
                "its server's URL is longer than the limit of {} KiB",
                MAX_URL >> 10
            ))
            .hint("set baseUrl (--base-url)"));
        }
    }
    Ok(url)
}

fn absolute(base: &Url, url: &str) -> Result<Url> {
    let joined = base.join(url).ok().filter(|joined| matches!(joined.scheme(), "http" | "https"));
    match (url.split(['{', '}']).nth(1), joined) {
        (Some(name), _) => Err(Error::config(format!("its server's variable {name} has no value"))
            .hint("set it in variables (--var), or set baseUrl (--base-url)")),
        (None, Some(joined)) => Ok(joined),
        (None, None) => Err(Error::config("its spec names no host to send requests to").hint(format!(
            "set baseUrl (--base-url) to https://HOST{}",
            if url.starts_with('/') { url } else { "/PATH" }
        ))),
    }
}

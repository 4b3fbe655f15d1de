//! Matches the config's credentials with the spec's security schemes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;

use super::documents::{Documents, Node};
use super::operation::{Place, is_reserved_header};
use crate::config::api::{ANY, Api};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Credential {
    pub place: Place,
    pub name: String,
    pub value: String,
}

impl Credential {
    pub fn is_at(&self, place: Place, name: &str) -> bool {
        self.place == place && self.name.eq_ignore_ascii_case(name)
    }
}

pub struct Security<'a> {
    api: &'a Api,
    /// By scheme.
    pub credentials: IndexMap<&'a str, Credential>,
    usual: Node<'a>,
    /// Whether the spec asks for credentials anywhere. If it does not, it is silent, not open.
    is_declared: bool,
}

impl<'a> Security<'a> {
    pub fn new(api: &'a Api, documents: &'a Documents, is_declared: bool) -> Result<Self> {
        let root = documents.root();
        let schemes = root.get("components").get("securitySchemes").or(root.get("securityDefinitions"));
        let schemes = documents.resolve(schemes).unwrap_or(schemes);
        let names: Vec<_> = schemes.members().map(|(name, _)| name).collect();
        let given = |scheme: &str| api.auth.iter().find(|(name, _)| name == scheme).map(|(_, value)| value);
        if let Some((name, _)) = api.auth.iter().find(|(name, _)| name != ANY && !names.contains(&&**name)) {
            return Err(Error::config(format!("its spec has no security scheme named {name}")).hint(
                match names[..] {
                    [] => "it has none; give auth as one string, which is sent as a bearer token".into(),
                    _ => format!("it has {}", names.join(", ")),
                },
            ));
        }
        let mut credentials = IndexMap::new();
        for (name, scheme) in schemes.members() {
            let Some(secret) = given(name).or(given(ANY)) else { continue };
            credentials
                .extend(documents.resolve(scheme).ok().and_then(|it| Some((name, credential(it, secret)?))));
        }
        credentials.extend(given(ANY).filter(|_| names.is_empty()).map(|token| (ANY, bearer(token))));
        let is_unused =
            |name: &str| if name == ANY { credentials.is_empty() } else { !credentials.contains_key(name) };
        if api.auth.iter().any(|(name, _)| is_unused(name)) {
            return Err(Error::config(
                "auth is for a scheme that is none of bearer, basic, API key and OAuth",
            )
            .hint("put what the service needs in headers"));
        }
        Ok(Self {
            api,
            credentials,
            usual: root.get("security"),
            is_declared: is_declared || root.has("security"),
        })
    }

    /// Those of the first requirement that can be met; else of the first that can be in part.
    pub fn of(&self, operation: Node) -> Vec<Credential> {
        if !self.is_declared || self.credentials.contains_key(ANY) {
            return self.credentials.values().take(self.api.auth.len()).cloned().collect();
        }
        let is_named = |scheme: &str| self.api.auth.iter().any(|(name, _)| name == scheme);
        let met = |requirement: Node| {
            let wanted = requirement.members().count();
            let mut is_spare = true;
            // One credential for any scheme stands for one scheme at a time.
            let held = requirement.members().filter(|(scheme, _)| self.credentials.contains_key(*scheme));
            let held = held.filter(|(scheme, _)| is_named(scheme) || std::mem::take(&mut is_spare));
            let held: Vec<_> = held.map(|(scheme, _)| self.credentials[scheme].clone()).collect();
            (!held.is_empty()).then_some((held.len() < wanted, held))
        };
        let requirements = operation.get("security").or(self.usual).items();
        requirements.filter_map(met).min_by_key(|(is_partial, _)| *is_partial).unwrap_or_default().1
    }

    /// Whether the config gives this, so that it is no argument.
    pub fn supplies(&self, place: Place, name: &str) -> bool {
        self.credentials.values().any(|credential| credential.is_at(place, name))
            || place == Place::Header
                && self.api.headers.iter().any(|(header, _)| header.eq_ignore_ascii_case(name))
    }
}

fn authorization(value: String) -> Credential {
    Credential { place: Place::Header, name: "authorization".into(), value }
}

fn bearer(token: &str) -> Credential {
    authorization(format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)))
}

fn credential(scheme: Node, secret: &str) -> Option<Credential> {
    match (scheme.text("type"), &*scheme.text("scheme").to_lowercase()) {
        ("oauth2" | "openIdConnect", _) | ("http", "bearer") => Some(bearer(secret)),
        ("basic", _) | ("http", "basic") => {
            let colon = if secret.contains(':') { "" } else { ":" };
            Some(authorization(format!("Basic {}", STANDARD.encode(format!("{secret}{colon}")))))
        }
        ("apiKey", _) => {
            let place = Place::read(scheme.text("in"))?;
            let name = scheme.text("name");
            let is_barred = place == Place::Path
                || place == Place::Header
                    && is_reserved_header(name)
                    && !name.eq_ignore_ascii_case("authorization");
            (!is_barred).then(|| Credential { place, name: name.to_owned(), value: secret.to_owned() })
        }
        _ => None,
    }
}

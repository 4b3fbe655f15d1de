//! The values of a definition that are looked up each time that it starts.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::variables::{is_base, is_inheritable};
use super::{Endpoint, template};
use crate::config::expand::{Expander, is_variable_name};
use crate::config::reference::{Lookup, Written, split_scheme};
use crate::config::{Env, Inputs, secret};
use crate::error::Result;

#[derive(Clone, Default, Serialize)]
pub struct Deferred {
    /// By the name of a variable or header. Each value goes after what the endpoint has under that name.
    lookups: Vec<(String, Lookup)>,
    /// The caller's variables that the commands get. They tell instances apart, as the values would.
    env: Env,
    /// Where a server that is no program has them looked up.
    dir: Option<PathBuf>,
}

impl Deferred {
    /// Expands the values of `env`, and puts their lookups aside.
    pub(super) fn variables(&mut self, expander: &mut Expander, pairs: &[(String, String)]) -> Result<Env> {
        let value = |(name, written): &(String, String)| {
            Ok((name.clone(), self.value(expander, name, written, template::mark)?))
        };
        pairs.iter().map(value).collect()
    }

    /// The same for `headers`. Their commands run in `dir`, with the `inherited` variables.
    pub(super) fn headers(
        &mut self,
        expander: &mut Expander,
        pairs: &[(String, String)],
        dir: &Path,
        inherited: &Env,
    ) -> Result<Vec<(String, String)>> {
        let value = |(name, written): &(String, String)| {
            let (scheme, rest) = split_scheme(written);
            let value = scheme.to_owned() + &self.value(expander, name, rest, str::to_owned)?;
            if self.lookups.iter().all(|(deferred, _)| deferred != name) {
                expander.secrets.add_variable(name, &value);
            }
            Ok((name.clone(), value))
        };
        let headers = pairs.iter().map(value).collect();
        if !self.lookups.is_empty() {
            self.env.extend(inherited.iter());
            self.dir = Some(dir.to_owned());
        }
        headers
    }

    fn value(
        &mut self,
        expander: &mut Expander,
        name: &str,
        written: &str,
        mark: fn(&str) -> String,
    ) -> Result<String> {
        let lookup = match Written::parse(written) {
            Written::Text(text) => return expander.expand(&mark(text)),
            Written::Variable(variable) => return expander.variable(variable),
            Written::Lookup(Lookup::File(path)) => Lookup::File(expander.expand(&path)?),
            Written::Lookup(command) => command,
        };
        self.add(expander.inputs, name, lookup);
        Ok(String::new())
    }

    pub(super) fn add(&mut self, inputs: &Inputs, name: &str, lookup: Lookup) {
        if let Lookup::Command(command) = &lookup {
            let mentioned = command.split('$').skip(1).filter_map(|rest| {
                rest.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
            });
            let wanted =
                mentioned.filter(|name| is_variable_name(name) && is_inheritable(name) && !is_base(name));
            self.env.extend(wanted.filter_map(|name| Some((name, inputs.var(name)?))));
        }
        self.lookups.push((name.to_owned(), lookup));
    }

    /// The endpoint with the values in it. From then on they are struck out of errors and logs.
    pub async fn fill(&self, mut endpoint: Endpoint, base: &Env) -> Result<Endpoint> {
        let mut given = base.clone();
        given.extend(self.env.iter());
        let mut dir = self.dir.clone().unwrap_or_default();
        if let Endpoint::Stdio { env, dir: own, .. } = &endpoint {
            given.extend(env.iter().filter(|(name, _)| self.lookups.iter().all(|(late, _)| late != name)));
            dir.clone_from(own);
        }
        for (name, lookup) in &self.lookups {
            let value = lookup.value(name, &given, &dir).await?;
            secret::conceal_variable(name, &value);
            match &mut endpoint {
                Endpoint::Stdio { env, .. } => env.extend([(name, value)]),
                Endpoint::Api(service) => service.complete(name, &value),
                Endpoint::Http(web) => web
                    .headers
                    .iter_mut()
                    .filter(|(header, _)| header == name)
                    .for_each(|(_, text)| *text += &value),
            }
        }
        Ok(endpoint)
    }
}

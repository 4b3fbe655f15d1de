//! A server's entry, or a setting, as listings show it: as written, with its secrets masked.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::File;
use super::adapter::Tool;
use super::api::Api;
use super::entry::{Entry, Launch};
use super::secret::{MASK, mask_args, mask_value, mask_word};
use super::settings::{self, Declaration, Layer, Value};
use super::trust::TrustStatus;
use crate::catalog::Override;

#[derive(Default, Serialize)]
pub struct Shown {
    pub file: PathBuf,
    pub trusted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    env: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    headers: IndexMap<String, String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    oauth: IndexMap<&'static str, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    bare: bool,
    /// An adapter's tools, each with its fixed and default arguments.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    tools: IndexMap<String, Vec<String>>,
    /// The members that only an API, a plugin or a WebAssembly file has.
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    overrides: IndexMap<String, Override>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsupported: Option<String>,
    mcpx: IndexMap<&'static str, Value>,
}

impl Shown {
    pub fn new(file: &File, entry: &Entry, options: &Layer) -> Self {
        Self::with_masks(mask_args, mask_value, file, entry, options)
    }

    /// Like `new`, with nothing masked. This is for a user who is asked to approve the entry, because a mask
    /// could hide what the entry does.
    pub fn unmasked(file: &File, entry: &Entry, options: &Layer) -> Self {
        Self::with_masks(<[String]>::to_vec, |_, value| value.to_owned(), file, entry, options)
    }

    fn with_masks(
        mask_args: fn(&[String]) -> Vec<String>,
        mask_value: fn(&str, &str) -> String,
        file: &File,
        entry: &Entry,
        options: &Layer,
    ) -> Self {
        let masked = |text: &String| mask_args(std::slice::from_ref(text)).pop();
        let values = |pairs: &[(String, String)]| {
            pairs.iter().map(|(name, value)| (name.clone(), mask_value(name, value))).collect()
        };
        let launch = match &entry.launch {
            Launch::Stdio { command, args, env, cwd } => Self {
                command: masked(command),
                args: mask_args(args),
                env: values(env),
                cwd: cwd.clone(),
                ..Self::default()
            },
            Launch::Http { url, headers, oauth, .. } => Self {
                url: masked(url),
                headers: values(headers),
                oauth: oauth.shown(mask_value).into_iter().collect(),
                ..Self::default()
            },
            Launch::Program(adapter) => {
                let tool = |tool: &Tool| (tool.name.clone(), mask_args(&fixed_and_default_args(tool)));
                Self {
                    command: masked(&adapter.command),
                    args: mask_args(&adapter.args),
                    env: values(&adapter.env),
                    bare: adapter.bare,
                    tools: adapter.tools.iter().map(tool).collect(),
                    ..Self::default()
                }
            }
            Launch::Api(api) => {
                let shown = mask_api(mask_args, mask_value, api).written();
                let oauth = api.oauth.iter().flat_map(|oauth| oauth.shown(mask_value)).collect();
                Self { oauth, ..Self::with_others(shown) }
            }
            Launch::Wasm(wasm) => Self {
                args: mask_args(&wasm.args),
                env: values(&wasm.env),
                ..Self::with_others(
                    json!({"wasm": wasm.wasm, "wit": wasm.wit, "memoryLimit": wasm.memory_limit}),
                )
            },
            Launch::Plugin(plugin) => Self::with_others(json!({
                "script": plugin.script,
                "permissions": plugin.permissions,
                "hooksFor": entry.hooks.as_ref().map(|hooks| hooks.tools.written()),
            })),
            Launch::Module { .. } | Launch::Tape { .. } => Self::default(),
            Launch::Malformed(error) => Self { unsupported: Some(error.in_one_line()), ..Self::default() },
            Launch::Unsupported(_) if entry.alias_of.is_some() => Self::default(),
            Launch::Unsupported(reason) => Self { unsupported: Some(reason.clone()), ..Self::default() },
        };
        let list = |words: &[String]| Some(words.join(", ")).filter(|words| !words.is_empty());
        let own = [
            ("namespace", &entry.namespace),
            ("description", &entry.description),
            ("aliasOf", &entry.alias_of),
            ("prelude", &entry.prelude),
            ("within", &entry.within),
            ("caFile", &entry.tls.ca_file),
            ("clientCert", &entry.tls.client_cert),
            ("clientKey", &entry.tls.client_key),
            ("tags", &list(&entry.tags)),
            ("profiles", &list(&entry.profiles)),
        ];
        let own = own.into_iter().filter_map(|(key, text)| Some((key, Value::Text(text.clone()?))));
        let pool_options = settings::section("pool")
            .filter_map(|declared| Some((declared.name(), options.value(declared)?.clone())));
        let masked_override = |written: &Override| {
            let mut shown = written.clone();
            for (name, value) in &mut shown.args {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                if mask_value(name, &text) != text {
                    *value = mask_value(name, &text).into();
                }
            }
            (written.tool.clone(), shown)
        };
        Self {
            overrides: entry.overrides.iter().map(masked_override).collect(),
            file: file.path.clone(),
            trusted: file.trust_status == TrustStatus::Trusted,
            mcpx: own.chain(pool_options).collect(),
            ..launch
        }
    }

    fn with_others(object: serde_json::Value) -> Self {
        let mut others = object.as_object().cloned().unwrap_or_default();
        others.retain(|_, value| !value.is_null());
        Self { others, ..Self::default() }
    }

    /// The first line says what the server runs or connects to. Each further line gives one more field.
    pub fn lines(&self) -> Vec<String> {
        let is_plain = |word: &str| {
            !word.is_empty()
                && !word.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'".contains(c))
        };
        let quote = |word: &String| if is_plain(word) { word.clone() } else { format!("{word:?}") };
        let words: Vec<_> = self
            .command
            .iter()
            .chain(&self.args)
            .chain(&self.url)
            .map(quote)
            .chain(self.unsupported.clone())
            .collect();
        let mut lines = vec![words.join(" ")];
        for (key, value) in &self.others {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| quote(&text.to_owned()));
            match key.as_str() {
                "spec" => lines[0] = format!("the API of {text}"),
                "script" => lines[0] = format!("the plugin {text}"),
                "wasm" => lines[0] = format!("{text} {}", lines[0]).trim_end().to_owned(),
                _ => lines.push(format!("{key}: {text}")),
            }
        }
        if let Some(cwd) = &self.cwd {
            lines.push(format!("cwd: {}", quote(cwd)));
        }
        lines.extend(self.env.iter().map(|(name, value)| format!("env: {}={}", quote(name), quote(value))));
        lines.extend(
            self.headers.iter().map(|(name, value)| format!("header: {}: {}", quote(name), quote(value))),
        );
        lines.extend(self.oauth.iter().map(|(key, value)| format!("oauth.{key}: {}", quote(value))));
        if self.bare {
            lines.push("bare: it takes any arguments".to_owned());
        }
        let tool = |(name, args): (&String, &Vec<String>)| match args[..] {
            [] => quote(name),
            [ref word] if word == name => quote(name),
            _ => format!("{} ({})", quote(name), args.iter().map(quote).collect::<Vec<_>>().join(" ")),
        };
        if !self.tools.is_empty() {
            let tools: Vec<_> = self.tools.iter().map(tool).collect();
            lines.push(format!("tools: {}", tools.join(", ")));
        }
        lines.extend(
            self.overrides.iter().map(|(tool, shown)| format!("overrides.{}: {}", quote(tool), json!(shown))),
        );
        lines.extend(self.mcpx.iter().map(|(key, value)| format!("{key}: {value}")));
        lines
    }
}

/// The arguments that a tool passes to its program when the caller gives none.
fn fixed_and_default_args(tool: &Tool) -> Vec<String> {
    let mut args = tool.args.clone();
    for param in &tool.params {
        if let Some(default) = &param.default
            && let Ok(words) = param.uses(default)
        {
            args.extend(param.flag.clone());
            args.extend(words.concat());
        }
    }
    args
}

/// Masks the secrets in a setting's value.
pub fn setting(declared: &Declaration, value: &Value) -> Value {
    match value {
        // Anyone who knows a webhook's URL can post to it.
        _ if declared.key == settings::WEBHOOK.0.key => Value::Text(MASK.into()),
        Value::Text(url) if url.contains("://") || declared.key == settings::OPENCODE_ENDPOINT.0.key => {
            Value::Text(mask_word(url))
        }
        // A command's arguments may hold a key.
        Value::Argv(words) if words.len() > 1 => Value::Argv(vec![words[0].clone(), MASK.into()]),
        Value::Pairs(pairs) => {
            Value::Pairs(pairs.iter().map(|(name, url)| (name.clone(), mask_word(url))).collect())
        }
        value => value.clone(),
    }
}

pub fn masked_api(api: &Api) -> Api {
    mask_api(mask_args, mask_value, api)
}

fn mask_api(mask_args: fn(&[String]) -> Vec<String>, mask_value: fn(&str, &str) -> String, api: &Api) -> Api {
    let mut api = api.clone();
    for url in [&mut api.spec].into_iter().chain(&mut api.base_url) {
        *url = mask_args(std::slice::from_ref(url)).concat();
    }
    for (name, value) in &mut api.headers {
        *value = mask_value(name, value);
    }
    for (_, value) in &mut api.auth {
        *value = mask_value("auth", value);
    }
    api
}

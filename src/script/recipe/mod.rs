//! Recipes: scripts that declare parameters, and use them as `@name` in their code.
//!
//! A value is always inserted as one JavaScript literal, so it cannot add code. Line numbers stay unchanged.

mod header;
mod parameter;
mod ranking;

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::header::description;
use self::header::header;
pub use self::parameter::Parameter;
pub use self::ranking::rank;
use super::program::Program;
use super::source::{Language, Source};
use super::syntax::{self, Placeholder};
use crate::config::choices::Permissions;
use crate::error::{Error, Kind, Result, nearest};

#[derive(Serialize)]
pub struct Recipe {
    pub name: String,
    pub path: Option<PathBuf>,
    pub description: String,
    pub params: Vec<Parameter>,
    /// The tools that the recipe calls, each as `NAMESPACE.FUNCTION`.
    pub tools: Vec<String>,
    #[serde(skip)]
    source: Source,
    #[serde(skip)]
    placeholders: Vec<Placeholder>,
}

impl Recipe {
    /// Returns `None` for a script that has no `@param` line.
    pub fn read(name: &str, source: &Source) -> Result<Option<Self>> {
        if source.language != Language::TypeScript {
            return Ok(None);
        }
        let mut params: Vec<Parameter> = Vec::new();
        for (offset, line) in header(source) {
            let Some(parsed) = line.strip_prefix("@param").and_then(Parameter::parse) else { continue };
            let usage_error = |cause| Error { kind: Kind::Usage, ..source.at(offset).error(cause) };
            let parameter = parsed.map_err(|invalid| usage_error(invalid.to_string()))?;
            if params.iter().any(|known| known.name == parameter.name) {
                return Err(usage_error(format!("{} is declared twice", parameter.name)));
            }
            params.push(parameter);
        }
        if params.is_empty() {
            return Ok(None);
        }
        let placeholders = syntax::placeholders(source)?;
        if let Some(Placeholder { name, offset, .. }) =
            placeholders.iter().find(|used| params.iter().all(|known| known.name != used.name))
        {
            let near = nearest(name, params.iter().map(|known| known.name.as_str()));
            let error = source.at(*offset).error(format!("@{name} is not a parameter"));
            return Err(error.suggest(&near, format!("declare it with `// @param {name}:string`")));
        }
        let name = name.to_owned();
        let path = source.path.clone();
        let description = description(source);
        Ok(Some(Self {
            name,
            path,
            description,
            params,
            tools: Vec::new(),
            source: source.clone(),
            placeholders,
        }))
    }

    /// Fills in `tools`. They are used only for listing and ranking, so a recipe that does not compile just
    /// has none.
    pub fn with_tools(mut self, namespaces: &[String]) -> Self {
        if let Ok(program) = Program::load(&self.unfilled(), None, Permissions::All, false) {
            let tools: indexmap::IndexSet<_> = program.plan(namespaces).tools().map(str::to_owned).collect();
            self.tools = tools.into_iter().collect();
        }
        self
    }

    pub fn has_placeholders(&self) -> bool {
        !self.placeholders.is_empty()
    }

    /// For example, `name repo:string limit:number=10`.
    pub fn usage(&self) -> String {
        let mut words = vec![self.name.clone()];
        words.extend(self.params.iter().map(Parameter::signature));
        words.join(" ")
    }

    /// Parses `key=value` pairs into the parameters' values, and adds the defaults.
    pub fn values(&self, pairs: &[(String, String)]) -> Result<Map<String, Value>> {
        let defaults = self
            .params
            .iter()
            .filter_map(|parameter| Some((parameter.name.clone(), parameter.default.clone()?)));
        let mut values: Map<_, _> = defaults.collect();
        for (key, text) in pairs {
            let refuse = |cause| Error::new(Kind::Arguments, cause).hint(self.usage());
            let Some(parameter) = self.params.iter().find(|parameter| parameter.name == *key) else {
                let near = nearest(key, self.params.iter().map(|parameter| parameter.name.as_str()));
                return Err(
                    refuse(format!("{} has no parameter {key}", self.name)).suggest(&near, self.usage())
                );
            };
            values.insert(key.clone(), parameter.read(text).map_err(refuse)?);
        }
        Ok(values)
    }

    /// Replaces the placeholders with these values. With `is_typed`, each value is cast to its parameter's
    /// type.
    pub fn filled(&self, values: &Map<String, Value>, is_typed: bool) -> Source {
        self.replace_placeholders(|placeholder| {
            let value = values.get(&placeholder.name);
            let code = value.map_or("undefined".into(), to_javascript);
            let is_safe_operand = value.is_none_or(|value| !value.is_number() && !value.is_object());
            let code = match self.params.iter().find(|parameter| parameter.name == placeholder.name) {
                Some(parameter) if is_typed => format!("({code} as any as {})", parameter.typescript()),
                _ if placeholder.is_operand && !is_safe_operand => format!("({code})"),
                _ => code,
            };
            match placeholder {
                Placeholder { is_shorthand: true, name, .. } => format!("{name}: {code}"),
                // If the previous line has no semicolon, an opening bracket would continue that line.
                Placeholder { starts_a_statement: true, .. } => format!("void 0, {code}"),
                _ => code,
            }
        })
    }

    /// Replaces the placeholders with undefined variables, so that the script can be checked without values.
    pub fn unfilled(&self) -> Source {
        self.replace_placeholders(
            |Placeholder { name, is_shorthand, .. }| {
                if *is_shorthand { format!("{name}: ${name}") } else { format!("${name}") }
            },
        )
    }

    fn replace_placeholders(&self, code: impl Fn(&Placeholder) -> String) -> Source {
        let original = &self.source.text;
        let mut text = String::new();
        let mut copied_up_to = 0;
        for placeholder in &self.placeholders {
            text.extend([&original[copied_up_to..placeholder.offset], &code(placeholder)]);
            copied_up_to = placeholder.end;
        }
        Source { text: text + &original[copied_up_to..], ..self.source.clone() }
    }
}

/// Writes a value as a JavaScript literal. This differs from JSON for large integers, `__proto__` and line
/// separators.
fn to_javascript(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        Value::Number(number) if needs_bigint(&number.to_string()) => format!("{number}n"),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(to_javascript).collect())),
        Value::Object(members) => {
            let key = |key: &str| {
                if key == "__proto__" { format!("[\"{key}\"]") } else { to_javascript(&key.into()) }
            };
            let member = |(name, value): (&String, &Value)| format!("{}:{}", key(name), to_javascript(value));
            format!("{{{}}}", joined(members.iter().map(member).collect()))
        }
        _ => value.to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"),
    }
}

fn needs_bigint(number: &str) -> bool {
    let digits = number.trim_start_matches('-');
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse::<u64>().ok().is_none_or(|whole| whole >= 1 << 53)
}

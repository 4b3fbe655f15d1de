//! Recipes: scripts with declared parameters, whose values are written into their code.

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
    /// Each `NS.FN` that it calls.
    pub tools: Vec<String>,
    #[serde(skip)]
    source: Source,
    #[serde(skip)]
    placeholders: Vec<Placeholder>,
}

impl Recipe {
    /// `None` for a script with no `@param` line.
    pub fn read(name: &str, source: &Source) -> Result<Option<Self>> {
        let mut params: Vec<Parameter> = Vec::new();
        for (offset, line) in header(source).filter(|_| source.language == Language::TypeScript) {
            let Some(parsed) = line.strip_prefix("@param").and_then(Parameter::parse) else { continue };
            let bad = |cause| Error { kind: Kind::Usage, ..source.at(offset).error(cause) };
            let parameter = parsed.map_err(bad)?;
            if params.iter().any(|known| known.name == parameter.name) {
                return Err(bad(format!("{} is declared twice", parameter.name)));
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

    /// Finds the tools that it calls. They are for listing and ranking, so one that does not compile has none.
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

    /// As in `name repo:string limit:number=10`.
    pub fn usage(&self) -> String {
        self.params
            .iter()
            .fold(self.name.clone(), |usage, parameter| format!("{usage} {}", parameter.signature()))
    }

    /// The values that these `key=value` pairs and the defaults give.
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

    /// The script with these values in it, on the same lines. With `is_typed`, each has its parameter's type.
    pub fn filled(&self, values: &Map<String, Value>, is_typed: bool) -> Source {
        self.replacing(|placeholder| {
            let value = values.get(&placeholder.name);
            let code = value.map_or("undefined".into(), javascript);
            let is_whole = value.is_none_or(|value| !value.is_number() && !value.is_object());
            let code = match self.params.iter().find(|parameter| parameter.name == placeholder.name) {
                Some(parameter) if is_typed => format!("({code} as any as {})", parameter.typescript()),
                _ if placeholder.is_operand && !is_whole => format!("({code})"),
                _ => code,
            };
            match placeholder {
                Placeholder { is_shorthand: true, name, .. } => format!("{name}: {code}"),
                // After a line with no semicolon, a bracket would continue that line.
                Placeholder { starts_a_statement: true, .. } => format!("void 0, {code}"),
                _ => code,
            }
        })
    }

    /// The script with variables of unknown value in it, for diagnosis.
    pub fn unfilled(&self) -> Source {
        self.replacing(
            |Placeholder { name, is_shorthand, .. }| {
                if *is_shorthand { format!("{name}: ${name}") } else { format!("${name}") }
            },
        )
    }

    fn replacing(&self, code: impl Fn(&Placeholder) -> String) -> Source {
        let written = &self.source.text;
        let mut text = String::new();
        let mut done = 0;
        for placeholder in &self.placeholders {
            text.extend([&written[done..placeholder.offset], &code(placeholder)]);
            done = placeholder.end;
        }
        Source { text: text + &written[done..], ..self.source.clone() }
    }
}

/// JSON, except where JavaScript would read that as something else.
fn javascript(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        Value::Number(number) if fits_no_double(&number.to_string()) => format!("{number}n"),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(javascript).collect())),
        Value::Object(members) => {
            let key =
                |key: &str| if key == "__proto__" { format!("[\"{key}\"]") } else { javascript(&key.into()) };
            format!(
                "{{{}}}",
                joined(
                    members
                        .iter()
                        .map(|(name, member)| format!("{}:{}", key(name), javascript(member)))
                        .collect()
                )
            )
        }
        _ => value.to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"),
    }
}

fn fits_no_double(number: &str) -> bool {
    let digits = number.trim_start_matches('-');
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse::<u64>().ok().is_none_or(|whole| whole >= 1 << 53)
}

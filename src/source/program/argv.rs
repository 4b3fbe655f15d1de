//! Turns a tool's arguments into a command line. Even with `--no-validate`, no value can become an option,
//! and no undeclared argument gets through.

use serde_json::Value;

use super::listing::tools;
use crate::config::adapter::{Adapter, Param, SEPARATOR, Type};
use crate::error::{Error, Kind, Result};

/// Linux does not accept a longer argument.
const MAX_WORD: usize = (128 << 10) - 1;

pub struct Run {
    /// What follows the adapter's own `args`.
    pub words: Vec<String>,
    pub input: String,
    pub is_json: bool,
}

impl Run {
    pub fn new(adapter: &Adapter, name: &str, args: &Value) -> Result<Self> {
        let tools = tools(adapter);
        let tool = tools.iter().find(|tool| tool.name == name);
        let tool = tool.ok_or_else(|| Error::new(Kind::NotFound, format!("it has no tool named {name}")))?;
        let refuse =
            |key: &str, cause: &str| Error::new(Kind::Arguments, format!("bad arguments: {key} {cause}"));
        let params = super::listing::params(tool);
        let mut given = args.as_object().into_iter().flat_map(|args| args.keys());
        if let Some(key) = given.find(|key| params.iter().all(|param| param.name != **key)) {
            return Err(refuse(key, &format!("is no parameter of {name}")));
        }
        let mut words = tool.args.clone();
        let mut last = Vec::new();
        let mut input = String::new();
        let is_past_options =
            adapter.args.iter().chain(&tool.args).next_back().is_some_and(|word| word == SEPARATOR);
        for param in params.iter() {
            let uses = match args.get(&param.name).filter(|value| !value.is_null()).or(param.default.as_ref())
            {
                Some(value) => param.uses(value).map_err(|cause| refuse(&param.name, &cause))?,
                None if param.required => return Err(refuse(&param.name, "is required")),
                None => continue,
            };
            if tool.stdin.as_ref() == Some(&param.name) {
                input = uses.concat().join("\n");
                continue;
            }
            if uses.iter().flatten().any(|word| word.contains('\0') || word.len() > MAX_WORD) {
                return Err(refuse(
                    &param.name,
                    "holds a NUL character or more than 128 KiB, and no argument can",
                ));
            }
            for values in uses {
                match param.flag.as_deref() {
                    Some(SEPARATOR) => last.extend(values),
                    None if adapter.bare || is_past_options => words.extend(values),
                    _ => words.extend(to_words(param, &values).ok_or_else(|| {
                        refuse(&param.name, "starts with -, so the program would take it for an option")
                            .hint(dash_hint(&params, param, &values))
                    })?),
                }
            }
        }
        words.extend((!last.is_empty() && !is_past_options).then(|| SEPARATOR.to_owned()));
        words.append(&mut last);
        Ok(Self { words, input, is_json: tool.json })
    }
}

/// The words for one use of a parameter. `None` if a value could be mistaken for an option.
fn to_words(param: &Param, values: &[String]) -> Option<Vec<String>> {
    // A lone dash stands for stdin or stdout.
    let is_dashed = |value: &String| value.starts_with('-') && value != "-";
    let is_negative =
        |value: &str| value[1..].starts_with(|c: char| c.is_ascii_digit()) && value.parse::<f64>().is_ok();
    match (param.flag.as_deref(), values) {
        (Some(flag), [value]) if param.kind == Type::Boolean => {
            Some((value == "true").then(|| flag.to_owned()).into_iter().collect())
        }
        (Some(flag), [value]) if flag.ends_with('=') => Some(vec![format!("{flag}{value}")]),
        (Some(flag), [value]) if is_dashed(value) && flag.starts_with("--") => {
            Some(vec![format!("{flag}={value}")])
        }
        (Some(flag), [value]) if is_dashed(value) && flag.starts_with('-') && flag.len() == 2 => {
            Some(vec![format!("{flag}{value}")])
        }
        (flag, _)
            if values.iter().any(|value| is_dashed(value) && !(flag.is_some() && is_negative(value))) =>
        {
            None
        }
        (flag, _) => Some(flag.map(str::to_owned).into_iter().chain(values.to_vec()).collect()),
    }
}

fn dash_hint(params: &[Param], refused: &Param, values: &[String]) -> String {
    let is_given = |flag: &str| values.iter().any(|value| value.split('=').next() == flag.split('=').next());
    match params.iter().find(|param| param.flag.as_deref().is_some_and(is_given)) {
        _ if refused.flag.is_some() => {
            "if the program takes FLAG=VALUE, end this parameter's flag with = in the adapter".into()
        }
        Some(meant) => format!("give that option as the parameter {}", meant.name),
        None => "write a path as ./NAME; or, if the program takes --, declare \"flag\": \"--\" for it".into(),
    }
}

//! Asks on the terminal: a server's questions, and mcpx's own.

use std::io;

use serde_json::{Map, Value, json};

use super::{browser, output};
use crate::api::questions::{Awaiting, Questions};
use crate::catalog::arguments::Checker;
use crate::catalog::form;
use crate::display::printable;

/// `None` if the input ends first.
pub fn ask(awaiting: Awaiting) -> Option<Questions> {
    let private = awaiting.private?;
    let answer = |params: &Value| {
        let message = params["message"].as_str().unwrap_or_default();
        let schema = &params["requestedSchema"];
        let has_fields = schema["properties"].as_object().is_some_and(|fields| !fields.is_empty());
        let url = params["url"].as_str();
        output::stderr(&printable(&if private.is_confirmation && !has_fields && url.is_none() {
            message.to_owned()
        } else {
            format!("{} asks: {message}", awaiting.call)
        }));
        let is_agreed = match url {
            Some(url) => agrees(&format!("Open {}?", printable(url)), false)?,
            None => agrees(if has_fields { "Answer?" } else { "Go ahead?" }, has_fields)?,
        };
        match url {
            _ if !is_agreed => Some(json!({"action": "decline"})),
            Some(url) => {
                browser::open(url);
                line("Press Enter when you have finished there. ").map(|_| json!({"action": "accept"}))
            }
            None => filled_in(schema),
        }
    };
    private
        .questions
        .iter()
        .map(|(key, question)| Some((key.clone(), answer(&question["params"])?)))
        .collect()
}

pub fn line(label: &str) -> Option<String> {
    output::write_stderr(printable(label).as_bytes());
    io::stdin().lines().next()?.ok()
}

pub fn agrees(question: &str, by_default: bool) -> Option<bool> {
    let word =
        line(&format!("{question} {} ", if by_default { "[Y/n]" } else { "[y/N]" }))?.trim().to_lowercase();
    Some(if word.is_empty() { by_default } else { ["y", "yes"].contains(&word.as_str()) })
}

fn filled_in(schema: &Value) -> Option<Value> {
    let mut content = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()))
                && field.get("default").is_none();
        let alone = Checker::new(
            json!({"properties": {name: field}, "required": if is_required { vec![name] } else { Vec::new() }}),
        );
        loop {
            let text = line(&label(name, field, is_required))?;
            let mut given = Map::new();
            let words = match text.trim() {
                "" => Vec::new(),
                words if field["type"] == "array" => words.split(',').map(str::trim).collect(),
                "y" | "yes" if field["type"] == "boolean" => vec!["true"],
                "n" | "no" if field["type"] == "boolean" => vec!["false"],
                _ => vec![text.as_str()],
            };
            alone.add_pairs(
                &mut given,
                &words.into_iter().map(|word| (name.clone(), word.to_owned())).collect::<Vec<_>>(),
            );
            match alone.faults(&given.clone().into()).first() {
                Some(fault) => output::stderr(&printable(&fault.text)),
                None => break content.extend(given),
            }
        }
    }
    form::result(Some(schema), json!({"action": "accept", "content": content}))
        .map_err(|error| output::stderr(&error.message))
        .ok()
}

/// As in `color: Your favourite (red|green) [red]: `.
fn label(name: &str, field: &Value, is_required: bool) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let one = field.get("items").unwrap_or(field);
    let options = ["enum", "oneOf", "anyOf"].iter().filter_map(|key| one[key].as_array()).flatten();
    let option = |option: &Value| {
        option
            .get("const")
            .map_or_else(|| plain(option), |value| format!("{}={}", plain(value), plain(&option["title"])))
    };
    let options: Vec<_> = options.map(option).collect();
    let mut kind = if options.is_empty() { plain(&field["type"]) } else { options.join(" | ") };
    kind += if field["type"] == "array" { ", several with commas" } else { "" };
    let about = field["description"]
        .as_str()
        .or(field["title"].as_str())
        .map(|about| format!(" - {about}"))
        .unwrap_or_default();
    let default = field.get("default").map(|value| format!(" [{}]", plain(value))).unwrap_or_default();
    format!(
        "  {name}{}{about} ({kind}){default}: ",
        if is_required || !default.is_empty() { "" } else { "?" }
    )
}

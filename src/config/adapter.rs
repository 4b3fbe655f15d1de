//! An adapter as it is written in a config: a command-line program, and the tools that run it.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::choices::choice;
use super::document::Node;
use crate::error::Result;

const KEYS: [&str; 9] =
    ["command", "args", "env", "version", "description", "bare", "tools", "mcpx", "$schema"];
const TOOL_KEYS: [&str; 6] = ["name", "description", "args", "params", "stdin", "json"];
const PARAM_KEYS: [&str; 9] =
    ["name", "type", "description", "required", "flag", "repeat", "count", "default", "enum"];

/// A parameter with this `flag` is positional, and goes after `--` on the command line.
pub const SEPARATOR: &str = "--";

/// An adapter serialises to the same JSON that it is read from.
#[derive(Clone, Default, Serialize)]
pub struct Adapter {
    pub command: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    pub env: Vec<(String, String)>,
    /// The version that the program had when the adapter was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// A bare adapter has a single tool, which passes any arguments to the program.
    #[serde(skip_serializing_if = "is_false")]
    pub bare: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Tool>,
}

#[derive(Clone, Default, Serialize)]
pub struct Tool {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Param>,
    /// The parameter whose text goes to the program's stdin. It does not have to be in `params`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub json: bool,
}

#[derive(Clone, Serialize)]
pub struct Param {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "is_false")]
    pub required: bool,
    /// A parameter without a flag is positional. A flag that ends in `=` is joined to its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub repeat: bool,
    /// How many values follow the flag, if that is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(rename = "enum", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Value>,
}

choice! {
    Type {
        String = "string",
        Number = "number",
        Integer = "integer",
        Boolean = "boolean",
    }
}

fn is_false(switch: &bool) -> bool {
    !switch
}

fn as_object<S: serde::Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().cloned())
}

/// The members of an object. An unknown key is an error, because a typo here would change what is run.
struct Members<'a> {
    object: &'a Node<'a>,
    members: Vec<Node<'a>>,
}

impl<'a> Members<'a> {
    fn of(node: &'a Node<'a>, known: &[&str]) -> Result<Self> {
        let members = node.members()?;
        if let Some(unknown) = members.iter().find(|member| !known.contains(&member.key)) {
            return Err(unknown.unknown(known));
        }
        Ok(Self { object: node, members })
    }

    fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.members.iter().find(|member| member.key == key)
    }

    fn read<T: Default>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<T> {
        self.get(key).map_or_else(|| Ok(T::default()), read)
    }

    fn required_text(&self, key: &str) -> Result<String> {
        let text = self.read(key, Node::text)?;
        if text.trim().is_empty() { Err(self.object.error(format!("needs a {key:?}"))) } else { Ok(text) }
    }

    /// Reads a list whose items must all have different names.
    fn named_items<T>(
        &self,
        key: &str,
        read: fn(&Node) -> Result<T>,
        name: fn(&T) -> &str,
    ) -> Result<Vec<T>> {
        let mut seen = HashSet::new();
        let item = |node: &Node| {
            let item = read(node)?;
            if seen.insert(name(&item).to_owned()) {
                Ok(item)
            } else {
                Err(node.error(format!("two are named {}", name(&item))).hint("rename one of the two"))
            }
        };
        self.read(key, Node::elements)?.iter().map(item).collect()
    }
}

impl Adapter {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let members = Members::of(node, &KEYS)?;
        let adapter = Self {
            command: members.required_text("command")?,
            args: members.read("args", Node::texts)?,
            env: members.read("env", Node::variables)?,
            version: members.get("version").map(Node::text).transpose()?,
            description: members.read("description", Node::text)?,
            bare: members.read("bare", Node::switch)?,
            tools: members.named_items("tools", Tool::read, |tool| &tool.name)?,
        };
        match (adapter.bare, adapter.tools.is_empty()) {
            (true, false) => Err(node.error("is bare, and has tools too").hint("remove one of the two")),
            (true, _) if adapter.description.trim().is_empty() => Err(node
                .error("is bare, so it needs a \"description\"")
                .hint("say what it is for, and how to use it")),
            (false, true) => {
                Err(node.error("has no tools").hint("list them, or let `mcpx adapter import` do so"))
            }
            _ => Ok(adapter),
        }
    }
}

impl Tool {
    fn read(node: &Node) -> Result<Self> {
        let members = Members::of(node, &TOOL_KEYS)?;
        let stdin = members.read("stdin", |stdin| match stdin.switch() {
            Ok(is_on) => Ok(is_on.then(|| "stdin".to_owned())),
            Err(_) => stdin.string().map(Some),
        })?;
        Ok(Self {
            name: members.required_text("name")?,
            description: members.read("description", Node::text)?,
            args: members.read("args", Node::texts)?,
            params: members.named_items("params", Param::read, |param| &param.name)?,
            stdin,
            json: members.read("json", Node::switch)?,
        })
    }
}

impl Param {
    /// Creates an optional, positional parameter.
    pub fn new(name: &str, kind: Type) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            description: String::new(),
            required: false,
            flag: None,
            repeat: false,
            count: None,
            default: None,
            choices: Vec::new(),
        }
    }

    fn read(node: &Node) -> Result<Self> {
        let members = Members::of(node, &PARAM_KEYS)?;
        let kind =
            members.get("type").map(|kind| kind.text()?.parse().map_err(|cause: String| kind.error(cause)));
        let count = members.get("count").map(|count| {
            let number = count.text()?.parse().ok().filter(|number| (2..=16).contains(number));
            number.ok_or_else(|| count.error("expected a number from 2 to 16"))
        });
        let param = Self {
            description: members.read("description", Node::text)?,
            required: members.read("required", Node::switch)?,
            flag: members.get("flag").map(|_| members.required_text("flag")).transpose()?,
            repeat: members.read("repeat", Node::switch)?,
            count: count.transpose()?,
            default: members.get("default").map(Node::json),
            choices: members.read("enum", Node::elements)?.iter().map(Node::json).collect(),
            ..Self::new(&members.required_text("name")?, kind.transpose()?.unwrap_or(Type::String))
        };
        let is_switch = param.flag.as_ref().is_some_and(|flag| flag != SEPARATOR)
            && !param.repeat
            && param.count.is_none();
        if param.kind == Type::Boolean && !is_switch {
            return Err(node.error(format!(
                "{} is a boolean, so it needs a flag, and has no repeat or count",
                param.name
            )));
        }
        if !param.choices.iter().all(|choice| param.kind.accepts(choice)) {
            return Err(
                node.error(format!("the enum of {} holds a value that is no {}", param.name, param.kind))
            );
        }
        match param.default.as_ref().map(|default| param.uses(default)) {
            Some(Err(cause)) => Err(node.error(format!("the default of {} {cause}", param.name))),
            _ => Ok(param),
        }
    }

    /// Converts `value` to command-line words, with one list for each time that the parameter appears.
    /// The error says what is wrong with the value.
    pub fn uses(&self, value: &Value) -> Result<Vec<Vec<String>>, String> {
        let to_word = |value: &Value| match value {
            _ if !self.kind.accepts(value) => Err(format!("must be of the type {}", self.kind)),
            _ if !self.choices.is_empty() && !self.choices.contains(value) => {
                Err(format!("must be one of {}", Value::from(self.choices.clone())))
            }
            Value::String(text) => Ok(text.clone()),
            other => Ok(other.to_string()),
        };
        let occurrence = |value: &Value| match (self.count, value.as_array()) {
            (None, _) => Ok(vec![to_word(value)?]),
            (Some(count), Some(values)) if values.len() == count => values.iter().map(to_word).collect(),
            (Some(count), _) => Err(format!("must be a list of {count} values")),
        };
        if self.repeat {
            value.as_array().ok_or("must be a list")?.iter().map(occurrence).collect()
        } else {
            Ok(vec![occurrence(value)?])
        }
    }
}

impl Type {
    fn accepts(self, value: &Value) -> bool {
        match self {
            Self::String => value.is_string(),
            Self::Number => value.is_number(),
            Self::Integer => {
                value.as_number().is_some_and(|number| !number.as_str().contains(['.', 'e', 'E']))
            }
            Self::Boolean => value.is_boolean(),
        }
    }
}
